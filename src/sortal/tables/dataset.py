"""A `Dataset` holds labelled rows in the form that every later layer uses."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids, Offsets
from sortal.tables import limits
from sortal.tables.texts import Texts
from sortal.task import SINGLE_LABEL, Task
from sortal.task.many import task_for

Label = Hashable
# How a column's numbers or dates were written. With "number" and "date", nothing showed it.
Notation = Literal["number", "decimal-point", "decimal-comma", "date", "day-first", "month-first"]


@dataclass(frozen=True)
class Schema:
    """A schema names the columns that a saved model reads. All are empty for plain lists."""

    text: tuple[str, ...] = ()
    label: tuple[str, ...] = ()  # several for 0/1 columns
    categories: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    label_separator: str | None = None
    notations: tuple[Notation, ...] = ()  # for each of `numbers`; none in older models
    units: tuple[str, ...] = ()  # likewise, and empty for a bare number


@dataclass(frozen=True, eq=False)
class Inputs:
    """The inputs are what a model is shown of each row."""

    texts: Texts  # several text columns are joined by a line break
    categories: Mapping[str, Texts] = field(default_factory=dict)  # "" where missing
    numbers: Mapping[str, Doubles] = field(default_factory=dict)  # NaN where missing

    def __len__(self) -> int:
        return len(self.texts)

    @classmethod
    def joined(cls, pieces: Sequence[Inputs]) -> Inputs:
        """Returns the rows of one piece after another's. All have the same columns."""
        first = pieces[0]
        return cls(
            Texts.joined([piece.texts for piece in pieces]),
            {name: Texts.joined([p.categories[name] for p in pieces]) for name in first.categories},
            {name: np.concatenate([p.numbers[name] for p in pieces]) for name in first.numbers},
        )

    def slice(self, start: int, stop: int) -> Inputs:
        return Inputs(
            self.texts.slice(start, stop),
            {name: column.slice(start, stop) for name, column in self.categories.items()},
            {name: column[start:stop] for name, column in self.numbers.items()},
        )

    def take(self, rows: Array) -> Inputs:
        return Inputs(
            self.texts.take(rows),
            {name: column.take(rows) for name, column in self.categories.items()},
            {name: column[rows] for name, column in self.numbers.items()},
        )


@dataclass(frozen=True, eq=False)
class Targets:
    """The targets are each row's answer, stored in `values` as the task stores it."""

    labels: tuple[Label, ...]
    values: Array
    task: Task = SINGLE_LABEL

    def __len__(self) -> int:
        return len(self.values)

    @property
    def outputs(self) -> int:
        return self.task.outputs(len(self.labels))

    def with_values(self, values: Array) -> Targets:
        return Targets(self.labels, values, self.task)

    def take(self, rows: Array) -> Targets:
        return self.with_values(self.values[rows])

    def support(self, weights: Array | None = None) -> Array:
        """Returns the number of rows, or their total weight, for each label."""
        return self.task.support(self.values, len(self.labels), weights)

    def having(self, numbers: Array | list[int]) -> Bools:
        """Returns which rows have any of the labels with these numbers."""
        rows, labels = self.task.pairs(self.values)
        return np.bincount(rows[np.isin(labels, numbers)], minlength=len(self)) > 0

    def bare(self) -> Bools:
        """Returns which rows have no label."""
        none: Bools = np.bincount(self.task.pairs(self.values)[0], minlength=len(self)) == 0
        return none

    def flat(self) -> Targets:
        """Returns them for a learner that has a weight for every term and label."""
        if not self.task.shortlisted:
            return self
        if len(self.labels) > limits.FLAT_LABELS:
            raise SortalError(
                f"There are {len(self.labels):,} labels, and only the learner `tree` takes over "
                f"{limits.FLAT_LABELS:,}. Use `sortal train`, with no recipe or with ngrams:tree."
            )
        task = task_for(self.task.exclusive, shortlisted=False)
        values = task.values_of(*self.task.pairs(self.values), len(self), len(self.labels))
        return Targets(self.labels, values, task)

    def answers(self) -> list[Any]:
        """Returns each row's answer as users see it."""
        return self.task.names(self.values, np.fromiter(self.labels, object))

    def totals(self, weights: Array | None = None) -> LabelTotals:
        weights = np.ones(len(self)) if weights is None else weights.astype(np.float64)
        alone = np.bincount(self.task.sole_labels(self.values) + 1, weights, len(self.labels) + 1)
        bare = bool(self.bare().any())
        return LabelTotals(self.task, float(weights.sum()), self.support(weights), alone[1:], bare)


@dataclass(frozen=True, eq=False)
class LabelTotals:
    """Label totals say how the weight of some rows is shared among the labels."""

    task: Task
    weight: float
    support: Doubles
    alone: Array  # the part of `support` from rows that have no other label
    bare: bool = False  # whether some row has no label

    @property
    def shares(self) -> Doubles:
        return self.support / self.weight


@dataclass(frozen=True, eq=False)
class Origins:
    """The origins say where each row came from."""

    rows: Offsets  # among the data rows of the whole input, from 0, counting those left out
    files: tuple[str, ...] = ()  # empty for data in memory
    file_of_row: Ids | None = None
    lines: Offsets | None = None  # the line, or spreadsheet row, where the row starts, from 1

    @classmethod
    def joined(cls, pieces: Sequence[Origins]) -> Origins:
        """Returns the origins of rows from files, one piece after another."""
        files = tuple({file: None for piece in pieces for file in piece.files})
        number = {file: place for place, file in enumerate(files)}
        codes = [np.array([number[f] for f in p.files], np.int32)[p.file_of_row] for p in pieces]
        lines = np.concatenate([0 * p.rows if p.lines is None else p.lines for p in pieces])
        rows = np.concatenate([piece.rows for piece in pieces])
        return cls(rows, files, np.concatenate(codes), lines if lines.any() else None)

    def take(self, rows: Array) -> Origins:
        file_of_row, lines = taken(self.file_of_row, rows), taken(self.lines, rows)
        return Origins(self.rows[rows], self.files, file_of_row, lines)


@dataclass(frozen=True, eq=False)
class Dataset:
    inputs: Inputs
    targets: Targets
    origins: Origins
    schema: Schema = Schema()
    weights: Floats | None = None  # with a mean of 1
    groups: Ids | None = None  # numbered from 0
    times: Offsets | None = None  # only their order matters
    summary: str = ""  # how a table was read
    cautions: tuple[Caution, ...] = ()
    blank_labels: int = 0  # multi-label rows whose cell is empty, rather than an empty list
    random: Bools | None = None  # in a table of `sortal label`, the rows that were drawn at random
    model_labelled: bool = False  # whether a model, rather than a person, gave some of the labels

    def __len__(self) -> int:
        return len(self.inputs)

    def flat(self) -> Dataset:
        return replace(self, targets=self.targets.flat()) if self.targets.task.shortlisted else self

    def take(self, rows: Array) -> Dataset:
        optional = {
            n: taken(getattr(self, n), rows) for n in ("weights", "groups", "times", "random")
        }
        inputs, targets = self.inputs.take(rows), self.targets.take(rows)
        origins = self.origins.take(rows)
        return replace(self, inputs=inputs, targets=targets, origins=origins, **optional)

    @property
    def weighted(self) -> bool:
        """Whether some rows count more than others."""
        return self.weights is not None and bool(np.ptp(self.weights))


def taken(values: Array | None, rows: Array) -> Any:
    return None if values is None else values[rows]
