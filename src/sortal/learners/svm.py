"""A linear SVM with squared hinge loss, each label against the rest.

The method is dual coordinate descent (Hsieh and others, ICML 2008). One pass over a row serves up
to 16 labels, one to a vector lane; blocks of labels are independent and run side by side.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError
from sortal.features.matrix import Matrix, gather, padded
from sortal.learners.base import LinearHead, Problem
from sortal.learners.passes import LabelBlock, label_blocks, pieces, prefetch_ahead
from sortal.runtime.arrays import Bools, Floats, Ids, Offsets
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
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map

# What is kept for each row, a vector each.
_ALPHA, _SIGN, _SLACK, _CURVATURE, _FIELDS = range(5)
MOST_PASSES = 300
_MEDIUM = 8


@dataclass(frozen=True)
class Svm:
    name: ClassVar[str] = "svm"
    needs_counts: ClassVar[bool] = False

    c: float = 0.5
    tolerance: float = 0.02  # on the duality gap during a pass, as a share of the objective

    def __post_init__(self) -> None:
        if not (self.c > 0 and self.tolerance > 0):
            raise SortalError("The SVM's c and tolerance must be above 0.")

    def fit(self, problem: Problem) -> LinearHead:
        return solve(problem, self.c, self.tolerance)


def solve(
    problem: Problem,
    c: float,
    tolerance: float,
    gains: Callable[[int, int], Floats] | None = None,
) -> LinearHead:
    """`gains` gives, for a range of outputs, a squared factor for each feature and output.

    The fit is then on features times those factors, and the head includes them.
    """
    weights = np.empty((problem.matrix.width + 1, problem.outputs), np.float32)

    def solve_block(block: LabelBlock) -> None:
        costs = problem.costs(*block) * np.float32(c)
        own = gains(*block) if gains else None
        descent = Descent(problem.matrix, problem.positives(*block), costs, own)
        del own  # the descent has its own copy
        descent.finish(tolerance, problem.seed, weights, block)

    parallel_map(solve_block, label_blocks(problem.outputs))
    return LinearHead.of(weights[:-1], weights[-1])


def lanes_for(outputs: int) -> int:
    """The narrowest vector that holds a block, since the passes wait on memory."""
    return next(lanes for lanes in (1, NARROW, _MEDIUM, WIDE) if lanes >= outputs)


class Descent:
    """The state of a fit for one block of labels. Passes resume from any `weights`."""

    def __init__(
        self, matrix: Matrix, positives: Bools, costs: Floats, gains: Floats | None = None
    ) -> None:
        self._matrix, self._arrays = matrix, (matrix.offsets, matrix.columns, matrix.values)
        self._lanes = lanes = lanes_for(positives.shape[1])
        self._gains = np.empty(0, np.float32)
        if gains is not None:
            self._gains = padded(matrix.width * lanes)
            self._gains[:-WIDE].reshape(-1, lanes)[:, : positives.shape[1]] = gains
        self._table = padded((matrix.width + 1) * lanes)
        self.weights = self._table[:-WIDE].reshape(-1, lanes)  # the last row is the bias
        self._state = padded(len(matrix) * _FIELDS * lanes)
        # Every row moves the bias, so its last value is mostly noise from the last few rows.
        self.mean_bias = np.zeros(lanes)
        self._dual = 0.0
        positives = np.ascontiguousarray(positives)
        _start(*self._arrays, positives, costs, self._gains, lanes, self._state)

    @property
    def alphas(self) -> Floats:
        """A view of the dual values: rows by lanes."""
        return self._state[:-WIDE].reshape(-1, _FIELDS, self._lanes)[:, _ALPHA]

    def share(self, table: Floats) -> None:
        """Works on a table that other chunks of rows work on too."""
        self._table, self.weights = table, table[:-WIDE].reshape(-1, self._lanes)

    def settle(self, scores: Floats, settled: Bools) -> None:
        """Gives these rows the dual values they would have in a fit that ended at `scores`."""
        state = self._state[:-WIDE].reshape(-1, _FIELDS, self._lanes)[:, :, : scores.shape[1]]
        shortfall = np.maximum(1 - state[:, _SIGN] * scores, 0)
        state[:, _ALPHA] = settled * shortfall / state[:, _SLACK]

    def finish(self, tolerance: float, seed: int, out: Floats, block: LabelBlock) -> None:
        """Runs passes until the gap is small, and writes the weights to the block's columns."""
        (start, stop), random = block, np.random.default_rng(seed)
        for number in range(MOST_PASSES):
            report(f"Fitting labels {start + 1} to {stop} of {out.shape[1]}, pass {number + 1}")
            if self.run_pass(random.permutation(len(self._matrix))) < tolerance:
                break
        _copy_columns(self.weights, out, start, stop)
        out[-1, start:stop] = self.mean_bias[: stop - start]

    def run_pass(self, order: Offsets) -> float:
        """Returns the duality gap that the pass met, as a share of the dual objective."""
        gap, gained = self.measured_pass(order)
        self._dual += gained
        return gap / self._dual if self._dual else 0.0

    def measured_pass(self, order: Offsets) -> tuple[float, float]:
        """Returns the duality gap that the pass met, and what it added to the dual objective."""
        gap, gained, self.mean_bias = 0.0, 0.0, np.zeros(self._lanes)
        for rows in pieces(order, self._matrix):
            totals = np.zeros((3, self._lanes), np.float32)
            _run(*self._arrays, rows, self._state, self._table, self._gains, totals)
            gap += float(totals[0].sum())
            gained += float(totals[1].sum())
            self.mean_bias += (self.weights[-1] * len(rows) + totals[2]) / max(len(order), 1)
        return gap, gained


@kernel
def _start(
    offsets: Offsets,
    columns: Ids,
    values: Floats,
    positives: Bools,
    costs: Floats,
    gains: Floats,
    lanes: int,
    state: Floats,
) -> None:
    for row in range(len(positives)):
        base = row * _FIELDS * lanes
        start, end = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        squares = np.float32(1)  # the bias is a feature that is always 1
        scaled = spread(1, zeros(WIDE))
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


@kernel
def _copy_columns(weights: Floats, out: Floats, start: int, stop: int) -> None:
    """Among many labels each row of `out` is a miss in the cache, which NumPy would wait for."""
    for row in range(len(out)):
        prefetch(out, (row + 24) * out.shape[1] + start)
        prefetch(out, (row + 24) * out.shape[1] + stop - 1)
        for lane in range(np.uint64(stop - start)):
            out[row, np.uint64(start) + lane] = weights[row, lane]


@subroutine
def _descend(
    offsets: Offsets,
    columns: Ids,
    values: Floats,
    order: Offsets,
    state: Floats,
    weights: Floats,
    gains: Floats,
    totals: Floats,
    zero: Lanes,
) -> None:
    lanes = width_of(zero)
    half = spread(0.5, zero)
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
        bias = bias + step
        lag = lag - step * spread(place, zero)
        for entry in range(np.uint64(start), np.uint64(end)):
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
def _run(
    offsets: Offsets,
    columns: Ids,
    values: Floats,
    order: Offsets,
    state: Floats,
    weights: Floats,
    gains: Floats,
    totals: Floats,
) -> None:
    if totals.shape[1] == 1:
        _descend(offsets, columns, values, order, state, weights, gains, totals, zeros(1))
    elif totals.shape[1] == NARROW:
        _descend(offsets, columns, values, order, state, weights, gains, totals, zeros(NARROW))
    elif totals.shape[1] == _MEDIUM:
        _descend(offsets, columns, values, order, state, weights, gains, totals, zeros(_MEDIUM))
    else:
        _descend(offsets, columns, values, order, state, weights, gains, totals, zeros(WIDE))
