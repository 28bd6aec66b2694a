"""How each learner visits one chunk. All keep their weights in one flat table.

A row's dual values outlive the visit, so the rounds solve the same problem as a fit in memory.
When `ways` workers fit side by side, each counts its rows `ways` times and their tables are
averaged: CoCoA+ (Ma and others, ICML 2015).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from sortal.features.matrix import padded
from sortal.learners import logistic, svm
from sortal.learners.base import Head, Learner, LinearHead, Problem
from sortal.learners.logistic_kernels import Dual, sigmoid_pass, softmax_pass
from sortal.learners.naive_bayes import Complement, CountsHead, Multinomial
from sortal.learners.passes import label_blocks, row_squares
from sortal.runtime.arrays import Doubles, Floats, Offsets
from sortal.runtime.lanes import WIDE
from sortal.runtime.threads import parallel_map
from sortal.training.shards.chunks import Shape

GAP, GAINED, WEIGHT, BIAS = range(4)
"""A visit's totals. From `BIAS` on, they are each output's mean bias times the weight."""


class Method(Protocol):
    @property
    def size(self) -> int:
        """Of the table."""

    @property
    def most_rounds(self) -> int: ...

    @property
    def duals_a_row(self) -> int: ...

    def prepare(self, table: Floats, first: Problem | None) -> None:
        """Before each round. Before the first, it is given a chunk."""

    def visit(
        self, problem: Problem, order: Offsets, table: Floats, duals: Floats, ways: int
    ) -> Doubles: ...

    def settled(self, totals: Doubles, gained: float) -> bool:
        """From a round's totals, and what all rounds have added to the dual objective."""

    def head(self, table: Floats, totals: Doubles) -> Head: ...


@dataclass(eq=False)
class _Svm:
    learner: svm.Svm
    shape: Shape
    most_rounds = svm.MOST_PASSES

    def __post_init__(self) -> None:
        self.blocks = label_blocks(self.shape.outputs)
        self.lanes = [svm.lanes_for(stop - start) for start, stop in self.blocks]
        self.ends = np.cumsum([(self.shape.width + 1) * lanes + WIDE for lanes in self.lanes])
        self.size, self.duals_a_row = int(self.ends[-1]), sum(self.lanes)

    def prepare(self, table: Floats, first: Problem | None) -> None:
        pass

    def visit(
        self, problem: Problem, order: Offsets, table: Floats, duals: Floats, ways: int
    ) -> Doubles:
        tables, weight = np.split(table, self.ends[:-1]), problem.row_weights().sum()

        def visit_block(number: int) -> tuple[float, float, Doubles]:
            start, stop = self.blocks[number]
            costs = problem.costs(start, stop) * np.float32(self.learner.c * ways)
            descent = svm.Descent(problem.matrix, problem.positives(start, stop), costs)
            descent.share(tables[number])
            alphas = duals[:, start : start + self.lanes[number]]
            np.multiply(alphas, ways, out=descent.alphas)
            gap, gained = descent.measured_pass(order)
            np.divide(descent.alphas, ways, out=alphas)
            return gap / ways, gained / ways, descent.mean_bias[: stop - start] * weight

        gaps, gains, biases = zip(*parallel_map(visit_block, range(len(self.blocks))), strict=True)
        return np.concatenate([[sum(gaps), sum(gains), weight], *biases])

    def settled(self, totals: Doubles, gained: float) -> bool:
        return bool(totals[GAP] <= self.learner.tolerance * gained)

    def head(self, table: Floats, totals: Doubles) -> Head:
        weights = np.empty((self.shape.width, self.shape.outputs), np.float32)
        for own, (start, stop) in zip(np.split(table, self.ends[:-1]), self.blocks, strict=True):
            weights[:, start:stop] = own[:-WIDE].reshape(len(weights) + 1, -1)[:-1, : stop - start]
        return LinearHead.of(weights, totals[BIAS:] / max(totals[WEIGHT], 1e-30))


@dataclass(eq=False)
class _Logistic:
    """Several labels a row are a table for each. Otherwise there is one, as `Logistic` has it."""

    learner: logistic.Logistic
    shape: Shape
    support: Doubles
    weight: float

    def __post_init__(self) -> None:
        outputs, self.most_rounds = self.shape.outputs, self.learner.passes
        self.tables, self.outputs = (
            (outputs, 1) if (not self.shape.task.exclusive) else (1, outputs)
        )
        self.size = self.tables * ((self.shape.width + 1) * self.outputs + WIDE)
        self.duals_a_row = outputs
        self.bias_gain, self.centre = np.float32(0), np.zeros(0, np.float32)

    def prepare(self, table: Floats, first: Problem | None) -> None:
        bias = self._weights(table)[:, -1]
        if first is not None:
            typical = row_squares(first.matrix)[1]
            pull = self.learner.c * self.weight
            self.bias_gain = np.float32(logistic.BIAS_SHARE * typical + logistic.BIAS_SLACK / pull)
            support = self.support[:, None]
            if not self.shape.task.exclusive:
                support = np.stack([self.weight - self.support, self.support])
            priors = logistic.log_priors(support).T
            bias[:] = np.diff(priors) if self.outputs == 1 else priors
            self.centre = bias.copy()
        self.centre, bias[:] = bias.copy(), 2 * bias - self.centre

    def visit(
        self, problem: Problem, order: Offsets, table: Floats, duals: Floats, ways: int
    ) -> Doubles:
        matrix, tables = problem.matrix, table.reshape(self.tables, -1)
        squares = row_squares(matrix)[0] + self.bias_gain
        run = sigmoid_pass if self.outputs == 1 else softmax_pass

        def visit_table(number: int) -> float:
            labels = problem.targets.values
            if self.outputs == 1:
                labels = problem.positives(number, number + 1).astype(np.float32)
            costs = problem.costs(number, number + 1)[:, 0] * np.float32(self.learner.c * ways)
            own = costs[:, None].copy() if self.outputs == 1 else costs
            data = matrix.offsets, matrix.columns, matrix.values, labels, own, squares
            kept = duals[:, number : number + self.outputs]
            errors = padded(kept.size)
            errors[:-WIDE] = kept.ravel()
            state = tables[number], errors, padded(4 * (self.outputs + WIDE))
            dual = Dual(*data, self.bias_gain, *state, self.outputs)
            gap = float(np.sum(run(dual, order[costs[order] > 0])))
            kept[:] = errors[:-WIDE].reshape(kept.shape)
            return gap / ways

        gap = sum(parallel_map(visit_table, range(self.tables))) / self.tables
        return np.array([gap, 0, problem.row_weights().sum()])

    def settled(self, totals: Doubles, gained: float) -> bool:
        return bool(totals[GAP] <= self.learner.tolerance * min(self.learner.c, 1) * totals[WEIGHT])

    def head(self, table: Floats, totals: Doubles) -> Head:
        whole = np.hstack(list(self._weights(table)))
        return LinearHead.of(whole[:-1], whole[-1])

    def _weights(self, table: Floats) -> Floats:
        """A view: tables by features, with the bias last, by outputs."""
        return table.reshape(self.tables, -1)[:, :-WIDE].reshape(self.tables, -1, self.outputs)


@dataclass(eq=False)
class _NaiveBayes:
    """The table is counts, then rows. A row's dual value is how much of it is counted already."""

    learner: Multinomial
    shape: Shape
    most_rounds = duals_a_row = 1

    def __post_init__(self) -> None:
        self.columns = self.shape.labels + (not self.shape.task.exclusive)
        self.size = (self.shape.width + 1) * self.columns

    def prepare(self, table: Floats, first: Problem | None) -> None:
        pass

    def visit(
        self, problem: Problem, order: Offsets, table: Floats, duals: Floats, ways: int
    ) -> Doubles:
        weights, counts = problem.row_weights(), table.reshape(-1, self.columns)
        own = self.learner.fit(replace(problem, weights=(weights - duals[:, 0]) * np.float32(ways)))
        counts[:-1] += own.counts
        counts[-1] += own.rows
        duals[:, 0] = weights
        return np.zeros(BIAS)

    def settled(self, totals: Doubles, gained: float) -> bool:
        return True

    def head(self, table: Floats, totals: Doubles) -> Head:
        counts, learner = table.reshape(-1, self.columns), self.learner
        kind = isinstance(learner, Complement), (not self.shape.task.exclusive)
        return CountsHead(counts[:-1], counts[-1], learner.alpha, *kind)


LEARNERS = (svm.Svm, logistic.Logistic, Multinomial, Complement)


def method_for(learner: Learner, shape: Shape, support: Doubles, rows: int) -> Method:
    """`learner` is one of `LEARNERS`. `support` is each label's rows, by weight."""
    if isinstance(learner, svm.Svm):
        return _Svm(learner, shape)
    if isinstance(learner, logistic.Logistic):
        support = support if shape.label_weights is None else support * shape.label_weights
        return _Logistic(
            learner, shape, support, rows if (not shape.task.exclusive) else support.sum()
        )
    assert isinstance(learner, Multinomial)
    return _NaiveBayes(learner, shape)
