"""Reads fastText's format: a text on each line, with its labels as `__label__` words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import IO

import polars as pl

from sortal.tables.formats.source import Source
from sortal.tables.table import Table

# A label is set off by white space or, failing that, by a mark.
_SPACED = r"(?:^|\s)__label__\S+"
_MARKED = r"(?:^|[\s,;|])__label__[^\s,;|]+"
_SPACED_LINE = re.compile(rb"\s*__label__[^\s,;]+[,;]?(\s|$)|[^\t]*\s__label__\S+( |\s*$)")
_MARKED_LINE = re.compile(rb"\s*__label__|[^\t]*[\s,;|]__label__[^\s,;|]+\s*$")
_HEADER = re.compile(rb'.*\t|[\w"]+([,;|][\w"]+)+\s*$')


def label_pattern(head: bytes, suffix: str) -> str | None:
    """Returns the pattern of a label if the lines are fastText's, and not a table's rows."""
    lines = list(filter(bytes.strip, head.splitlines()))[:20]
    if not lines or (b"__label__" not in lines[0] and _HEADER.match(lines[0])):
        return None
    forms = [(_SPACED_LINE, _SPACED)] + [(_MARKED_LINE, _MARKED)] * (suffix != ".csv")
    fitting = (p for line, p in forms if sum(map(bool, map(line.match, lines))) > len(lines) / 2)
    return next(fitting, None)


def read_fasttext(stream: IO[bytes], pattern: str, source: Source) -> Iterator[Table]:
    start, text = stream.tell(), pl.col("text")
    several = any((f["text"].str.count_matches(pattern) > 1).any() for f in source.lines(stream))
    stream.seek(start)
    source.details.append("fastText")
    name = pl.element().str.replace(r"^[\s,;|]?__label__", "").str.strip_chars_end(",;")
    labels = text.str.extract_all(pattern).list.eval(name)
    # doccano ends a line with the comments on it.
    bare = text.str.replace_all(pattern, "").str.replace_all(r"^\s*[,;|]| __comment__.*", "")
    columns = {"text": bare.str.strip_chars(), "label": labels if several else labels.list.first()}
    for lines in source.lines(stream):
        filled = lines.filter(text.str.contains(r"\S"))
        yield source.batch(filled.select(**columns), filled["line"].to_numpy())
