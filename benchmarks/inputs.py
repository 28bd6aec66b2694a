"""The inputs that `everything.py` times: the shared sets, ten times each, and awkward ones."""

import unicodedata
from collections.abc import Callable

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


def respelled(change: Callable[[str], str]) -> Callable[[Frames], pl.DataFrame]:
    return lambda read: read("agnews").with_columns(
        text=pl.Series(map(change, read("agnews")["text"]))
    )


def tenfold(frame: pl.DataFrame) -> pl.DataFrame:
    """Each new text is the halves of two of one label, so that few rows are duplicates."""
    rows = pl.concat([frame] * 10)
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


SETS = ("sst2", "agnews", "20news", "banking77", "waimai", "goemotions", "sms")
INPUTS: dict[str, Callable[[Frames], pl.DataFrame]] = {
    **{name: lambda read, name=name: read(name) for name in SETS},
    **{f"{name}-x10": lambda read, name=name: tenfold(read(name)) for name in SETS},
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
}
ROLES = {"extras": {"extra": ["sender", "size"]}, "groups": {"group": "sender"}}
