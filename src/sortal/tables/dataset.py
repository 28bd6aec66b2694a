"""A `Dataset` holds labelled rows in the form that every later layer uses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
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
    level_separator: str | None = None  # if the labels are paths in a taxonomy

    @property
    def levels(self) -> tuple[str, ...]:
        """Returns a taxonomy's columns from the top down, if each level had its own."""
        return self.label if self.level_separator and len(self.label) > 1 else ()


@dataclass(frozen=True, eq=False)
class Inputs:
    """The inputs are what a model is shown of each row."""

    texts: Texts  # several text columns are joined by a line break
    categories: Mapping[str, Texts] = field(default_factory=dict)  # "" where missing
    numbers: Mapping[str, Doubles] = field(default_factory=dict)  # NaN where missing
    cell_sizes: Offsets | None = None  # rows by text columns, in bytes; None for plain texts

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def column_count(self) -> int:
        return 1 if self.cell_sizes is None else self.cell_sizes.shape[1]

    def with_columns(self, columns: Sequence[Texts]) -> Inputs:
        """Returns the inputs with these text columns in place of their own."""
        if len(columns) == 1:
            return replace(self, texts=columns[0], cell_sizes=None)
        sizes = np.column_stack([np.diff(column.offsets) for column in columns])
        offsets = np.append(0, (sizes.sum(axis=1) + len(columns) - 1).cumsum())
        data = np.full(offsets[-1], ord("\n"), np.uint8)
        joined = replace(self, texts=Texts(data, offsets), cell_sizes=sizes)
        for number, column in enumerate(columns, 1):
            data[joined._bytes_of(number)] = column.data[column.offsets[0] : column.offsets[-1]]
        data.flags.writeable = False
        return joined

    def for_model(self, schema: Schema) -> Inputs:
        """Returns them with as many text columns as a model has, which match by place.

        Plain texts, or another number of columns, are cut as by `str.split("\\n", count - 1)`.
        """
        if (count := max(len(schema.text), 1)) == self.column_count:
            return self
        if count == 1:
            return replace(self, cell_sizes=None)
        bounds = self.texts.offsets
        breaks = bounds[0] + np.flatnonzero(self.texts.data[bounds[0] : bounds[-1]] == ord("\n"))
        nearest = np.searchsorted(breaks, bounds[:-1])[:, None] + np.arange(count - 1)
        ends = np.append(breaks, bounds[-1]).take(nearest, mode="clip")
        cuts = np.column_stack([bounds[:-1] - 1, np.minimum(ends, bounds[1:, None]), bounds[1:]])
        return replace(self, cell_sizes=np.maximum(np.diff(cuts) - 1, 0))

    def column(self, number: int) -> Texts:
        """Returns a text column, counted from 1. Column 0 is all of them, joined.

        Texts that were not cut into columns stand for every column.
        """
        if not number or self.cell_sizes is None:
            return self.texts
        if not 0 < number <= self.column_count:
            raise SortalError(
                f"The recipe reads text column {number}, but there are only {self.column_count}."
            )
        bounds = self.texts.offsets
        data = self.texts.data[bounds[0] : bounds[-1]][self._bytes_of(number)]
        data.flags.writeable = False
        return Texts(data, np.append(0, self.cell_sizes[:, number - 1].cumsum()))

    def cell_starts(self, number: int) -> Offsets:
        """Returns where each of a column's cells starts in `texts.data`."""
        if not number or self.cell_sizes is None:
            return self.texts.offsets[:-1]
        starts: Offsets = self.texts.offsets[:-1] + (self.cell_sizes[:, : number - 1] + 1).sum(1)
        return np.minimum(starts, self.texts.offsets[1:], out=starts)  # a plain text may end early

    def rewritten(self, rewrite: Callable[[Texts], Texts]) -> Inputs:
        """Returns the inputs with each text column rewritten by itself."""
        return self.with_columns([rewrite(self.column(n + 1)) for n in range(self.column_count)])

    def _bytes_of(self, number: int) -> Bools:
        """Returns which of the texts' bytes lie in a column."""
        assert self.cell_sizes is not None
        bounds, sizes = self.texts.offsets, self.cell_sizes[:, number - 1]
        before = self.cell_starts(number) - bounds[:-1]
        runs = np.column_stack([before, sizes, np.diff(bounds) - before - sizes])
        return np.tile([False, True, False], len(self)).repeat(runs.ravel())

    @classmethod
    def joined(cls, pieces: Sequence[Inputs]) -> Inputs:
        """Returns the rows of one piece after another's. All have the same extra columns."""
        first, count = pieces[0], max(piece.column_count for piece in pieces)
        rows = cls(
            Texts.joined([piece.texts for piece in pieces]),
            {name: Texts.joined([p.categories[name] for p in pieces]) for name in first.categories},
            {name: np.concatenate([p.numbers[name] for p in pieces]) for name in first.numbers},
        )
        if count == 1:
            return rows
        columns = [Texts.joined([p.column(n + 1) for p in pieces]) for n in range(count)]
        return rows.with_columns(columns)

    def slice(self, start: int, stop: int) -> Inputs:
        return Inputs(
            self.texts.slice(start, stop),
            {name: column.slice(start, stop) for name, column in self.categories.items()},
            {name: column[start:stop] for name, column in self.numbers.items()},
            None if self.cell_sizes is None else self.cell_sizes[start:stop],
        )

    def take(self, rows: Array) -> Inputs:
        return Inputs(
            self.texts.take(rows),
            {name: column.take(rows) for name, column in self.categories.items()},
            {name: column[rows] for name, column in self.numbers.items()},
            taken(self.cell_sizes, rows),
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
