"""The hosts that an export is tested in, the rows that it is tested on, and Python's answers."""

import functools
import json
import random
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from support import ROOT, read_tickets

import sortal

FIXTURES = {
    f"{path.parent.name}-{path.stem}": path
    for path in sorted(ROOT.glob("tests/fixtures/*/*.sortal"))
}
# By kind of fixture, a word of the reason. Every other kind must be exported.
REFUSED = {
    "cascade": "encoder",
    "tree-cascade": "encoder",
    "encoder": "encoder",
    "finetune": "encoder|fine-tun",
    "lemmas": "lemma",
    "mlp": "not linear",
    "svd-gaussian": "not linear",
    "vectors": "vectors",
}
TOP = 3


def _repeats_with_columns():
    texts, labels = (column[:60] for column in read_tickets())
    rows = [{"body": text, "sender": "ab"[n % 2], "size": n} for n, text in enumerate(texts)]
    table = {name: [row[name] for row in rows] * 2 for name in rows[0]}
    model = sortal.train(table, labels * 2, extra=["sender", "size"], accept_precision=0.6)
    return model, [*rows[:9], *(row | {"sender": " A "} for row in rows[:9])]


def _tree_with_columns():
    rows = [
        {
            "title": f"a{n % 30} b{n % 17}",
            "body": f"more c{n % 7} b{n % 5} words",
            "shop": "abc"[n % 3],
            "size": n,
        }
        for n in range(510)
    ]
    table = {name: [row[name] for row in rows] * 2 for name in rows[0]}
    columns = {"text": ["title", "body"], "extra": ["shop", "size"]}
    return sortal.train(table, list(range(510)) * 2, effort="quick", **columns), rows[::50]


def _recipe(recipe, joined=1):
    texts, labels = (column[:80] for column in read_tickets())
    rows = [" ".join(texts[at : at + joined]) for at in range(0, len(texts), 8)]
    return lambda: (sortal.train(texts, labels, recipe=recipe), rows)


# Kinds that no fixture has. Each gives a model and some rows for it.
TRAINED = {
    "cleaners": _recipe("html+quotes+negation+stop+words+subwords:logistic"),
    "opening": _recipe("opening+ngrams+subwords:nbsvm", joined=20),
    "repeats-with-columns": _repeats_with_columns,
    "tree-with-columns": _tree_with_columns,
    "svd": _recipe("svd20:logistic"),
    "words-and-chars": _recipe("sublinear+words+chars:svm"),
}
SAVED = [name for name, path in FIXTURES.items() if path.stem not in REFUSED]
EXPORTED = [*SAVED, *TRAINED]


@functools.cache
def model_and_rows(name):
    if name in TRAINED:
        return TRAINED[name]()
    path = FIXTURES[name]
    return sortal.load(path), json.loads(path.with_suffix(".json").read_text())["rows"]


_ODD = [
    *("Straße", "İSTANBUL", "cafe\u0301", "café", "ＲＥＦＵＮＤ", "ﬁle", "ΟΔΟΣ", "退款", "किराया"),
    *("한국어", "\u1112\u1161\u11ab", "ｶﾞ", "a\u0323\u0307", "a\u0307\u0323", "①", "½", "™", "ﷺ"),
    *(
        "👍🏽",
        "👨\u200d👩\u200d👧",
        "\ud83d.",
        ".\ude00",
        "\ufffd",
        "\ufeff",
        "\0",
        "\u00ad",
        "𝐫𝐞𝐟𝐮𝐧𝐝",
    ),
    *("<b>", "</p>", "<script>x</script>", "&amp;", "&#233;", "&#xFB01;", "\n> ", "\n-- \n"),
    *("didn't", "didn’t", "not", "https://example.org/a?b", "a@example.org", "12.50", "?!"),
]
_SPACES = [" "] * 8 + ["", "\n", "\t", "\r\n", "\u00a0", "\u3000", ", "]
_BLOCKS = [(0x20, 0x250), (0x300, 0x3000), (0x3000, 0xD800), (0xF900, 0x10000), (0x10000, 0x1FB00)]


def generated_rows(name, count=300):
    """The fixture's own rows, then their words among awkward and random characters."""
    model, own = model_and_rows(name)
    schema, draw = model.fitted.schema, random.Random(0)
    texts = [row if isinstance(row, str) else row["body"] for row in own]
    words = " ".join(texts).split()

    def piece():
        if (kind := draw.random()) < 0.7:
            return draw.choice([str, str, str.upper, str.title])(draw.choice(words))
        if kind < 0.9:
            return draw.choice(_ODD)
        return "".join(chr(draw.randrange(*draw.choice(_BLOCKS))) for _ in range(3))

    def text():
        return "".join(piece() + draw.choice(_SPACES) for _ in range(draw.choice([0, 1, 4, 9, 40])))

    plain = [*texts, *read_tickets()[0][:40], *(text() for _ in range(count))]
    if isinstance(own[0], str):
        return [plain]
    values = dict.fromkeys(schema.categories, ("a", "b", " B\u00a0", "Ｓ", "", None, "new"))
    values |= dict.fromkeys(schema.numbers, (0, -5, 61.5, 80, 97, 1e300, None))
    rows = [
        {name: text() for name in schema.text} | {n: draw.choice(v) for n, v in values.items()}
        for _ in range(count)
    ]
    return [plain, own + rows]


def assert_like_python(model, rows, answers):
    """Takes a host's answers, with the top `TOP`."""
    expected, ranked = model.predict_columns(rows), model.rank(rows, TOP)
    assert len(answers) == len(rows)
    for at, (answer, predicted) in enumerate(zip(answers, model.predict(rows), strict=True)):
        pairs = zip(ranked.labels[at], ranked.probabilities[at], strict=True)
        assert answer == {
            "predicted": predicted,
            "confidence": pytest.approx(expected["confidence"][at], abs=1e-4),
            "accepted": expected["accepted"][at],
            "ranking": [
                {"label": label, "probability": pytest.approx(chance, abs=1e-4)}
                for label, chance in pairs
                if label is not None
            ],
        }, ascii(rows[at])


def in_node(folder, code, given=None):
    """Runs the body of an async function that has `load`, `model` and `given`, for its result."""
    if not (node := shutil.which("node")):
        pytest.skip("needs Node")
    script = f"""
        import {{ readFileSync }} from "node:fs";
        import {{ load }} from {json.dumps(Path(folder, "index.mjs").resolve().as_uri())};
        const [model, given] = [await load(), JSON.parse(readFileSync(0, "utf8"))];
        console.log(JSON.stringify(await (async () => {{ {code} }})()));
    """
    arguments = [node, "--input-type=module", "--eval", script]
    done = subprocess.run(
        arguments, input=json.dumps(given), capture_output=True, encoding="utf-8", cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def field(content):
    return struct.pack("<I", len(content)) + content


class Wasmtime:
    """A host that knows only the interface in docs/guides/export.md."""

    def __init__(self, folder):
        wasmtime = pytest.importorskip("wasmtime")
        self.store = wasmtime.Store()
        self.module = wasmtime.Module.from_file(self.store.engine, str(Path(folder, "model.wasm")))
        self.exports = wasmtime.Instance(self.store, self.module, []).exports(self.store)
        self.memory = self.exports["memory"]
        at = self.call("describe")
        self.about = json.loads(self.read(at + 4, int.from_bytes(self.read(at, 4), "little")))

    def call(self, name, *arguments):
        return self.exports[name](self.store, *arguments) % 2**32

    def read(self, at, size):
        return bytes(self.memory.read(self.store, at, at + size))

    def send(self, content, rows=1, top=0):
        """Returns the answers to a buffer, or None if it is refused."""
        start = self.call("reserve", len(content) + 1)
        assert start
        self.memory.write(self.store, content + b"\0", start)
        if not (at := self.call("predict", rows, len(content), top)):
            return None
        answers, labels = [], self.about["labels"]
        for _ in range(rows):
            confidence, accepted, depth, count, ranked = struct.unpack("<5d", self.read(at, 40))
            count, more = int(count), int(count + 2 * ranked)
            rest = struct.unpack(f"<{more}d", self.read(at + 40, 8 * more))
            at += 40 + 8 * more
            chosen = [labels[int(number)] for number in rest[:count]]
            predicted = chosen if self.about["multi_label"] else chosen[0]
            if depth:
                mark = self.about["level_separator"]
                predicted = mark.join(predicted.split(mark)[: int(depth)])
            pairs = zip(rest[count::2], rest[count + 1 :: 2], strict=True)
            ranking = [{"label": labels[int(n)], "probability": chance} for n, chance in pairs]
            answer = {"predicted": predicted, "confidence": confidence, "accepted": accepted == 1}
            answers.append(answer | {"ranking": ranking})
        return answers

    def packed(self, row):
        about, count = self.about, max(len(self.about["text"]), 1)
        if isinstance(row, dict):
            cells = [row[name] or "" for name in about["text"] + about["categories"]]
            numbers = [row[name] for name in about["numbers"]]
        else:
            cells = row.split("\n" if isinstance(row, str) else b"\n", count - 1)
            cells += [""] * (count - len(cells) + len(about["categories"]))
            numbers = [None] * len(about["numbers"])
        fields = [own.encode(errors="replace") if isinstance(own, str) else own for own in cells]
        fields += [b"" if number is None else struct.pack("<d", number) for number in numbers]
        return b"".join(map(field, fields))

    def predict(self, rows):
        return self.send(b"".join(map(self.packed, rows)), len(rows), TOP)
