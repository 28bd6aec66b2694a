"""fastText's lines, in which a word that starts with `__label__` is a label."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import IO

import polars as pl

from sortal.tables.formats.source import BATCH_BYTES, Source
from sortal.tables.table import Table

_LABEL = r"(?:^|\s)__label__\S+"


def is_fasttext(head: bytes) -> bool:
    """A table whose label column has the prefix is still a table."""
    lines = list(filter(bytes.strip, head.splitlines()))[:20]
    labelled = [re.search(rb"^__label__[^\s,;]+,?(\s|$)| __label__\S+\s*$", line) for line in lines]
    has_header = bool(lines) and not labelled[0] and b"\t" in lines[0]
    return sum(map(bool, labelled)) > len(lines) / 2 and not has_header


def read_fasttext(stream: IO[bytes], source: Source) -> Iterator[Table]:
    start = stream.tell()
    several = any((frame["label"].list.len() > 1).any() for frame in _frames(stream, source))
    stream.seek(start)
    source.details.append("fastText")
    for frame in _frames(stream, source):
        if not several:
            frame = frame.with_columns(pl.col("label").list.first())
        yield source.batch(frame.drop("line"), frame["line"].to_numpy())


def _frames(stream: IO[bytes], source: Source) -> Iterator[pl.DataFrame]:
    lines: dict[int, str] = {}
    size, line = 0, 1
    while True:
        lines[line] = text = source.read_run(stream, line)
        size, line = size + len(text), line + max(1, text.count("\n"))
        if not text or size > BATCH_BYTES:
            yield _parsed(lines)
            lines, size = {}, 0
        if not text:
            return


def _parsed(lines: dict[int, str]) -> pl.DataFrame:
    text = pl.col("text")
    name = pl.element().str.strip_chars().str.strip_prefix("__label__").str.strip_suffix(",")
    return (
        pl.DataFrame({"line": list(lines), "text": list(lines.values())})
        .filter(text.str.contains(r"\S"))
        .with_columns(
            text.str.replace_all(_LABEL, "").str.strip_chars(),
            label=text.str.extract_all(_LABEL).list.eval(name),
        )
    )
