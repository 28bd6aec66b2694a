"""A linear SVM with squared hinge loss, each label against the rest.

The method is dual coordinate descent (Hsieh and others, ICML 2008). One pass over a row serves up
to 16 labels, one to a vector lane; blocks of labels are independent and run side by side.

The bias is a feature that is always 1. Every row would jolt it, which slows the descent, so among
many rows it moves by only a share of each step. That ties it to an anchor, which follows it from
pass to pass (a proximal step), so the optimum is the same.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from sortal.errors import SortalError
from sortal.features.matrix import gather, padded
from sortal.learners.base import LinearHead, Problem
from sortal.learners.naive_bayes import log_ratios
from sortal.learners.passes import LabelBlock, label_blocks, pieces, prefetch_ahead
from sortal.learners.solver import Batch, Solver, StreamingLearner, solve
from sortal.runtime.arrays import Bools, Doubles, Floats, Ids, Offsets
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import (
    NARROW,
    WIDE,
    Lanes,
    differ,
    load,
    maximum,
    prefetch,
    spread,
    store,
    width_of,
    zeros,
)
from sortal.tables.dataset import LabelTotals

# What is kept for each row, a vector each.
_ALPHA, _SIGN, _SLACK, _CURVATURE, _FIELDS = range(5)
_MOST_PASSES = 300
_MEDIUM = 8
_ROWS_FOR_FREE_BIAS, _LEAST_BIAS_SHARE = 200, 0.06
_USUAL_RATE = 1 / 3  # at which the gap shrinks in a pass

Gains = Callable[[int, int], Floats]  # from a range of outputs to features by those outputs
_Csr = tuple[Offsets, Ids, Floats]  # numba dispatches on a plain tuple faster than on a named one


@dataclass(frozen=True)
class Svm(StreamingLearner):
    name: ClassVar[str] = "svm"
    needs_counts: ClassVar[bool] = False

    c: float = 0.5
    tolerance: float = 0.02  # on the duality gap during a pass, as a share of the objective

    def __post_init__(self) -> None:
        if not (self.c > 0 and self.tolerance > 0):
            raise SortalError("The SVM's c and tolerance must be above 0.")

    def fit(self, problem: Problem) -> LinearHead:
        return solve(problem, self.solvers(problem))

    def fit_scaled(
        self, problem: Problem, gains: Gains, warm: WarmStart | None = None
    ) -> LinearHead:
        """Fits features times the roots of `gains`. The head includes those factors."""
        blocks = label_blocks(problem.outputs)
        return solve(problem, [SvmSolver(self, problem, block, gains, warm) for block in blocks])

    def solvers(self, problem: Problem, totals: LabelTotals | None = None) -> list[SvmSolver]:
        return [SvmSolver(self, problem, block) for block in label_blocks(problem.outputs)]


def lanes_for(outputs: int) -> int:
    """Returns the narrowest vector that holds a block, since the passes wait on memory."""
    return next(lanes for lanes in (1, NARROW, _MEDIUM, WIDE) if lanes >= outputs)


class WarmStart(NamedTuple):
    """A warm start is an earlier fit, on whose weights the penalty is centred."""

    weights: Floats  # features, then the bias, by outputs
    fitted: Bools  # rows by outputs: those that it has learnt already, which only resist a change


class SvmSolver(Solver):
    """This solver's totals are the gap, the dual's rise, the rows' weight and the bias."""

    def __init__(
        self,
        settings: Svm,
        problem: Problem,
        block: LabelBlock,
        gains: Gains | None = None,
        warm: WarmStart | None = None,
    ) -> None:
        super().__init__(problem.matrix.width, block, lanes_for(block[1] - block[0]), _MOST_PASSES)
        self._settings, self._gains, self._warm, self._dual = settings, gains, warm, 0.0
        share = _ROWS_FOR_FREE_BIAS / max(len(problem.matrix), _ROWS_FOR_FREE_BIAS)
        self._share = 1.0 if warm else max(share, _LEAST_BIAS_SHARE)
        self._anchor = self._drift = np.zeros(block[1] - block[0])
        self._gap = 0.0

    def load(self, problem: Problem, table: Floats) -> Batch:
        matrix, lanes, used = problem.matrix, self.lanes, self.block[1] - self.block[0]
        csr, weights = (matrix.offsets, matrix.columns, matrix.values), self.weights(table)
        gains, state = np.empty(0, np.float32), padded(len(matrix) * _FIELDS * lanes)
        if self._gains:
            gains = padded(matrix.width * lanes)
            self.weights(gains)[:, :used] = self._gains(*self.block)
        positives = np.ascontiguousarray(problem.positives(*self.block))
        costs = problem.costs(*self.block) * np.float32(self._settings.c)
        _start(csr, positives, costs, gains, self._share, lanes, state)
        fields, weight = state[:-WIDE].reshape(-1, _FIELDS, lanes), problem.row_weights().sum()
        if self._warm:
            weights[:, :used], fitted = (part[:, slice(*self.block)] for part in self._warm)
            scores, own = matrix @ weights[:-1] + weights[-1], fields[:, :, :used]
            shortfall = np.maximum(1 - own[:, _SIGN] * scores[:, :used], 0)
            own[:, _ALPHA] = fitted * shortfall / own[:, _SLACK]

        def run(order: Offsets) -> Doubles:
            gap, gained, mean_bias = 0.0, 0.0, np.zeros(lanes)
            for rows in pieces(order, matrix):
                sums = np.zeros((3, lanes), np.float32)
                _run(csr, rows, (state, table, gains, sums.ravel()), self._share, lanes)
                gap, gained = gap + float(sums[0].sum()), gained + float(sums[1].sum())
                mean_bias += (weights[-1] * len(rows) + sums[2]) / max(len(order), 1)
            return np.concatenate([(gap, gained, weight), mean_bias[:used] * weight])

        return Batch(run, fields[:, _ALPHA], len(matrix))

    def start_pass(self, table: Floats) -> None:
        if self._share < 1:
            self.weights(table)[-1, : len(self._drift)] += (1 - self._share) * self._drift

    def end_pass(self, totals: Doubles) -> float:
        gap, earlier = totals[0], self._gap
        self._dual, self._gap = self._dual + totals[1], gap
        if self._share < 1:
            self._drift = _mean_bias(totals) - self._anchor
            self._anchor = self._anchor + self._drift
            # The gap was summed before each row's step, so the faster it falls, the less is left.
            gap *= min(gap / earlier / _USUAL_RATE, 1) if earlier > 0 else 1
            gap += np.square(self._drift * (1 / self._share - 1)).sum() / 2
        return float(gap - self._settings.tolerance * self._dual) if self._dual else 0.0

    def write(self, table: Floats, totals: Doubles, out: Floats) -> None:
        """Writes the pass's mean bias, since the last value is mostly noise from the last rows."""
        super().write(table, totals, out)
        out[-1, slice(*self.block)] = _mean_bias(totals)


def _mean_bias(totals: Doubles) -> Doubles:
    mean: Doubles = totals[3:] / max(totals[2], 1e-30)
    return mean


@kernel
def _start(
    csr: _Csr,
    positives: Bools,
    costs: Floats,
    gains: Floats,
    bias_share: float,
    lanes: int,
    state: Floats,
) -> None:
    offsets, columns, values = csr
    for row in range(len(positives)):
        base = row * _FIELDS * lanes
        start, end = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        squares = np.float32(bias_share)
        scaled = spread(squares, zeros(WIDE))
        for at in range(start, end):
            square = values[at] * values[at]
            squares += square
            if len(gains):
                scaled = scaled + spread(square, scaled) * load(gains, columns[at] * lanes, scaled)
        # With fewer lanes this runs into the next row's fields, which are all written later.
        store(state, base + _CURVATURE * lanes, scaled if len(gains) else spread(squares, scaled))
        for lane in range(lanes):
            used = lane < positives.shape[1]
            cost = costs[row, min(lane, costs.shape[1] - 1)] if used else 0
            sign = (1 if positives[row, lane] else -1) if cost > 0 else 0
            state[base + _ALPHA * lanes + lane] = 0
            state[base + _SIGN * lanes + lane] = sign
            state[base + _SLACK * lanes + lane] = 0.5 / cost if cost > 0 else 1


@subroutine
def _descend(
    csr: _Csr, order: Offsets, tables: tuple[Floats, ...], bias_share: float, zero: Lanes
) -> None:
    (offsets, columns, values), (state, weights, gains, totals) = csr, tables
    lanes = width_of(zero)
    half, share = spread(0.5, zero), spread(bias_share, zero)
    bias_at = len(weights) - WIDE - lanes
    bias = load(weights, bias_at, zero)
    gap = progress = lag = zero  # `lag` sums the bias at each row less the bias at the end
    for place in range(len(order)):
        soon = prefetch_ahead(offsets, columns, values, order, place)
        for at in range(0, _FIELDS * lanes, WIDE):
            prefetch(state, soon * _FIELDS * lanes + at)
        row = order[place]
        start, end, base = offsets[row], offsets[row + 1], row * _FIELDS * lanes
        alpha = load(state, base + _ALPHA * lanes, zero)
        sign = load(state, base + _SIGN * lanes, zero)  # 0 in a lane that takes no part
        slack = load(state, base + _SLACK * lanes, zero)
        curvature = load(state, base + _CURVATURE * lanes, zero) + slack

        score = bias + gather(weights, np.int64(0), lanes, columns, values, start, end, zero)
        shortfall = sign * (sign - score)
        slope = shortfall - slack * alpha
        updated = maximum(alpha + slope / curvature, zero)
        step = updated - alpha
        loss = maximum(shortfall, zero)
        gap = gap + half * (loss * loss / slack + slack * alpha * alpha) - alpha * shortfall
        progress = progress + step * (slope - half * curvature * step)
        if not differ(updated, alpha):
            continue
        store(state, base + _ALPHA * lanes, updated)
        step = step * sign
        bias = bias + share * step
        lag = lag - share * step * spread(place, zero)
        following = order[min(place + 1, len(order) - 1)]
        shift, last = np.uint64(offsets[following] - start), np.uint64(offsets[-1] - 1)
        for entry in range(np.uint64(start), np.uint64(end)):
            if lanes == WIDE:  # such a table seldom fits the cache
                prefetch(weights, columns[min(entry + shift, last)] * lanes)
            at = columns[entry] * lanes
            change = step * spread(values[entry], zero)
            if len(gains):
                change = change * load(gains, at, zero)
            store(weights, at, load(weights, at, zero) + change)
    store(weights, bias_at, bias)
    store(totals, 0, gap)
    store(totals, lanes, progress)
    store(totals, 2 * lanes, lag)


@kernel
def _run(csr: _Csr, order: Offsets, tables: tuple[Floats, ...], share: float, lanes: int) -> None:
    if lanes == 1:
        _descend(csr, order, tables, share, zeros(1))
    elif lanes == NARROW:
        _descend(csr, order, tables, share, zeros(NARROW))
    elif lanes == _MEDIUM:
        _descend(csr, order, tables, share, zeros(_MEDIUM))
    else:
        _descend(csr, order, tables, share, zeros(WIDE))


@dataclass(frozen=True)
class NbSvm(Svm):
    """An SVM on features scaled by Naive Bayes log-count ratios (Wang and Manning, ACL 2012)."""

    name: ClassVar[str] = "nbsvm"
    needs_counts: ClassVar[bool] = True
    streams: ClassVar[bool] = False  # the ratios need every row's counts before the first pass

    c: float = 1.0
    alpha: float = 1.0  # added to every count
    beta: float = 0.25  # the SVM's share of each weight; the rest is their mean magnitude

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.alpha > 0 and 0 <= self.beta <= 1):
            raise SortalError("nbsvm needs an alpha above 0 and a beta from 0 to 1.")

    def fit(self, problem: Problem) -> LinearHead:
        ones = np.broadcast_to(np.float32(1), problem.matrix.values.shape)  # they take no memory
        presence = problem.matrix.with_values(ones)
        weights = problem.row_weights()[:, None]
        totals = presence.label_totals(weights)[:, 0]

        def ratios(start: int, stop: int) -> Floats:
            counts = presence.label_totals(problem.positives(start, stop) * weights)
            return log_ratios(counts, totals, self.alpha)

        def gains(start: int, stop: int) -> Floats:
            own = ratios(start, stop)
            return np.square(own, out=own)

        head = self.fit_scaled(problem, gains)
        if self.beta == 1 or not problem.matrix.width:
            return head
        ratio = ratios(0, problem.outputs)
        own = np.divide(head.weights, ratio, out=np.zeros_like(ratio), where=ratio != 0)
        mixed = (1 - self.beta) * np.abs(own).mean(axis=0) * ratio + self.beta * head.weights
        return LinearHead.of(mixed, self.beta * head.bias)
