"""Forward and backward through a multi-layer perceptron, a row at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sortal.learners.passes import prefetch_ahead
from sortal.runtime.arrays import Bools, Doubles, Floats, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import (
    WIDE,
    above,
    exp,
    load,
    maximum,
    prefetch,
    spread,
    store,
    total,
    zeros,
)


class Net(NamedTuple):
    """Layer n maps `sizes[n]` inputs and a bias to `sizes[n + 1]` units, in whole vectors."""

    weights: Floats
    sizes: Offsets
    starts: Offsets  # of each layer in `weights`
    units: Offsets  # where each layer's units start in a row of a `Trace`
    outputs: int
    elu: bool


class Data(NamedTuple):
    offsets: Offsets
    columns: Ids
    values: Floats
    positives: Bools  # rows by outputs
    costs: Floats  # rows by outputs, or by 1
    softmax: bool


class Trace(NamedTuple):
    """For each row of a batch: its units' values, the loss's slopes by their inputs, its loss."""

    values: Floats
    slopes: Floats
    losses: Doubles


@kernel
def score_rows(
    net: Net, offsets: Offsets, columns: Ids, values: Floats, trace: Trace, scores: Floats
) -> None:
    first = np.int64(0)  # a literal would compile `forward` a second time
    for row in range(len(scores)):
        forward(net, columns, values, offsets[row], offsets[row + 1], trace, first, 0.0, first)
        for output in range(net.outputs):
            scores[row, output] = trace.values[0, net.units[-2] + output]


@subroutine
def forward(
    net: Net,
    columns: Ids,
    values: Floats,
    start: int,
    end: int,
    trace: Trace,
    place: Scalar,
    dropout: float,
    noise: Scalar,
) -> None:
    zero, weights = zeros(WIDE), net.weights
    own, slopes, size = trace.values[place], trace.slopes[place], net.sizes[1]
    for lane in range(0, size, WIDE):
        store(own, lane, load(weights, net.sizes[0] * size + lane, zero))
    for entry in range(start, end):
        at, value = columns[entry] * size, spread(values[entry], zero)
        soon = columns[min(entry + 2, end - 1)] * size
        for lane in range(0, size, WIDE):
            prefetch(weights, soon + lane)
            store(own, lane, load(own, lane, zero) + value * load(weights, at + lane, zero))
    for layer in range(1, len(net.sizes) - 1):
        inputs, size, first = net.sizes[layer], net.sizes[layer + 1], net.units[layer - 1]
        _activate(own, slopes, first, first + inputs, net.elu, dropout, noise)
        for lane in range(0, size, WIDE):
            at = net.starts[layer] + lane
            sums = weighted_sum(weights, at, size, own, first, np.int64(1), inputs)
            store(own, net.units[layer] + lane, sums + load(weights, at + inputs * size, zero))


@subroutine
def weighted_sum(
    table: Floats,
    at: Scalar,
    stride: Scalar,
    factors: Floats,
    first: Scalar,
    step: Scalar,
    count: Scalar,
) -> Scalar:
    """Of `count` vectors, `stride` apart in `table`, by numbers that are `step` apart."""
    even = odd = zeros(WIDE)  # two sums, so that each need not wait for the other
    for number in range(count):
        factor = spread(factors[np.uint64(first + number * step)], even)
        even, odd = odd, even + factor * load(table, at + number * stride, even)
    return even + odd


@subroutine
def _activate(
    own: Floats,
    slopes: Floats,
    first: Scalar,
    last: Scalar,
    elu: Scalar,
    dropout: Scalar,
    noise: Scalar,
) -> None:
    zero = zeros(WIDE)
    one = spread(1, zero)
    if dropout:
        cut, gain = np.uint32(dropout * 2**32), np.float32(1 / (1 - dropout))
        for unit in range(np.uint64(first), np.uint64(last)):
            slopes[unit] = gain if _scramble(np.uint64(noise) + unit) >= cut else np.float32(0)
    for at in range(first, last, WIDE):
        given = load(own, at, zero)
        value, slope = maximum(given, zero), above(given, zero)
        if elu:
            slope = exp(given - value)
            value = value + (slope - one)
        kept = load(slopes, at, zero) if dropout else one
        store(own, at, value * kept)
        store(slopes, at, slope * kept)


@subroutine
def _scramble(counter: Scalar) -> Scalar:
    """32 random bits, by the finaliser of SplitMix64."""
    bits = counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.uint32(bits >> np.uint64(32))


@subroutine
def _judge(data: Data, row: Scalar, logits: Floats, slopes: Floats, outputs: Scalar) -> Scalar:
    """Returns the row's loss, and writes its slope by each logit."""
    loss, level = 0.0, logits[0]
    if data.softmax:
        for output in range(outputs):
            level = max(level, logits[output])
        sums = np.float32(0)
        for output in range(outputs):
            slopes[output] = np.exp(max(logits[output] - level, np.float32(-40)))
            sums += slopes[output]
        cost = data.costs[row, 0]
        for output in range(outputs):
            slopes[output] = cost * (slopes[output] / sums - data.positives[row, output])
            loss += data.positives[row, output] * (level - logits[output])
        return cost * (loss + np.log(sums))
    for output in range(outputs):
        cost = data.costs[row, min(output, data.costs.shape[1] - 1)]
        logit, truth = logits[output], data.positives[row, output]
        small = np.exp(-min(abs(logit), np.float32(40)))
        slopes[output] = cost * ((1 if logit > 0 else small) / (1 + small) - truth)
        loss += cost * (max(logit, 0) - logit * truth + np.log1p(small))
    return loss


@kernel
def trace_rows(
    net: Net,
    data: Data,
    batch: Offsets,
    first: int,
    last: int,
    trace: Trace,
    dropout: float,
    noise: int,
) -> None:
    """Forward and backward for these places of a batch."""
    zero, layers = zeros(WIDE), len(net.sizes) - 1
    for place in range(first, last):
        prefetch_ahead(data.offsets, data.columns, data.values, batch, place)
        row, slopes = batch[place], trace.slopes[place]
        start, end = data.offsets[row], data.offsets[row + 1]
        own_noise = noise + place * len(slopes)
        forward(net, data.columns, data.values, start, end, trace, place, dropout, own_noise)
        top = net.units[-2]
        trace.losses[place] += _judge(
            data, row, trace.values[place][top:], slopes[top:], net.outputs
        )
        for layer in range(layers - 1, 0, -1):
            size, upper, lower = net.sizes[layer + 1], net.units[layer], net.units[layer - 1]
            for unit in range(net.sizes[layer]):
                at = net.starts[layer] + unit * size
                sums = load(net.weights, at, zero) * load(slopes, upper, zero)
                for lane in range(WIDE, size, WIDE):
                    weights = load(net.weights, at + lane, zero)
                    sums = sums + weights * load(slopes, upper + lane, zero)
                slopes[np.uint64(lower + unit)] *= total(sums)
