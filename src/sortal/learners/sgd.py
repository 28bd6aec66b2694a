"""Stochastic gradient descent on the hinge loss, with the schedule of scikit-learn's SGDClassifier.

One pass over a row serves up to 16 labels, each against the rest and each stopping by itself.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from sortal.errors import SortalError
from sortal.features.matrix import gather, padded, scatter
from sortal.learners.base import LinearHead, Problem
from sortal.learners.passes import LabelBlock, by_blocks, pieces, prefetch_ahead, shuffles
from sortal.runtime.arrays import Floats, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import (
    WIDE,
    Lanes,
    above,
    differ,
    load,
    maximum,
    spread,
    store,
    width_of,
    zeros,
)

_SPARSE_BIAS_GAIN = 0.01  # the bias is in every row, so it would swing far more than a term


class SgdState(NamedTuple):
    offsets: Offsets
    columns: Ids
    values: Floats
    pulls: Floats  # each error's cost, with its sign: rows by lanes
    sums: Floats
    bias: Floats
    lanes: int
    alpha: float
    bias_gain: float


@dataclass(frozen=True)
class Sgd:
    name: ClassVar[str] = "sgd"
    needs_counts: ClassVar[bool] = False

    alpha: float = 1e-4  # the L2 penalty, which also sets the rate
    epochs: int = 1000  # at most
    tolerance: float = 1e-3  # the fall in the objective that counts as progress
    patience: int = 5  # epochs without progress before a label stops

    def __post_init__(self) -> None:
        if not (0 < self.alpha < 1 and self.tolerance >= 0 and min(self.epochs, self.patience) > 0):
            raise SortalError(
                "sgd needs an alpha between 0 and 1, a tolerance of 0 or more, and epochs and "
                f"patience of 1 or more; it was given {self}."
            )

    def fit(self, problem: Problem) -> LinearHead:
        return by_blocks(problem, WIDE, self._solve)

    def _solve(self, problem: Problem, block: LabelBlock) -> Floats:
        """With the rate at 1 / (alpha × t), the weights are a plain sum of rows divided by t."""
        matrix, lanes = problem.matrix, block[1] - block[0]
        pulls = np.zeros((len(matrix), 1 if lanes == 1 else WIDE), np.float32)
        pulls[:, :lanes] = np.where(problem.positives(*block), 1, -1) * problem.costs(*block)
        memory, bias = padded(matrix.width * lanes), padded(0)
        sums = memory[:-WIDE].reshape(-1, lanes)
        table = np.zeros((matrix.width + 1, lanes), np.float32)
        dense = len(matrix.columns) == len(matrix) * matrix.width
        data = matrix.offsets, matrix.columns, matrix.values, pulls, memory, bias, lanes
        state = SgdState(*data, self.alpha, 1.0 if dense else _SPARSE_BIAS_GAIN)
        clock = self.alpha**-0.75  # Bottou's start, at which the first rate suits a typical weight
        best, stalled = np.full(lanes, np.inf), np.zeros(lanes, np.int64)
        running = np.ones(lanes, np.bool_)
        for epoch, order in enumerate(shuffles(len(matrix), self.epochs, problem, block)):
            losses = padded(0)
            for rows in pieces(order, matrix):
                _run(state, rows, clock, losses)
                clock += len(rows)
            scale = np.float32(1 / (self.alpha * (clock - 1)))
            penalty = self.alpha / 2 * scale**2 * np.einsum("ij,ij->j", sums, sums)
            objective = losses[:lanes] / max(len(matrix), 1) + penalty
            stalled = np.where(objective > best - self.tolerance, stalled + 1, 0)
            best = np.minimum(best, objective)
            done = running & ((stalled >= self.patience) | (epoch + 1 == self.epochs))
            for lane in np.flatnonzero(done):
                table[:-1, lane], table[-1, lane] = sums[:, lane] * scale, bias[lane]
                pulls[:, lane] = 0
            running &= ~done
            if not running.any():
                break
        return table


@subroutine
def _descend(state: SgdState, order: Offsets, clock: Scalar, losses: Floats, zero: Lanes) -> None:
    offsets, columns, values, pulls, sums, bias, lanes, alpha, bias_gain = state
    one, loss, offset = spread(1, zero), zero, load(bias, 0, zero)
    for place in range(len(order)):
        prefetch_ahead(offsets, columns, values, order, place)
        row, now = order[place], clock + place
        start, end = offsets[row], offsets[row + 1]
        pull = load(pulls, row * width_of(zero), zero)
        sign = above(pull, zero) - above(zero, pull)
        product = gather(sums, np.int64(0), lanes, columns, values, start, end, zero)
        score = product * spread(1 / (alpha * (now - 1)), zero) + offset
        shortfall = maximum(one - sign * score, zero)
        loss = loss + shortfall * sign * pull
        step = pull * above(shortfall, zero)
        if not differ(step, zero):
            continue
        offset = offset + step * spread(bias_gain / (alpha * now), zero)
        scatter(sums, np.int64(0), lanes, columns, values, start, end, step)
    store(bias, 0, offset)
    store(losses, 0, load(losses, 0, zero) + loss)


@kernel
def _run(state: SgdState, order: Offsets, clock: float, losses: Floats) -> None:
    if state.lanes == 1:
        _descend(state, order, clock, losses, zeros(1))
    else:
        _descend(state, order, clock, losses, zeros(WIDE))
