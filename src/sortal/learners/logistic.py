"""Logistic regression with scikit-learn's objective: softmax, an L2 penalty and a free bias.

The method is dual coordinate ascent (Shalev-Shwartz and Zhang, JMLR 2013). Each row keeps a
probability for each label, and the weights are the sum of rows times cost × (truth − probability).
A visit to a row solves for its probabilities exactly, so there is no step size to choose.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError
from sortal.features.matrix import padded
from sortal.learners.base import LinearHead, Problem
from sortal.learners.logistic_kernels import Dual, sigmoid_pass, softmax_pass
from sortal.learners.passes import LabelBlock, label_blocks, pieces, row_squares
from sortal.learners.solver import Batch, Solver, StreamingLearner, solve
from sortal.runtime.arrays import Array, Doubles, Floats, Offsets
from sortal.runtime.lanes import WIDE
from sortal.tables.dataset import LabelTotals

_UNSEEN = 20.0  # how far below the rest a label without rows scores
_BIAS_SHARE = 0.05  # of a typical row's squared length
_BIAS_SLACK = 100.0  # loosens its penalty where the rows are too few to pull it far in a pass
_MOST_VISITS = 8  # to a row in one pass


@dataclass(frozen=True)
class Logistic(StreamingLearner):
    name: ClassVar[str] = "logistic"
    needs_counts: ClassVar[bool] = False

    c: float = 1.0
    tolerance: float = 2e-4  # on a row's mean duality gap during a pass
    passes: int = 50  # at most

    def __post_init__(self) -> None:
        if not (self.c > 0 and self.tolerance > 0 and self.passes > 0):
            raise SortalError(
                f"Logistic regression needs c, tolerance and passes above 0; it was given {self}."
            )

    def fit(self, problem: Problem) -> LinearHead:
        return solve(problem, self.solvers(problem))

    def solvers(self, problem: Problem, totals: LabelTotals | None = None) -> list[LogisticSolver]:
        # Shards have no memory to spare for unused lanes.
        most = problem.outputs if problem.softmax else 1 if totals else WIDE
        blocks = label_blocks(problem.outputs, most)
        return [LogisticSolver(self, problem, block, totals) for block in blocks]


class LogisticSolver(Solver):
    """This solver fits a softmax, or a yes or no in each lane. Its totals are the duality gaps.

    The bias is a penalised feature, but the penalty's centre follows it from pass to pass.
    """

    _centre: Floats

    def __init__(
        self, settings: Logistic, problem: Problem, block: LabelBlock, totals: LabelTotals | None
    ) -> None:
        used = block[1] - block[0]
        lanes = used if problem.softmax or used == 1 else WIDE
        super().__init__(problem.matrix.width, block, lanes, settings.passes)
        self._settings, self._passes, self._streamed = settings, 0, totals is not None
        if totals:
            self._set_priors(_total_support(problem, block, totals), row_squares(problem.matrix)[1])

    def load(self, problem: Problem, table: Floats) -> Batch:
        matrix, lanes, used = problem.matrix, self.lanes, self.block[1] - self.block[0]
        labels: Array
        if problem.softmax:
            labels, costs = problem.targets.values, problem.costs()[:, 0]
        else:
            labels, costs = np.zeros((2, len(matrix), lanes), np.float32)
            labels[:, :used] = problem.positives(*self.block)
            costs[:, :used] = problem.costs(*self.block)
        squares, typical = row_squares(matrix)
        if not self._streamed:
            support = (
                problem.targets.support(costs)
                if problem.softmax
                else np.stack([np.einsum("ij,ij->j", a, costs) for a in (1 - labels, labels)])
            )
            self._set_priors(support, typical)
            self._varied &= len(matrix.columns) > 0
        squares += self._bias_gain
        costs = costs * (self._varied * np.float32(self._settings.c))
        errors, scratch = padded(len(matrix) * lanes), padded(4 * (lanes + WIDE))
        data = matrix.offsets, matrix.columns, matrix.values, labels, costs, squares
        dual = Dual(*data, self._bias_gain, table, errors, scratch, lanes)
        counted = np.asarray(costs if problem.softmax else costs.any(axis=1), np.bool_)
        visit, every = softmax_pass if problem.softmax else sigmoid_pass, counted.all()

        def run(order: Offsets) -> Doubles:
            parts = pieces(order if every else order[counted[order]], matrix, lanes)
            return np.array(sum(visit(dual, rows) for rows in parts), np.float64, ndmin=1)

        if self._streamed:
            return Batch(run, self.weights(errors), len(matrix))
        # Other rows' steps upset a long row's scores most, so it is visited more often.
        visits = np.sqrt(squares / (2 * typical)).clip(1, _MOST_VISITS).astype(np.int64)
        return Batch(run, self.weights(errors), np.repeat(np.arange(len(matrix)), visits * counted))

    def start_pass(self, table: Floats) -> None:
        bias = self.weights(table)[-1]
        now = bias.copy() if self._passes else self._centre
        self._centre, bias[:] = now, 2 * now - self._centre

    def end_pass(self, totals: Doubles) -> float:
        self._passes += 1
        tolerated = self._settings.tolerance * min(self._settings.c, 1) * self._weight
        return float(totals.max() - tolerated) if self._passes > 1 else np.inf

    def _set_priors(self, support: Array, typical: float) -> None:
        """Starts the bias at the priors. An output whose rows all agree gets no more than that."""
        shares = support / np.maximum(support.max(axis=0), 1e-30)  # beside the commonest answer's
        priors, softmax = np.log(np.maximum(shares, np.exp(-_UNSEEN))), support.ndim == 1
        self._centre = (priors if softmax else priors[1] - priors[0]).astype(np.float32)
        varied = self._varied = np.atleast_1d(np.count_nonzero(support, axis=0) > 1)
        self._weight = np.atleast_1d(support.sum(axis=0))[varied].min() if varied.any() else 1.0
        slack = _BIAS_SLACK / (self._settings.c * self._weight)
        self._bias_gain = np.float32(_BIAS_SHARE * typical + slack)


def _total_support(problem: Problem, block: LabelBlock, totals: LabelTotals) -> Array:
    """Returns the cost of all rows that have each answer. Answers lie along the first axis."""
    support = totals.support * (1 if problem.label_weights is None else problem.label_weights)
    if problem.exclusive:
        return support if problem.softmax else support[:, None]
    return np.stack([totals.weight - totals.support, support])[:, slice(*block)]
