"""Turns the options that several functions share into the types that the work takes."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from numbers import Integral, Real
from typing import Any

from sortal.cautions import Caution, warn
from sortal.errors import SortalError
from sortal.model.familiarity import look_learned
from sortal.model.fitted import FittedModel
from sortal.options import Options
from sortal.tables.dataset import Dataset, Label, Schema
from sortal.tables.loading import load_labelled
from sortal.tables.reading import Reading
from sortal.tables.wording import printable
from sortal.task import Task

_CATEGORY = ":category"
_SIZE = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*(?:([kmg])(i?))?b?", re.IGNORECASE)


_READING = [field.name for field in fields(Reading)]


def reading_from(options: Options) -> Reading:
    """Returns those of the options that say how to read a table."""
    given = {name: options[name] for name in _READING if options.get(name) is not None}
    for name, value in given.items():
        if name in ("text", "label", "levels", "extra"):
            is_one = isinstance(value, str | Integral) or not isinstance(value, Iterable)
            given[name] = tuple(_column(name, each) for each in ([value] if is_one else value))
        elif name in ("weight", "group", "date"):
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
    """Splits an option that is a table, or a pair of texts and labels."""
    if isinstance(rows, Real):
        raise SortalError(
            f"Rows to test on are a table, or a pair of texts and labels, not a share ({rows}). "
            "Leave it out: the estimate comes from held-out rows already."
        )
    is_pair = isinstance(rows, list | tuple) and len(rows) == 2 and hasattr(rows[1], "__len__")
    is_table = is_pair and isinstance(rows[1], str | Mapping)  # of two files or two records
    return (rows[0], rows[1]) if is_pair and not is_table else (rows, None)


def bytes_in(size: int | str) -> int:
    """Returns the bytes in a size such as 1000000, "1MB", "1.5 mb" or "512KiB"."""
    match = _SIZE.fullmatch(str(size).strip())
    if not match:
        raise SortalError(f"Cannot read the size {size!r}. Write it like 1MB or 500kB.")
    power = " kmg".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def labelled_for(
    model: FittedModel, known: tuple[Label, ...], data: Any, labels: Any, options: Options
) -> Dataset:
    """Loads rows with the model's columns. Their labels are `known`, then any others."""
    if isinstance(data, Dataset):
        return data
    reading = reading_from(options)
    dataset = load_labelled(data, labels, reading, model.schema, known, model.task)
    announce(dataset.summary, *dataset.cautions)
    return dataset


def load_test(
    test: Any, reading: Reading, schema: Schema, labels: tuple[Label, ...], task: Task
) -> Dataset:
    own = replace(reading, text=(), label=(), extra=(), weight=None, group=None, date=None)
    dataset = load_labelled(*data_and_labels(test), replace(own, levels=()), schema, labels, task)
    announce(dataset.summary, *dataset.cautions)
    return to_measure(dataset)


def to_measure(dataset: Dataset) -> Dataset:
    """Leaves out the rows that `sortal label` chose, which are harder than the rest."""
    if dataset.model_labelled:
        warn("model_labelled", "These rows are model-labelled, so scores on them show agreement")
    if dataset.random is None or dataset.random.all():
        return dataset
    if not dataset.random.any():
        raise SortalError(
            "None of these rows was drawn at random, so they cannot measure a model. "
            "Answer more questions of `sortal label`."
        )
    chosen = f"{(~dataset.random).sum():,} that were not drawn at random, and so cannot measure"
    warn("rows_left_out", f"Left out {chosen}")
    return dataset.take(dataset.random.nonzero()[0])


def warn_if_learned(model: FittedModel, test: Dataset) -> tuple[Caution, ...]:
    """Raises and returns a caution if many of the rows seem to be training rows."""
    if not look_learned(model, test.inputs.texts):
        return ()
    message = (
        "Many of these seem to be rows that the model learned from, so the scores are too high"
    )
    warn("training_rows", message)
    return (Caution("training_rows", message),)


def announce(summary: str, *cautions: Any) -> None:
    """Logs how a table was read, and raises its cautions, which another table may share."""
    if summary:
        logging.getLogger("sortal").info("%s", printable(summary))
    for caution in cautions:
        warn(caution.kind, printable(caution.message), again=True)
