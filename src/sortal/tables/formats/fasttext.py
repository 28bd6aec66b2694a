"""fastText's lines, in which a word that starts with `__label__` is a label."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count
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
    lines: list[str] = []
    size, first = 0, 1
    for line in count(1):
        text = source.read_line(stream, line)
        lines.append(text)
        size += len(text)
        if not text or size > BATCH_BYTES:
            yield _parsed(lines, first)
            lines, size, first = [], 0, line + 1
        if not text:
            return


def _parsed(lines: list[str], first: int) -> pl.DataFrame:
    text = pl.col("text")
    name = pl.element().str.strip_chars().str.strip_prefix("__label__").str.strip_suffix(",")
    return (
        pl.DataFrame({"text": lines})
        .with_row_index("line", first)
        .filter(text.str.contains(r"\S"))
        .with_columns(
            text.str.replace_all(_LABEL, "").str.strip_chars(),
            label=text.str.extract_all(_LABEL).list.eval(name),
        )
    )
