"""Steps of Adam on a multi-layer perceptron, with weight decay added to the gradient.

A step has two phases. The first works row by row and the second weight by weight, so threads can
share either one without changing a single sum.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sortal.features.matrix import gather
from sortal.learners.mlp.network_kernels import Data, Net, Trace, trace_rows, weighted_sum
from sortal.runtime.arrays import Floats, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import WIDE, Lanes, load, prefetch, spread, square_root, store, zeros

ROWS, WEIGHTS = 1, 2  # the phases, as bits
BETA_1, BETA_2, _EPSILON = 0.9, 0.999, 1e-8
# Adding and subtracting this rounds what is smaller to 0. Unused weights decay towards denormal
# numbers, on which some processors are a hundred times slower.
_FLUSH = 1e-10


class Adam(NamedTuple):
    means: Floats  # of each weight's gradient
    squares: Floats
    rate: float
    weight_decay: float
    dropout: float
    batch: int
    lazy: bool
    noise: int


class Transpose(NamedTuple):
    """A batch's entries by column. Slot 0 stands for every column that the batch lacks."""

    slots: Ids  # of each column
    touched: Ids  # the column in each slot; slot 0 holds the number of the last slot
    ends: Offsets  # of each slot's entries
    places: Ids
    values: Floats


@kernel
def run_steps(
    net: Net,
    data: Data,
    adam: Adam,
    trace: Trace,
    transpose: Transpose,
    order: Offsets,
    step: int,
    phases: int,
    part: int,
    parts: int,
) -> None:
    """Runs one of `parts` shares of the given phases, for each batch of `order`."""
    for start in range(0, len(order), adam.batch):
        batch = order[start : start + adam.batch]
        step += 1
        if phases & ROWS:
            first, last = len(batch) * part // parts, len(batch) * (part + 1) // parts
            noise = adam.noise + step * trace.values.size
            trace_rows(net, data, batch, first, last, trace, adam.dropout, noise)
            if part == 0:
                _transpose(data, batch, transpose)
        if phases & WEIGHTS:
            zero, settled = zeros(WIDE), np.sqrt(1 - BETA_2**step)
            rule = (
                spread(1 / len(batch), zero),
                spread(adam.weight_decay, zero),
                spread(adam.rate * settled / (1 - BETA_1**step), zero),
                spread(_EPSILON * settled, zero),
            )
            _move_first_layer(net, adam, trace, transpose, rule, part, parts)
            _move_the_rest(net, adam, trace, len(batch), rule, part, parts)


@subroutine
def _transpose(data: Data, batch: Offsets, transpose: Transpose) -> None:
    slots, touched, ends, places, values = transpose
    for slot in range(1, touched[0] + 1):
        slots[touched[slot]] = 0
    count = 0
    for row in batch:
        for entry in range(np.uint64(data.offsets[row]), np.uint64(data.offsets[row + 1])):
            column = np.uint32(data.columns[entry])
            if not slots[column]:
                count += 1
                slots[column], touched[count], ends[count] = count, column, 0
            ends[np.uint32(slots[column])] += 1
    touched[0], filled = count, 0
    for slot in range(1, count + 1):
        ends[slot], filled = filled, filled + ends[slot]
    for place, row in enumerate(batch):
        for entry in range(np.uint64(data.offsets[row]), np.uint64(data.offsets[row + 1])):
            own = np.uint32(slots[np.uint32(data.columns[entry])])
            at = np.uint64(ends[own])
            places[at], values[at] = place, data.values[entry]
            ends[own] += 1


@subroutine
def _move_first_layer(
    net: Net,
    adam: Adam,
    trace: Trace,
    transpose: Transpose,
    rule: Lanes,
    part: Scalar,
    parts: Scalar,
) -> None:
    slots, touched, ends, places, values = transpose
    weights, means, squares = net.weights, adam.means, adam.squares
    zero, size, stride = zeros(WIDE), net.sizes[1], trace.slopes.shape[1]
    for slot in range(1 + part, touched[0] + 1, parts):
        at, soon = touched[slot] * size, touched[min(slot + parts, touched[0])] * size
        start, end = ends[slot - 1], ends[slot]
        for lane in range(0, size, WIDE):
            prefetch(weights, soon + lane)
            prefetch(means, soon + lane)
            prefetch(squares, soon + lane)
            sums = gather(trace.slopes, lane, stride, places, values, start, end, zero)
            _move(weights, means, squares, at + lane, sums, rule)
    if not adam.lazy:
        for column in range(len(slots) * part // parts, len(slots) * (part + 1) // parts):
            if not slots[column]:
                for at in range(column * size, (column + 1) * size, WIDE):
                    _move(weights, means, squares, at, zero, rule)


@subroutine
def _move_the_rest(
    net: Net, adam: Adam, trace: Trace, rows: Scalar, rule: Lanes, part: Scalar, parts: Scalar
) -> None:
    """The later layers, and every layer's bias."""
    stride, values = trace.slopes.shape[1], trace.values[0]  # later rows follow the first
    for layer in range(len(net.sizes) - 1):
        inputs, size = net.sizes[layer], net.sizes[layer + 1]
        for unit in range((0 if layer else inputs) + part, inputs + 1, parts):
            # The last place of a row of values is always 1.
            source = net.units[layer - 1] + unit if unit < inputs else stride - 1
            for lane in range(0, size, WIDE):
                at = net.units[layer] + lane
                sums = weighted_sum(trace.slopes, at, stride, values, source, stride, rows)
                at = net.starts[layer] + unit * size + lane
                _move(net.weights, adam.means, adam.squares, at, sums, rule)


@subroutine
def _move(
    weights: Floats, means: Floats, squares: Floats, at: Scalar, sums: Lanes, rule: Lanes
) -> None:
    share, decay, rate, epsilon = rule
    weight, flush = load(weights, at, sums), spread(_FLUSH, sums)
    slope = sums * share + (decay * weight + flush) - flush
    mean = spread(BETA_1, sums) * load(means, at, sums) + flush
    mean = spread(1 - BETA_1, sums) * slope + mean - flush
    square = spread(BETA_2, sums) * load(squares, at, sums) + spread(1e-30, sums)
    square = spread(1 - BETA_2, sums) * slope * slope + square
    store(means, at, mean)
    store(squares, at, square)
    store(weights, at, weight - rate * mean / (square_root(square) + epsilon))
