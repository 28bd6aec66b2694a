"""Keywords that several functions share, and what they tell the user on the way."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from sortal.errors import SortalError
from sortal.tables.dataset import Dataset, Label, Schema
from sortal.tables.loading import load_labelled
from sortal.tables.reading import Reading
from sortal.tables.terminal import printable

_SIZE = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*(?:([kmg])(i?))?b?", re.IGNORECASE)


class ReadOptions(TypedDict, total=False):
    """How to read a table. Whatever is left out is worked out from the data."""

    text: str | Sequence[str] | None
    label: str | Sequence[str] | None
    label_separator: str | None
    sheet: str | None
    encoding: str | None
    header: bool | None
    day_first: bool | None
    decimal_comma: bool | None


def reading_from(options: ReadOptions, **roles: Any) -> Reading:
    """`roles` are the columns that only training takes."""
    for name in options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    given = {name: value for name, value in {**options, **roles}.items() if value is not None}
    for name in given.keys() & {"text", "label", "extra"}:
        names = [given[name]] if isinstance(given[name], str | int) else given[name]
        given[name] = tuple(map(str, names))
    return Reading(**given)


def data_and_labels(rows: Any) -> tuple[Any, Any]:
    """For a keyword that takes a table, or a pair of texts and labels."""
    is_pair = isinstance(rows, tuple) and len(rows) == 2 and hasattr(rows[1], "__len__")
    return rows if is_pair and not isinstance(rows[1], str) else (rows, None)


def bytes_in(size: int | str) -> int:
    """Takes 1000000, "1MB", "1.5 mb" or "512KiB"."""
    match = _SIZE.fullmatch(str(size).strip())
    if not match:
        raise SortalError(f"Cannot read the size {size!r}. Write it like 1MB or 500kB.")
    power = " kmg".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def load_test(
    test: Any, reading: Reading, schema: Schema, labels: tuple[Label, ...], multi_label: bool
) -> Dataset:
    own = replace(reading, text=(), label=(), extra=(), weight=None, group=None, date=None)
    dataset = load_labelled(*data_and_labels(test), own, schema, labels, multi_label)
    announce(dataset.notices)
    return dataset


def announce(notices: Iterable[str]) -> None:
    """How the data was read is information. That rows were left out or changed is a warning."""
    for notice in notices:
        routine = notice.startswith("Read ")
        level, indent = (logging.INFO, "") if routine else (logging.WARNING, "  ")
        logging.getLogger("sortal").log(level, "%s%s", indent, printable(notice.strip()))
