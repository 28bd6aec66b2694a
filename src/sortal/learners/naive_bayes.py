"""Multinomial and complement Naive Bayes, as scikit-learn defines them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError, require
from sortal.features.matrix import Matrix
from sortal.learners.base import LinearHead, Problem
from sortal.learners.solver import Batch, Solver, StreamingLearner
from sortal.runtime.arrays import Doubles, Floats, Offsets
from sortal.tables.dataset import LabelTotals
from sortal.task import SINGLE_LABEL

_ABSENT = np.float32(1e-3)  # rows credited to a label that a fold lacks, to keep its score finite
_CELLS_A_PIECE = 1 << 15  # they stay in the cache


@dataclass(frozen=True)
class Multinomial(StreamingLearner):
    name: ClassVar[str] = "multinomial"
    needs_counts: ClassVar[bool] = True

    alpha: float = 1.0  # added to every count

    def __post_init__(self) -> None:
        if not self.alpha > 0:
            raise SortalError("Naive Bayes needs an alpha above 0.")

    def fit(self, problem: Problem) -> CountsHead:
        return CountsSolver(self, problem).head_of(*_count(problem))

    def solvers(self, problem: Problem, totals: LabelTotals | None = None) -> list[CountsSolver]:
        return [CountsSolver(self, problem)]


@dataclass(frozen=True)
class Complement(Multinomial):
    """This learner judges a label by how badly all the others fit, which suits unequal labels."""

    name: ClassVar[str] = "complement"


class CountsSolver(Solver):
    """This solver's table is counts, then rows. A row's dual is the weight counted for it."""

    def __init__(self, settings: Multinomial, problem: Problem) -> None:
        columns = len(problem.targets.labels) + (not problem.exclusive)
        super().__init__(problem.matrix.width, (0, columns), columns, most_passes=1)
        self.duals_a_row = 1
        self._form = settings.alpha, settings.name == "complement", not problem.exclusive

    def load(self, problem: Problem, table: Floats) -> Batch:
        counted, sums = np.zeros((len(problem.matrix), 1), np.float32), self.weights(table)

        def run(order: Offsets) -> Doubles:
            counts, rows = _count(replace(problem, weights=problem.row_weights() - counted[:, 0]))
            sums[:-1] += counts
            sums[-1] += rows
            counted[:, 0] = problem.row_weights()
            return np.zeros(1)

        return Batch(run, counted, len(counted))

    def end_pass(self, totals: Doubles) -> float:
        return 0.0

    def head(self, out: Floats) -> CountsHead:
        return self.head_of(out[:-1], out[-1])

    def head_of(self, counts: Floats, rows: Floats) -> CountsHead:
        return CountsHead(counts, rows, *self._form)


@dataclass(frozen=True, eq=False)
class CountsHead:
    """This head keeps the counts themselves, so that adding more rows later is exact."""

    counts: Floats  # features by labels
    rows: Floats
    alpha: float
    complement: bool
    one_vs_rest: bool

    def scores(self, matrix: Matrix) -> Floats:
        return self.linear().scores(matrix)

    def linear(self) -> LinearHead:
        return self._linear

    def plus(self, problem: Problem) -> CountsHead:
        """Returns the head with more rows, on the same features. New labels come after the old."""
        counts, rows = _count(problem)
        old = len(self.rows) - self.one_vs_rest
        places = [*range(old), *[-1] * self.one_vs_rest]
        counts[:, places] += self.counts
        rows[places] += self.rows
        return replace(self, counts=counts, rows=rows)

    def for_saving(self) -> CountsHead | LinearHead:
        """Sums of weighted terms could not be updated exactly, so they are not worth their room."""
        whole = np.array_equal(self.counts, np.rint(self.counts))
        return self if whole else self.linear().for_saving()

    def check_shape(self, features: int, outputs: int) -> None:
        require(self.rows.ndim == 1 and self.counts.shape == (features, len(self.rows)))
        columns = len(self.rows)
        require(outputs == (columns - 1 if self.one_vs_rest else SINGLE_LABEL.outputs(columns)))
        require(self.alpha > 0 and self.counts.min(initial=0) >= 0 and self.rows.min() >= 0)

    @cached_property
    def _linear(self) -> LinearHead:
        counts, rows = self.counts, np.maximum(self.rows, _ABSENT)
        if self.one_vs_rest:
            weights = log_ratios(counts[:, :-1].copy(), counts[:, -1], self.alpha)
            rest = np.maximum(rows[-1] - rows[:-1], _ABSENT)
            return LinearHead.of(weights, np.log(rows[:-1] / rest) * (not self.complement))
        if self.complement:
            weights = log_shares(row_sums(counts)[:, None] - counts, self.alpha)
            weights, bias = np.negative(weights, out=weights), np.zeros(len(rows))
        else:
            weights, bias = log_shares(counts, self.alpha), np.log(rows)
        if len(rows) == 2:
            return LinearHead.of(weights[:, 1:] - weights[:, :1], np.diff(bias))
        weights -= row_sums(weights)[:, None] / len(rows)  # what all labels share changes nothing
        return LinearHead.of(weights, bias - bias.mean())


def _count(problem: Problem) -> tuple[Floats, Floats]:
    """Returns the counts, features by labels, and the rows of each label."""
    targets, matrix = problem.targets, problem.matrix
    if not problem.exclusive:  # the last column is all rows, from which each label's rest follows
        weights = problem.row_weights()[:, None]
        shares = np.hstack([problem.positives() * weights, weights])
        return matrix.label_totals(shares), shares.sum(axis=0)
    costs = problem.costs()[:, 0]
    counts = matrix.group_totals(targets.values, costs, len(targets.labels))
    return counts, targets.support(costs).astype(np.float32)


def row_sums(table: Floats) -> Floats:
    sums: Floats = np.einsum("ij->i", table)  # `sum` is ten times slower on short rows
    return sums


def log_shares(counts: Floats, alpha: float) -> Floats:
    """Returns each feature's smoothed share of its column."""
    shares = np.maximum(counts, 0) + np.float32(alpha)
    shares /= np.einsum("ij->j", shares, dtype=np.float64).astype(np.float32)
    return np.log(shares, out=shares)


def log_ratios(
    counts: Floats, totals: Floats, alpha: float, sums: tuple[Doubles, float, int] | None = None
) -> Floats:
    """Returns how much likelier each feature is with a label than without it, in `counts`.

    If these are only some of the features, `sums` has the sums of `counts` and of `totals` over
    all of them, and their number.
    """
    own, total, width = sums or (
        np.einsum("ij->j", counts, dtype=np.float64),
        totals.sum(dtype=np.float64),
        len(counts),
    )
    rest, smoothing = np.maximum(total - own, 0), alpha * max(width, 1)
    scale = ((rest + smoothing) / (own + smoothing)).astype(np.float32)
    step = _CELLS_A_PIECE // counts.shape[1] + 1
    for start in range(0, len(counts), step):
        piece = counts[start : start + step]
        others = np.maximum(totals[start : start + step, None] - piece, 0) + np.float32(alpha)
        np.log((piece + np.float32(alpha)) / others * scale, out=piece)
    return counts
