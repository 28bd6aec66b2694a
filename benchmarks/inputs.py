"""The inputs that `everything.py` times: the shared sets, ten times each, and awkward ones."""

import json
import unicodedata
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

Frames = Callable[[str], pl.DataFrame]

LATIN = "abcdefghijklmnopqrstuvwxyz"
CYRILLIC = str.maketrans(LATIN, "абцдефгхийклмнопярстувшжыз")
DEVANAGARI = str.maketrans(LATIN, "ाबचदेफगहिजकलमनोपखरसतुवभशयझ")
GERMAN = str.maketrans({"z": "ß", "b": "ß", "y": "ü"})
ACCENTS = str.maketrans({"e": unicodedata.normalize("NFD", "é")})
EMOJI = " 😀👍🏽❤️👨‍👩‍👧🇩🇪 "
PAGE = '<html><style>p {{margin: 0}}</style><p class="a">{}&nbsp;<a href="/x">more</a></p></html>'
TEMPLATE = "Dear customer, your order {} is on its way and should arrive within three days. {}"
MAIL = (
    "From a@example.com Mon Jan  1 00:00:00 2024\nFrom: Ann <a@example.com>\nSubject: A question\n"
    "Topic: {1}\nContent-Type: text/plain; charset=utf-8\n\n{0}\n\n"
)


def respelled(change: Callable[[str], str]) -> Callable[[Frames], pl.DataFrame]:
    return lambda read: read("agnews").with_columns(
        text=pl.Series(map(change, read("agnews")["text"]))
    )


def grown(frame: pl.DataFrame, count: int) -> pl.DataFrame:
    """Each new text is the halves of two of one label, so that few rows are duplicates."""
    if count <= len(frame):
        return frame.sample(count, seed=0)
    rows = pl.concat([frame] * -(-count // len(frame))).head(count)
    half = pl.col("text").str.len_chars() // 2
    ends = pl.col("text").str.slice(half).shuffle(0).over("label")
    return rows.with_columns(text=pl.col("text").str.head(half) + ends)


def thousand_labels(rows: int) -> pl.DataFrame:
    """Twelve words a text: a third from twenty of its label's, the rest by Zipf's law."""
    random = np.random.default_rng(0)
    labels, own = np.arange(rows) % 1000, random.integers(0, 20_000, (1000, 20))
    telling = own[labels[:, None], random.integers(0, 20, (rows, 4))]
    words = random.permuted(np.hstack([telling, random.zipf(1.2, (rows, 8)) % 20_000]), axis=1)
    texts = [" ".join(f"w{word:x}" for word in row) for row in words.tolist()]
    return pl.DataFrame({"text": texts, "label": [f"label {label}" for label in labels]})


def thousand_tags(rows: int) -> pl.DataFrame:
    """Two such texts in one, with both their labels."""
    first = thousand_labels(rows)
    second = first.sample(fraction=1, shuffle=True, seed=0)
    return first.with_columns(
        text=first["text"] + " " + second["text"], label=pl.concat_list("label", second["label"])
    )


def with_ids(frame: pl.DataFrame) -> pl.DataFrame:
    """As in logs: ten words a text that never occur again."""
    random = np.random.default_rng(0)
    ids = [random.bytes(80).hex(" ", 8) for _ in range(len(frame))]
    return frame.with_columns(text=pl.col("text") + " " + pl.Series(ids))


def books(frame: pl.DataFrame) -> pl.DataFrame:
    """Sixty texts of about 400 kB."""
    part = (pl.int_range(pl.len()) % 3).alias("part")
    return frame.group_by("label", part, maintain_order=True).agg(pl.col("text").str.join("\n"))


def templated(frame: pl.DataFrame) -> pl.DataFrame:
    number = pl.int_range(pl.len()) * 7919
    return frame.with_columns(text=pl.format(TEMPLATE, number, pl.col("text").str.head(12)))


def with_columns(frame: pl.DataFrame) -> pl.DataFrame:
    row = pl.int_range(pl.len())
    return frame.with_columns(sender=pl.format("user{}", row * 31 % 2000), size=row % 97)


def in_two_columns(frame: pl.DataFrame) -> pl.DataFrame:
    words = pl.col("text").str.splitn(" ", 3).struct.rename_fields(["a", "b", "c"]).struct
    title = pl.concat_str(words["a"], words["b"], separator=" ", ignore_nulls=True)
    return frame.with_columns(title=title, rest=words["c"])


SETS = ("sst2", "agnews", "20news", "banking77", "waimai", "goemotions", "sms")
SETS += ("hwu64", "jobtitles", "products", "finna")
INPUTS: dict[str, Callable[[Frames], pl.DataFrame]] = {
    **{name: lambda read, name=name: read(name) for name in SETS},
    **{f"{n}-x10": lambda read, n=n: grown(read(n), 10 * len(read(n))) for n in SETS},
    "100-rows": lambda read: read("sst2").sample(100, seed=0),
    "1000-labels": lambda _: thousand_labels(10_000),
    "1000-labels-x10": lambda _: thousand_labels(100_000),
    "1000-tags": lambda _: thousand_tags(10_000),
    "1000-tags-x10": lambda _: thousand_tags(100_000),
    "ids": lambda read: with_ids(read("agnews")),
    "books": lambda read: books(read("20news")).drop("part"),
    "cyrillic": respelled(lambda text: text.lower().translate(CYRILLIC).capitalize()),
    "hindi": respelled(lambda text: text.lower().translate(DEVANAGARI)),
    "german": respelled(lambda text: text.translate(GERMAN)),
    "decomposed": respelled(lambda text: text.translate(ACCENTS)),
    "emoji": respelled(lambda text: text.replace(" ", EMOJI, 5)),
    "html": respelled(lambda text: PAGE.format(text.replace(" ", " <b>&amp;</b> ", 3))),
    "duplicates": lambda read: pl.concat([read("agnews").sample(20, seed=0)] * 1500),
    "templated": lambda read: templated(read("agnews")),
    "extras": lambda read: with_columns(read("agnews")),
    "groups": lambda read: with_columns(read("agnews")),
    "subjects": lambda read: read("finna").head(10_000),
    "taxonomy": lambda read: read("products"),
    "columns": lambda read: in_two_columns(read("hwu64")),
    "tree-columns": lambda read: in_two_columns(read("jobtitles")),
    **dict.fromkeys(("costs", "promises"), lambda read: read("hwu64")),
    "cap": lambda read: read("waimai").with_columns(label=pl.col("label").rank("dense") == 1),
    **dict.fromkeys(("300-rows", "cascade"), lambda read: read("sms").sample(300, seed=0)),
}
ROLES: dict[str, dict[str, Any]] = {  # what `train` is told
    "extras": {"extra": ["sender", "size"]},
    "groups": {"group": "sender"},
    "taxonomy": {"level_separator": " > ", "accept_precision": 0.9},
    **{name: {"text": ["title", "rest"]} for name in ("columns", "tree-columns")},
    "costs": {"cost": {"alarm_set": 10, "transport_taxi": 5}},
    "promises": {"accept_precision": {"each": 0.8}},
    "cap": {"positive": True, "max_fpr": 0.05},
    "cascade": {"effort": "best"},
}


def label_studio(text: str, label: str) -> dict[str, Any]:
    result = {"from_name": "topic", "type": "choices", "value": {"choices": [label]}}
    return {"id": 1, "data": {"text": text}, "annotations": [{"id": 1, "result": [result]}]}


def chat(text: str, label: str) -> dict[str, Any]:
    turns = ("system", "Name the topic."), ("user", text), ("assistant", label)
    return {"messages": [{"role": role, "content": said} for role, said in turns]}


def json_lines(record: Callable[[str, str], object]) -> Callable[[pl.DataFrame, Path], object]:
    return lambda rows, path: path.write_text(
        "".join(f"{json.dumps(record(*row))}\n" for row in rows.iter_rows())
    )


def write_rasa(rows: pl.DataFrame, path: Path) -> None:
    lines = pl.format("    - {}\n", pl.col("text").str.replace_all(r"\s", " ")).str.join()
    blocks = rows.group_by("label", maintain_order=True).agg(lines).iter_rows()
    path.write_text("nlu:\n" + "".join(f"- intent: {n}\n  examples: |\n{b}" for n, b in blocks))


def write_mailbox(rows: pl.DataFrame, path: Path) -> None:
    path.write_text("".join(MAIL.format(*row) for row in rows.iter_rows()))


def write_zip(rows: pl.DataFrame, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows.csv", rows.write_csv())


EXPORTS: dict[str, Callable[[pl.DataFrame, Path], object]] = {  # of texts and labels, by ending
    "studio.json": lambda rows, path: path.write_text(
        json.dumps([label_studio(*row) for row in rows.iter_rows()])
    ),
    "prodigy.jsonl": json_lines(
        lambda t, label: {"text": t, "accept": [label], "answer": "accept"}
    ),
    "doccano.jsonl": json_lines(lambda t, label: {"id": 1, "text": t, "label": [label]}),
    "spacy.jsonl": json_lines(lambda t, label: {"text": t, "cats": {label: 1.0, "other": 0.0}}),
    "github.jsonl": json_lines(lambda t, n: {"title": t[:20], "body": t, "labels": [{"name": n}]}),
    "chat.jsonl": json_lines(chat),
    "rasa.yml": write_rasa,
    "mbox": write_mailbox,
    "zip": write_zip,
}
