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
from sortal.features.matrix import Matrix, padded
from sortal.learners.base import LinearHead, Problem
from sortal.learners.logistic_kernels import Dual, sigmoid_pass, softmax_pass
from sortal.learners.passes import pieces, row_squares, yes_or_no
from sortal.runtime.arrays import Floats, Ids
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
        matrix, seed = problem.matrix, problem.seed
        if problem.targets.multi_label or problem.outputs == 1:
            return yes_or_no(problem, lambda yes, costs: self._solve(matrix, yes, costs, 1, seed))
        costs = problem.costs()[:, 0]
        table = self._solve(matrix, problem.targets.values, costs, problem.outputs, seed)
        return LinearHead.of(table[:-1], table[-1])

    def _solve(self, matrix: Matrix, labels: Ids, costs: Floats, outputs: int, seed: int) -> Floats:
        """Features by outputs, then the bias."""
        size = (matrix.width + 1) * outputs
        weights = padded(size)
        table = weights[:size].reshape(-1, outputs)
        support = np.bincount(labels, costs, max(outputs, 2))
        priors = np.log(np.maximum(support / max(support.max(), 1e-30), np.exp(-_UNSEEN)))
        table[-1] = np.diff(priors) if outputs == 1 else priors
        if np.count_nonzero(support) < 2 or not len(matrix.columns):
            return table

        # The bias is a penalised feature, but the penalty's centre follows it from pass to pass.
        squares, typical = row_squares(matrix)
        bias_gain = np.float32(BIAS_SHARE * typical + BIAS_SLACK / (self.c * support.sum()))
        squares += bias_gain
        centre = table[-1].copy()
        errors = padded(len(matrix) * outputs)
        data = matrix.offsets, matrix.columns, matrix.values, labels, costs * np.float32(self.c)
        dual = Dual(
            *data, squares, bias_gain, weights, errors, padded(4 * (outputs + WIDE)), outputs
        )
        run = sigmoid_pass if outputs == 1 else softmax_pass
        # Other rows' steps upset a long row's scores most, so it is visited more often.
        visits = np.sqrt(squares / (2 * typical)).clip(1, _MOST_VISITS).astype(np.int64)
        rows = np.repeat(np.arange(len(matrix)), visits * (costs > 0))
        random = np.random.default_rng(seed)
        for number in range(self.passes):
            report(f"Fitting logistic regression, pass {number + 1}")
            centre, table[-1] = table[-1].copy(), 2 * table[-1] - centre
            shuffled = pieces(random.permutation(rows), matrix, outputs)
            gap = sum(run(dual, piece) for piece in shuffled)
            if number and gap < self.tolerance * min(self.c, 1) * support.sum():
                break
        return table
