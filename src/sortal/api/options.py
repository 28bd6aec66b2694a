"""Keywords that several functions share, and what they tell the user on the way."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, TypedDict

from sortal.errors import SortalError
from sortal.model.familiarity import look_learned
from sortal.model.fitted import FittedModel
from sortal.tables.dataset import Dataset, Label, Schema
from sortal.tables.loading import load_labelled
from sortal.tables.reading import Reading
from sortal.tables.wording import printable
from sortal.task import Task

_CATEGORY = ":category"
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
    for name, value in given.items():
        if name in ("text", "label", "extra"):
            is_one = isinstance(value, str | Integral) or not isinstance(value, Iterable)
            given[name] = tuple(_column(name, each) for each in ([value] if is_one else value))
        elif name in roles:
            given[name] = _column(name, value)
    if extra := given.get("extra"):
        given["extra"] = tuple(name.removesuffix(_CATEGORY) for name in extra)
        given["categories"] = tuple(
            n.removesuffix(_CATEGORY) for n in extra if n.endswith(_CATEGORY)
        )
    return Reading(**given)


def _column(keyword: str, name: object) -> str:
    if not isinstance(name, str | Integral):
        raise SortalError(
            f"{keyword}= takes the name of a column, not a {type(name).__name__}. "
            "Put the values in a frame beside the texts, and name their column."
        )
    return str(name)


def data_and_labels(rows: Any) -> tuple[Any, Any]:
    """For a keyword that takes a table, or a pair of texts and labels."""
    if isinstance(rows, Real):
        raise SortalError(
            f"Rows to test on are a table, or a pair of texts and labels, not a share ({rows}). "
            "Leave it out: the estimate comes from held-out rows already."
        )
    is_pair = isinstance(rows, list | tuple) and len(rows) == 2 and hasattr(rows[1], "__len__")
    is_table = is_pair and isinstance(rows[1], str | Mapping)  # of two files or two records
    return (rows[0], rows[1]) if is_pair and not is_table else (rows, None)


def bytes_in(size: int | str) -> int:
    """Takes 1000000, "1MB", "1.5 mb" or "512KiB"."""
    match = _SIZE.fullmatch(str(size).strip())
    if not match:
        raise SortalError(f"Cannot read the size {size!r}. Write it like 1MB or 500kB.")
    power = " kmg".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def labelled_for(
    model: FittedModel, known: tuple[Label, ...], data: Any, labels: Any, options: ReadOptions
) -> Dataset:
    """Rows with the model's columns. Their labels are `known`, then any others."""
    if isinstance(data, Dataset):
        return data
    reading = reading_from(options)
    dataset = load_labelled(data, labels, reading, model.schema, known, model.task)
    announce(dataset.notices)
    return dataset


def load_test(
    test: Any, reading: Reading, schema: Schema, labels: tuple[Label, ...], task: Task
) -> Dataset:
    own = replace(reading, text=(), label=(), extra=(), weight=None, group=None, date=None)
    dataset = load_labelled(*data_and_labels(test), own, schema, labels, task)
    announce(dataset.notices)
    return dataset


def warn_if_learned(model: FittedModel, test: Dataset) -> None:
    if look_learned(model, test.inputs.texts):
        announce(["These seem to be rows that the model learned from, so the scores flatter it"])


def announce(notices: Iterable[str]) -> None:
    """How the data was read is information. That rows were left out or changed is a warning."""
    for notice in notices:
        routine = notice.startswith("Read ")
        level, indent = (logging.INFO, "") if routine else (logging.WARNING, "  ")
        logging.getLogger("sortal").log(level, "%s%s", indent, printable(notice.strip()))
