"""Gaussian Naive Bayes, as scikit-learn defines it, on rows that stay sparse."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError, require
from sortal.features.matrix import Matrix
from sortal.learners.base import Problem
from sortal.runtime.arrays import Array, Doubles, Floats, Ids, Offsets
from sortal.runtime.kernels import kernel
from sortal.runtime.progress import report
from sortal.task import SINGLE_LABEL

# A term that a label never had costs it millions. Past this no probability changes, and the
# scores stay on a scale that calibration can use.
_SUREST = 100.0
_LEAST_VARIANCE = 1e-30


@dataclass(frozen=True)
class Gaussian:
    name: ClassVar[str] = "gaussian"
    needs_counts: ClassVar[bool] = False

    smoothing: float = 1e-9  # the share of the largest feature variance that is added to all

    def __post_init__(self) -> None:
        if not self.smoothing > 0:
            raise SortalError(f"gaussian needs a smoothing above 0, not {self.smoothing}.")

    def fit(self, problem: Problem) -> GaussianHead:
        matrix, targets = problem.matrix, problem.targets
        classes = len(targets.labels) * (1 if problem.exclusive else 2)
        means, variances = np.zeros((2, matrix.width, classes), np.float32)
        rows = np.zeros(classes, np.float32)
        for number in range(classes):
            report(f"Fitting Gaussian Naive Bayes, class {number + 1} of {classes}")
            if not problem.exclusive:
                span = number // 2, number // 2 + 1
                weights = (problem.costs(*span) * (problem.positives(*span) == number % 2))[:, 0]
            else:
                weights = problem.costs()[:, 0] * (targets.values == number)
            means[:, number], variances[:, number] = _moments(matrix, weights)
            rows[number] = weights.sum()
        widest = _moments(matrix, np.ones(len(matrix), np.float32))[1].max(initial=0) or 1.0
        variances += np.float32(max(self.smoothing * widest, _LEAST_VARIANCE))
        return GaussianHead(means, variances, rows, not problem.exclusive)


@dataclass(frozen=True, eq=False)
class GaussianHead:
    """A class is a label or, if multi-label, each label's no and then its yes."""

    means: Floats  # features by classes
    variances: Floats
    rows: Floats
    one_vs_rest: bool

    def scores(self, matrix: Matrix) -> Floats:
        if matrix.width != len(self.means):
            raise ValueError(f"{len(self.means)} rows of means for {matrix.width} features")
        joint = np.tile(self._of_empty_row, (len(matrix), 1))
        _add_entries(
            matrix.offsets, matrix.columns, matrix.values, self.means, self.variances, joint
        )
        if self.one_vs_rest or len(self.rows) == 2:
            odds = joint[:, 1::2] - joint[:, ::2]
        else:
            odds = joint - joint.max(axis=1, keepdims=True)
        scores: Floats = odds.clip(-_SUREST, _SUREST).astype(np.float32)
        return scores

    def linear(self) -> None:
        return None

    def for_saving(self) -> GaussianHead:
        return self

    def check_shape(self, features: int, outputs: int) -> None:
        require(self.rows.ndim == 1)
        classes = len(self.rows)
        require(outputs == (classes / 2 if self.one_vs_rest else SINGLE_LABEL.outputs(classes)))
        require(self.means.shape == self.variances.shape == (features, classes))
        require(self.variances.min(initial=1) > 0 and self.rows.min(initial=0) >= 0)

    @cached_property
    def _of_empty_row(self) -> Doubles:
        """Returns an empty row's scores, in float64, since entries take back most of them."""
        misfit = np.square(self.means, dtype=np.float64) / self.variances
        misfit += np.log(self.variances, dtype=np.float64)
        priors = np.log(np.maximum(self.rows, 1e-30), dtype=np.float64)
        return np.where(self.rows > 0, priors - misfit.sum(axis=0) / 2, -1e300)


def _moments(matrix: Matrix, weights: Floats) -> tuple[Array, Array]:
    """Returns each feature's weighted mean and variance."""
    rows = np.flatnonzero(weights)
    shares = weights[rows] / weights.sum(dtype=np.float64)
    sums = np.zeros((matrix.width, 2))
    _add_powers(matrix.offsets, matrix.columns, matrix.values, rows, shares, sums)
    return sums[:, 0], np.maximum(sums[:, 1] - sums[:, 0] ** 2, 0)


@kernel
def _add_powers(
    offsets: Offsets, columns: Ids, values: Floats, rows: Offsets, shares: Doubles, sums: Doubles
) -> None:
    for place, row in enumerate(rows):
        for at in range(offsets[row], offsets[row + 1]):
            part = shares[place] * values[at]
            sums[columns[at], 0] += part
            sums[columns[at], 1] += part * values[at]


@kernel
def _add_entries(
    offsets: Offsets, columns: Ids, values: Floats, means: Floats, variances: Floats, joint: Doubles
) -> None:
    for row in range(len(joint)):
        for at in range(offsets[row], offsets[row + 1]):
            column, value = np.uint32(columns[at]), np.float64(values[at])
            for number in range(joint.shape[1]):
                pull = means[column, number] - value / 2
                joint[row, number] += value * pull / variances[column, number]
