"""Defines what a team can ask of a decision rule: costs of mistakes, or a cap on false alarms."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sortal.errors import SortalError, require
from sortal.metrics import Tally, ratio
from sortal.runtime.arrays import Array, Doubles, Floats
from sortal.tables.dataset import Label, Targets
from sortal.tables.wording import quoted

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:[.,]\d+)?")


@dataclass(frozen=True, eq=False)
class Costs:
    """Says what each mistake costs. The rule gives the answer of least expected cost."""

    # Missing a label costs its value, and a false alarm 1; or the values are a table of true by
    # predicted labels; or they are ratings, and a mistake costs the distance between two.
    kind: Literal["missing", "table", "ordered"]
    values: Doubles

    @classmethod
    def of_ratings(cls, labels: tuple[Label, ...]) -> Costs:
        return cls("ordered", np.array(list(map(_rating, labels))))

    def table(self, labels: int | None = None) -> Doubles:
        """Returns true by predicted labels. Missing one that the model lacks costs the most."""
        values = self.values
        if self.kind == "missing":
            values = values[:, None] * (1 - np.eye(len(values)))
        elif self.kind == "ordered":
            values = np.abs(values[:, None] - values)
        return np.pad(values, [(0, (labels or len(values)) - len(values)), (0, 0)], "maximum")

    def shifts(self) -> Floats:
        """Returns shifts that make the least costly choice, or nearly so if `needs_table`."""
        missing = self.values
        if self.kind != "missing":
            table = self.table()
            missing = table.mean(axis=1) - table.diagonal()
            missing = missing / missing.max() if self.kind == "table" else np.ones(len(table))
        return np.log(np.maximum(missing, 1e-30), dtype=np.float32)

    @property
    def needs_table(self) -> bool:
        return self.kind != "missing" and len(self.values) > 2

    def of_rows(self, truth: Targets, predicted: Array) -> Doubles:
        """Returns each row's cost. `truth` may have more labels than the model."""
        task, count = truth.task, len(truth.labels)
        if self.kind != "missing":
            return self.table(count)[truth.values, predicted]
        missing = np.pad(self.values, (0, count - len(self.values)), constant_values=1)
        if task.exclusive:
            return np.asarray(missing[truth.values] * (truth.values != predicted))
        due, given = (
            rows * count + own for rows, own in map(task.pairs, (truth.values, predicted))
        )
        missed, added = np.setdiff1d(due, given), np.setdiff1d(given, due)
        weights = np.append(missing[missed % count], np.ones(len(added)))
        return np.bincount(np.append(missed, added) // count, weights, len(truth)).astype(float)

    def of_guessing(self, truth: Targets, weights: Doubles) -> float:
        """Returns the mean cost of the cheapest answer that is the same for every text."""
        shares = truth.support(weights) / weights.sum()
        if self.kind != "missing":
            return float((shares @ self.table(len(shares))).min())
        lost = shares * np.pad(self.values, (0, len(shares) - len(self.values)), constant_values=1)
        least = lost.sum() - lost.max() if truth.task.exclusive else np.minimum(lost, 1 - shares)
        return float(np.sum(least))

    def kappa(self, truth: Targets, predicted: Array, weights: Doubles) -> float | None:
        """Returns Cohen's kappa with quadratic weights, for ratings."""
        if self.kind != "ordered":
            return None
        tally, squares = Tally.of(truth, predicted, weights), self.table(len(truth.labels)) ** 2
        by_chance = tally.support @ squares @ tally.predicted[: len(self.values)] / weights.sum()
        return float(1 - ratio(weights @ squares[truth.values, predicted], by_chance))

    def among(self, labels: tuple[Label, ...]) -> Costs:
        """Returns the costs once an update has added labels."""
        if self.kind == "ordered":
            return Costs.of_ratings(labels)
        if self.kind == "table" and len(labels) > len(self.values):
            raise SortalError(
                f"The model's table of costs lacks {quoted(labels[len(self.values)])}. "
                "Train again, with that label in the table."
            )
        added = [(0, len(labels) - len(self.values))] * self.values.ndim
        return Costs(self.kind, np.pad(self.values, added, constant_values=1))

    def for_scoring(self, labels: tuple[Label, ...]) -> Costs:
        """Returns the costs for rows that may have labels which the model lacks."""
        return self.among(labels) if self.kind == "ordered" else self

    @property
    def dearest(self) -> float:
        return float(np.ptp(self.values) if self.kind == "ordered" else self.values.max())

    def check(self) -> None:
        require(self.values.shape == (len(self.values),) * (1 + (self.kind == "table")))


@dataclass(frozen=True)
class FalseAlarmCap:
    """The label is given to at most this share of the texts that lack it."""

    label: int  # its number
    rate: float

    def false_alarms(self, truth: Targets, predicted: Array) -> float | None:
        """Returns the share of the other rows that were given the label."""
        due, given = (
            truth.with_values(own).having([self.label]) for own in (truth.values, predicted)
        )
        return float(given[~due].mean()) if not due.all() else None

    def check(self) -> None:
        require(0 < self.rate < 1 and self.label >= 0)


Stakes = Costs | FalseAlarmCap


def _rating(label: Label) -> float:
    """Reads 4, "4.5" or "4 stars"."""
    if isinstance(label, int | float):
        return float(label)
    if len(numbers := _NUMBER.findall(str(label))) != 1:
        raise SortalError(
            f'Ordered labels each hold one number, such as 4 or "4 stars", but {quoted(label)} '
            'does not. Rename them, as in "1 low", or give a table with --costs.'
        )
    return float(numbers[0].replace(",", "."))
