"""Logistic regression with scikit-learn's objective: softmax, an L2 penalty and a free bias.

The method is dual coordinate ascent (Shalev-Shwartz and Zhang, JMLR 2013). Each row keeps a
probability for each label, and the weights are the sum of rows times cost × (truth − probability).
A visit to a row solves for its probabilities exactly, so there is no step size to choose.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError
from sortal.features.matrix import padded
from sortal.learners.base import LinearHead, Problem
from sortal.learners.logistic_kernels import Dual, sigmoid_pass, softmax_pass
from sortal.learners.passes import LabelBlock, by_blocks, pieces, row_squares
from sortal.runtime.arrays import Array, Floats, Offsets
from sortal.runtime.lanes import WIDE
from sortal.runtime.progress import report

_UNSEEN = 20.0  # how far below the rest a label without rows scores
BIAS_SHARE = 0.05  # of a typical row's squared length
BIAS_SLACK = 100.0  # loosens its penalty where the rows are too few to pull it far in a pass
_MOST_VISITS = 8  # to a row in one pass


@dataclass(frozen=True)
class Logistic:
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
        if not problem.softmax:
            return by_blocks(problem, WIDE, self._solve_each)
        return by_blocks(problem, problem.outputs, self._solve_together)

    def _solve_together(self, problem: Problem, span: LabelBlock) -> Floats:
        labels, costs, outputs = problem.targets.values, problem.costs()[:, 0], problem.outputs
        support = problem.targets.support(costs)
        weights = padded((problem.matrix.width + 1) * outputs)
        table = weights[:-WIDE].reshape(-1, outputs)
        table[-1] = log_priors(support)
        if np.count_nonzero(support) > 1:
            self._ascend(problem, softmax_pass, labels, costs, support.sum(), weights, outputs)
        return table

    def _solve_each(self, problem: Problem, span: LabelBlock) -> Floats:
        """Each output is a yes or no, in a lane of its own."""
        own = slice(span[1] - span[0])
        lanes = 1 if own.stop == 1 else WIDE
        answers, costs = np.zeros((2, len(problem.matrix), lanes), np.float32)
        answers[:, own], costs[:, own] = problem.positives(*span), problem.costs(*span)
        support = np.stack([np.einsum("ij,ij->j", a, costs) for a in (1 - answers, answers)])
        weights = padded((problem.matrix.width + 1) * lanes)
        table = weights[:-WIDE].reshape(-1, lanes)
        table[-1] = np.diff(log_priors(support), axis=0)
        if (varied := support.all(axis=0)).any():
            whole = support.sum(axis=0)[varied].min()
            self._ascend(problem, sigmoid_pass, answers, costs * varied, whole, weights, lanes)
        return table[:, own]

    def _ascend(
        self,
        problem: Problem,
        run: Callable[[Dual, Offsets], float | Floats],
        labels: Array,
        costs: Floats,
        whole: float,
        weights: Floats,
        outputs: int,
    ) -> None:
        """Runs passes on `weights` until every gap is small beside `whole`, the rows' cost."""
        matrix, bias = problem.matrix, weights[-WIDE - outputs : -WIDE]
        if not len(matrix.columns):
            return
        # The bias is a penalised feature, but the penalty's centre follows it from pass to pass.
        squares, typical = row_squares(matrix)
        bias_gain = np.float32(BIAS_SHARE * typical + BIAS_SLACK / (self.c * whole))
        squares += bias_gain
        centre = bias.copy()
        errors = padded(len(matrix) * outputs)
        data = matrix.offsets, matrix.columns, matrix.values, labels, costs * np.float32(self.c)
        scratch = padded(4 * (outputs + WIDE))
        dual = Dual(*data, squares, bias_gain, weights, errors, scratch, outputs)
        # Other rows' steps upset a long row's scores most, so it is visited more often.
        visits = np.sqrt(squares / (2 * typical)).clip(1, _MOST_VISITS).astype(np.int64)
        counted = costs.reshape(len(matrix), -1).any(axis=1)
        rows = np.repeat(np.arange(len(matrix)), visits * counted)
        random = np.random.default_rng(problem.seed)
        for number in range(self.passes):
            report(f"Fitting logistic regression, pass {number + 1}")
            centre, bias[:] = bias.copy(), 2 * bias - centre
            shuffled = pieces(random.permutation(rows), matrix, outputs)
            gap = np.max(sum(run(dual, piece) for piece in shuffled))
            if number and gap < self.tolerance * min(self.c, 1) * whole:
                break


def log_priors(support: Array) -> Array:
    """The log of each answer's share beside the commonest's. Answers lie along the first axis."""
    shares = support / np.maximum(support.max(axis=0), 1e-30)
    logs: Array = np.log(np.maximum(shares, np.exp(-_UNSEEN)))
    return logs
