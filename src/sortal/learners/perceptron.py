"""A multiclass perceptron whose updates also shrink the weights that they touch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError
from sortal.features.matrix import add_product, gather, padded
from sortal.learners.base import LinearHead, Problem
from sortal.learners.passes import LabelBlock, by_blocks, pieces, prefetch_ahead, row_squares
from sortal.runtime.arrays import Floats, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel
from sortal.runtime.lanes import WIDE, load, store, total, zeros
from sortal.runtime.progress import report

_BIAS_SHARE = 0.01  # of a typical row's squared length: the bias is in every row


@dataclass(frozen=True)
class Perceptron:
    """After a mistake, each weight w of a feature with value x moves by rate × (±x − l2 × w).

    It moves up for the true label and down for the best other one. A right answer that leads by
    less than `margin` counts as a mistake; the classic rule has a margin of 0.
    """

    name: ClassVar[str] = "perceptron"
    needs_counts: ClassVar[bool] = False

    rate: float = 0.001
    decay: float = 0.9  # multiplies the rate every `decay_every` epochs
    decay_every: int = 5
    l2: float = 1.0
    epochs: int = 10  # at most: an epoch without a mistake is the last
    average: bool = False  # keep the mean of the weights over all steps
    margin: float = 3.0  # in updates of a typical row

    def __post_init__(self) -> None:
        if not (self.rate > 0 and 0 < self.decay <= 1 and min(self.decay_every, self.epochs) > 0):
            raise SortalError(
                "The perceptron needs a rate above 0, a decay above 0 and at most 1, and "
                f"decay_every and epochs of 1 or more; it was given {self}."
            )
        if not (self.margin >= 0 and 0 <= self.l2 * self.rate <= 1):
            raise SortalError(
                "The perceptron needs a margin of 0 or more and an l2 from 0 to 1 / rate, "
                f"not {self.margin} and {self.l2}."
            )

    def fit(self, problem: Problem) -> LinearHead:
        return by_blocks(problem, problem.outputs if problem.exclusive else 1, self._solve)

    def _solve(self, problem: Problem, span: LabelBlock) -> Floats:
        matrix, labels, outputs = problem.matrix, problem.targets.values, span[1] - span[0]
        if not problem.exclusive:
            labels = labels[:, span[0]].astype(np.int32)
        costs = np.ascontiguousarray(problem.costs(*span)[:, 0])
        size = (matrix.width + 1) * outputs
        weights = padded(size)
        dated = np.zeros(size * self.average, np.float32)  # each change times the step it came at
        typical = row_squares(matrix)[1]
        lead, bias_gain = self.margin * self.rate * typical, _BIAS_SHARE * typical
        data = matrix.offsets, matrix.columns, matrix.values, labels, costs
        state = weights, dated, padded(outputs), outputs
        random, steps = np.random.default_rng(problem.seed), 0
        for epoch in range(self.epochs):
            report(f"Fitting the perceptron, epoch {epoch + 1} of {self.epochs}")
            rate = self.rate * self.decay ** (epoch // self.decay_every)
            mistakes = 0
            for rows in pieces(random.permutation(len(matrix)), matrix, outputs):
                mistakes += _run(*data, rows, *state, steps, rate, float(self.l2), lead, bias_gain)
                steps += len(rows)
            if not mistakes:
                break
        if self.average:
            dated /= np.float32(max(steps, 1))
            weights[:size] -= dated
        return weights[:size].reshape(-1, outputs)


@kernel
def _run(
    offsets: Offsets,
    columns: Ids,
    values: Floats,
    labels: Ids,
    costs: Floats,
    order: Offsets,
    weights: Floats,
    dated: Floats,
    scores: Floats,
    outputs: int,
    steps: int,
    rate: float,
    l2: float,
    lead: float,
    bias_gain: float,
) -> Scalar:
    """Returns the number of mistakes. One output stands for two labels with opposite weights."""
    bias_at, first, mistakes = len(weights) - WIDE - outputs, np.int64(0), 0
    for place in range(len(order)):
        prefetch_ahead(offsets, columns, values, order, place)
        row = order[place]
        start, end = offsets[row], offsets[row + 1]
        label: Scalar = np.int64(labels[row])
        if outputs == 1:
            score = total(gather(weights, first, outputs, columns, values, start, end, zeros(1)))
            rival, ahead = 1 - label, (score + weights[bias_at]) * (4 * label - 2)
        else:
            for lane in range(0, outputs, WIDE):
                store(scores, lane, load(weights, bias_at + lane, zeros(WIDE)))
            add_product(
                weights, first, outputs, outputs, columns, values, start, end, scores, first
            )
            own, scores[label] = scores[label], -np.inf
            rival, highest = 0, scores[0]
            for other in range(1, outputs):
                if scores[other] > highest:
                    rival, highest = other, scores[other]
            ahead = own - highest
        if ahead > lead or costs[row] == 0:
            continue
        mistakes += 1
        shrink, when = np.float32(min(rate * costs[row] * l2, 1)), np.float32(steps + place)
        for output, sign in (label, 1), (rival, -1):
            if outputs == 1 and output == 0:
                continue
            lane, step = min(output, outputs - 1), np.float32(sign * rate * costs[row])
            for entry in range(np.uint64(start), np.uint64(end)):
                at = np.uint64(columns[entry] * outputs + lane)
                change = step * values[entry] - shrink * weights[at]
                weights[at] += change
                if len(dated):
                    dated[at] += when * change
            weights[bias_at + lane] += step * bias_gain
            if len(dated):
                dated[bias_at + lane] += when * step * bias_gain
    return mistakes
