"""Reads the costs or the cap that a user asked for, once the labels are known."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sortal.errors import SortalError
from sortal.model.costs import Costs, FalseAlarmCap, Stakes
from sortal.tables.dataset import Label
from sortal.tables.label_names import label_number
from sortal.tables.label_values import label_and_number
from sortal.tables.reading import Reading
from sortal.tables.values import is_frame, is_path
from sortal.tables.wording import quoted
from sortal.task import Task
from sortal.task.many import MANY_LABELS
from sortal.training.settings import Settings


def stakes_of(settings: Settings, labels: tuple[Label, ...], task: Task) -> Stakes | None:
    if settings.cost is not None:
        return _missing(settings.cost, labels)
    if settings.max_fpr is None and settings.costs is None and not settings.ordered:
        return None
    if task.shortlisted:
        raise SortalError(
            f"A label tree, which is for over {MANY_LABELS} labels, takes only --cost LABEL=N."
        )
    if settings.max_fpr is not None:
        return FalseAlarmCap(label_number(settings.positive, labels), float(settings.max_fpr))
    if not task.exclusive:
        raise SortalError(
            "--costs and --ordered are for texts with one label each. With several, "
            "--cost LABEL=N says what missing a label costs compared with a false positive."
        )
    return Costs.of_ratings(labels) if settings.ordered else _table(settings.costs, labels)


def _missing(given: Any, labels: tuple[Label, ...]) -> Costs:
    if not isinstance(given, Mapping):
        entries = given if isinstance(given, list | tuple) else [given]
        form = "a cost as LABEL=N, such as fraud=10"
        given = dict(label_and_number(str(own), form) for own in entries)
    values = np.ones(len(labels))
    for name, cost in given.items():
        values[at := label_number(name, labels)] = _amount(cost, f"missing {quoted(name)}")
        if not values[at]:
            raise SortalError(f"The cost of missing {quoted(name)} must be above 0.")
    return Costs("missing", values)


def _table(given: Any, labels: tuple[Label, ...]) -> Costs:
    """A pair of labels that is left out is 0 for a right answer, and 1 for a wrong one."""
    values = 1 - np.eye(len(labels))
    for truth, row in _rows(given, labels).items():
        for predicted, cost in row.items():
            cell = label_number(truth, labels), label_number(predicted, labels)
            if cell[0] != cell[1] or cost == cost:  # only a right answer's cell may be blank
                values[cell] = _amount(cost, f"taking {quoted(truth)} for {quoted(predicted)}")
    for label, own, every in zip(labels, values.diagonal(), values, strict=True):
        if own > every.min() or own == every.max():
            raise SortalError(
                f"In the table of costs, the right answer for {quoted(label)} is not cheaper than "
                "the wrong ones. Each row is a true label, and each column a prediction."
            )
    return Costs("table", values)


def _rows(given: Any, labels: tuple[Label, ...]) -> Mapping[Any, Mapping[Any, Any]]:
    if isinstance(given, Mapping) and all(isinstance(row, Mapping) for row in given.values()):
        return given
    if hasattr(given, "iloc") and set(given.index) & set(given.columns):  # pandas, by its index
        return dict(given.to_dict("index"))
    if not (is_path(given) or is_frame(given)):
        raise SortalError(
            "costs= takes a file, a frame whose first column is the true label, or a dict such as "
            '{"fraud": {"fine": 10}}.'
        )
    from sortal.tables.columns.quantities import quantities
    from sortal.tables.loading import load_table

    table = load_table(given, reading := Reading(header=True), None)
    cells = {n: [str(own or "").strip() for own in table.frame[n]] for n in table.frame.columns}
    used = [name for name in cells if name in map(str, labels) or any(cells[name])]
    first = next((name for name in used if name not in map(str, labels)), None)
    if first is None or not (
        rows := [at for at, own in enumerate(table.frame[first]) if own not in (None, "")]
    ):
        raise SortalError(
            "The table of costs needs a row for each true label, with its name first."
        )
    if table.frame[first].gather(rows).is_duplicated().any():
        raise SortalError("The table of costs names a true label twice.")
    columns = {name: quantities(table, name, reading) for name in used if name != first}
    return {table.frame[first][at]: {n: own[at] for n, own in columns.items()} for at in rows}


def _amount(given: Any, what: str) -> float:
    try:
        amount = float(given)
    except (TypeError, ValueError):
        amount = math.nan
    if not 0 <= amount < 1e15:
        found = quoted(given) if given == given else "a blank or an error"
        raise SortalError(f"The cost of {what} should be a number from 0 up, not {found}.")
    return amount
