"""fastText's lines, in which a word that starts with `__label__` is a label."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import IO

import polars as pl

from sortal.tables.formats.source import Source
from sortal.tables.table import Table

_LABEL = r"(?:^|\s)__label__\S+"


def is_fasttext(head: bytes) -> bool:
    """A table whose label column has the prefix is still a table."""
    lines = list(filter(bytes.strip, head.splitlines()))[:20]
    labelled = [re.search(rb"^__label__[^\s,;]+,?(\s|$)| __label__\S+\s*$", line) for line in lines]
    has_header = not labelled[0] and b"\t" in lines[0]
    return sum(map(bool, labelled)) > len(lines) / 2 and not has_header


def read_fasttext(stream: IO[bytes], source: Source) -> Iterator[Table]:
    start, text = stream.tell(), pl.col("text")
    several = any((f["text"].str.count_matches(_LABEL) > 1).any() for f in source.lines(stream))
    stream.seek(start)
    source.details.append("fastText")
    name = pl.element().str.strip_chars().str.strip_prefix("__label__").str.strip_suffix(",")
    labels = text.str.extract_all(_LABEL).list.eval(name)
    columns = {
        "text": text.str.replace_all(_LABEL, "").str.strip_chars(),
        "label": labels if several else labels.list.first(),
    }
    for lines in source.lines(stream):
        filled = lines.filter(text.str.contains(r"\S"))
        yield source.batch(filled.select(**columns), filled["line"].to_numpy())
