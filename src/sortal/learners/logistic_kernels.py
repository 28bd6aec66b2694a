"""One pass of dual coordinate ascent for logistic regression.

A visit finds the probabilities p that the row would be given after the weights had moved for
them: p = softmax(scores + reach × (old p − p)), where `reach` is the row's cost times its squared
length. Both kernels return the duality gap that they met.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sortal.features.matrix import add_product
from sortal.learners.lane_math import exp, log
from sortal.learners.passes import prefetch_ahead
from sortal.runtime.arrays import Floats, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import (
    WIDE,
    Lanes,
    load,
    maximum,
    prefetch,
    spread,
    store,
    total,
    zeros,
)

_TINY = 1e-20
_UNFELT = 1e-4  # a change in a row's own scores that is not worth a write to the weights


class Dual(NamedTuple):
    offsets: Offsets
    columns: Ids
    values: Floats
    labels: Ids
    costs: Floats
    squares: Floats  # each row's squared length, the bias included
    bias_gain: np.float32  # the bias's part of that
    weights: Floats
    errors: Floats
    scratch: Floats
    outputs: int


@kernel
def sigmoid_pass(dual: Dual, order: Offsets) -> Scalar:
    """`errors` holds the probability that each row gives the wrong answer."""
    offsets, columns, values, answers, costs, squares, bias_gain, weights, errors = dual[:9]
    bias_at, gaps = len(weights) - WIDE - 1, 0.0
    for place in range(len(order)):
        prefetch_ahead(offsets, columns, values, order, place)
        row = order[place]
        entries = range(np.uint64(offsets[row]), np.uint64(offsets[row + 1]))
        score = weights[bias_at]
        for at in entries:
            score += values[at] * weights[np.uint32(columns[at])]
        sign, old = 2.0 * answers[row] - 1, np.float64(errors[row])
        margin, reach = sign * score, np.float64(costs[row]) * squares[row]
        loss = max(-margin, 0) + np.log1p(np.exp(-abs(margin)))
        entropy = -old * np.log(old + _TINY) - (1 - old) * np.log(1 - old + _TINY)
        gaps += costs[row] * (loss + old * margin - entropy)
        new = _balance(reach * old - margin, reach, -margin)
        errors[row] = new
        step = np.float32(sign * costs[row] * (errors[row] - old))
        for at in entries:
            weights[np.uint32(columns[at])] += step * values[at]
        weights[bias_at] += step * bias_gain
    return gaps


@subroutine
def _balance(target: Scalar, reach: Scalar, logit: Scalar) -> Scalar:
    """The p with logit(p) + reach × p = target, by Newton's method from a guess at its logit."""
    mirrored = target > reach / 2  # on the half where the sigmoid is convex, Newton cannot fail
    if mirrored:
        target, logit = reach - target, -logit
    share = 0.0
    for _ in range(30):
        logit = min(logit, target, 0.0)
        share = 1 / (1 + np.exp(-logit))
        slope = share * (1 - share)
        step = (target - logit - reach * share) / (1 + reach * slope)
        if abs(step) < 0.05:
            share += slope * step
            break
        logit += step
    return 1 - share if mirrored else share


@kernel
def softmax_pass(dual: Dual, order: Offsets) -> Scalar:
    """`errors` holds each row's probabilities of the wrong labels, and 0 for its own."""
    offsets, columns, values, labels, costs, squares, bias_gain, weights, errors = dual[:9]
    scratch, outputs = dual.scratch, dual.outputs
    zero, first = zeros(WIDE), np.int64(0)
    room = (outputs + WIDE - 1) // WIDE * WIDE
    scores, used = scratch[:room], scratch[room : 2 * room]
    old, new = scratch[2 * room : 3 * room], scratch[3 * room : 4 * room]
    for lane in range(outputs):
        used[lane] = 1
    bias_at, gaps = len(weights) - WIDE - outputs, 0.0
    for place in range(len(order)):
        soon = prefetch_ahead(offsets, columns, values, order, place)
        prefetch(errors, soon * outputs)
        prefetch(errors, soon * outputs + outputs - 1)
        row = order[place]
        start, end, label, cost = offsets[row], offsets[row + 1], labels[row], costs[row]
        wrong = np.float32(0)
        for lane in range(0, room, WIDE):
            store(scores, lane, load(weights, bias_at + lane, zero))
            kept = load(errors, row * outputs + lane, zero) * load(used, lane, zero)
            store(old, lane, kept)
            wrong += total(kept)
        old[label] = 1 - wrong if wrong < 1 else 0
        add_product(weights, first, outputs, outputs, columns, values, start, end, scores, first)

        level = _log_sum_exp(scores, used, outputs)
        gap = zero
        for lane in range(0, room, WIDE):
            share = load(old, lane, zero)
            surprise = spread(level, zero) - load(scores, lane, zero)
            gap = gap + share * (log(share + spread(_TINY, zero)) + surprise)
        gaps += cost * total(gap)

        reach = max(cost * squares[row], np.float32(1e-12))
        _share_out(scores, used, old, new, reach, level)
        # The own label's change is what the others leave: near 1, float32 could not hold it.
        new[label] = old[label] = 0
        moved = felt = zero
        for lane in range(0, room, WIDE):
            change = load(old, lane, zero) - load(new, lane, zero)
            store(old, lane, change * spread(cost, zero))
            moved, felt = moved + change, felt + maximum(change, zero - change)
        if total(felt) * max(reach, 1) < _UNFELT:
            continue
        old[label] = -cost * total(moved)
        for lane in range(outputs):
            errors[row * outputs + lane] = new[lane]
            weights[bias_at + lane] += old[lane] * bias_gain
        for lane in range(0, room, WIDE):
            step = load(old, lane, zero)
            for entry in range(np.uint64(start), np.uint64(end)):
                at = columns[entry] * outputs + lane
                store(weights, at, load(weights, at, zero) + step * spread(values[entry], zero))
    return gaps


@subroutine
def _log_sum_exp(scores: Floats, used: Floats, outputs: Scalar) -> Scalar:
    highest, sums = scores[0], zeros(WIDE)
    for lane in range(1, outputs):
        highest = max(highest, scores[lane])
    for lane in range(0, outputs, WIDE):
        sums = sums + exp(load(scores, lane, sums) - spread(highest, sums)) * load(used, lane, sums)
    return highest + np.log(total(sums))


@subroutine
def _share_out(
    scores: Floats, used: Floats, old: Floats, new: Floats, reach: Scalar, level: Scalar
) -> None:
    """Solves log(p) + reach × (p − old p) = score − level, with the level at which p sums to 1.

    That sum is convex in the level, so Newton's method finds it.
    """
    zero = zeros(WIDE)
    one, scale, shift = spread(1, zero), spread(reach, zero), np.log(reach)
    step = np.float32(0)
    for _ in range(20):
        level += step
        sums = slopes = zero
        for lane in range(0, len(used), WIDE):
            target = load(scores, lane, zero) + spread(shift - level, zero)
            part = _omega(target + scale * load(old, lane, zero)) * load(used, lane, zero)
            store(new, lane, part)
            sums, slopes = sums + part, slopes + part / (one + part)
        step = (total(sums) - reach) / total(slopes)
        if abs(step) < 0.05 + 1e-6 * reach:  # the second term is the rounding of the sum
            break
    step = min(max(step, np.float32(-0.5)), np.float32(0.5))
    for lane in range(0, len(used), WIDE):
        part = load(new, lane, zero)
        store(new, lane, (part - spread(step, zero) * part / (one + part)) / scale)


@subroutine
def _omega(target: Lanes) -> Lanes:
    """The w with w + log(w) = target: a guess within 2%, then a step of Newton's method."""
    target = maximum(target, spread(-60, target))
    one, power = spread(1, target), exp(target)
    # log(1 + power), guarded where the sum rounds and where `exp` is capped
    soft = maximum(maximum(log(one + power) - spread(1e-6, one), power / (one + power)), target)
    guess = soft * (one - log(one + soft) / (one + one + soft))
    return guess / (one + guess) * (one + target - log(guess))
