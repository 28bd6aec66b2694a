"""One pass of dual coordinate ascent for logistic regression.

A visit finds the probabilities p that the row would be given after the weights had moved for
them: p = softmax(scores + reach × (old p − p)), where `reach` is the row's cost times its squared
length. Both passes return the duality gap that they met.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sortal.features.matrix import add_product, gather, scatter
from sortal.learners.passes import prefetch_ahead
from sortal.runtime.arrays import Array, Floats, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import (
    WIDE,
    Lanes,
    above,
    at_most,
    exp,
    load,
    log,
    maximum,
    prefetch,
    spread,
    store,
    total,
    width_of,
    zeros,
)

_TINY = 1e-20
_UNFELT = 1e-4  # a change in a row's own scores that is not worth a write to the weights


class Dual(NamedTuple):
    offsets: Offsets
    columns: Ids
    values: Floats
    labels: Array
    costs: Floats
    squares: Floats  # each row's squared length, the bias included
    bias_gain: np.float32  # the bias's part of that
    weights: Floats
    errors: Floats
    scratch: Floats
    outputs: int


def sigmoid_pass(dual: Dual, order: Offsets) -> Floats:
    """For 1 or 16 outputs that are each a yes or no: 16 take about as long as one.

    `labels` holds 0 or 1, and `errors` the probability of the wrong answer. Like `costs`, they are
    rows by outputs.
    """
    _sigmoid_pass(dual, order)
    return dual.scratch[: dual.outputs].copy()


@kernel
def _sigmoid_pass(dual: Dual, order: Offsets) -> None:
    if dual.outputs == 1:
        _visit_lanes(dual, order, zeros(1))
    else:
        _visit_lanes(dual, order, zeros(WIDE))


@subroutine
def _visit_lanes(dual: Dual, order: Offsets, zero: Lanes) -> None:
    offsets, columns, values, answers, costs, squares, bias_gain, weights, errors = dual[:9]
    lanes = width_of(zero)
    bias_at = len(weights) - WIDE - lanes
    one, tiny, bias, gaps = spread(1, zero), spread(_TINY, zero), load(weights, bias_at, zero), zero
    for place in range(len(order)):
        soon = prefetch_ahead(offsets, columns, values, order, place) * lanes
        prefetch(answers, soon)
        prefetch(costs, soon)
        prefetch(errors, soon)
        row = order[place]
        start, end, base = offsets[row], offsets[row + 1], row * lanes
        answer, cost = load(answers, base, zero), load(costs, base, zero)
        sign, old = answer + answer - one, load(errors, base, zero)
        score = bias + gather(weights, np.int64(0), lanes, columns, values, start, end, zero)
        margin, reach = sign * score, cost * spread(squares[row], zero)
        loss = log(one + exp(at_most(margin, zero - margin))) - at_most(margin, zero)
        entropy = zero - old * log(old + tiny) - (one - old) * log(one - old + tiny)
        gaps = gaps + cost * (loss + old * margin - entropy)
        new = _balance(reach * old - margin, reach, zero - margin)
        store(errors, base, new)
        step = sign * cost * (new - old)
        bias = bias + step * spread(bias_gain, zero)
        scatter(weights, np.int64(0), lanes, columns, values, start, end, step)
    store(weights, bias_at, bias)
    store(dual.scratch, 0, gaps)


@subroutine
def _balance(target: Lanes, reach: Lanes, logit: Lanes) -> Lanes:
    """The p with logit(p) + reach × p = target, by Newton's method from a guess at its logit."""
    zero, one = spread(0, target), spread(1, target)
    mirrored = above(target + target, reach)  # where the sigmoid is convex, Newton cannot fail
    flip = one - mirrored - mirrored
    target, logit, share = mirrored * reach + flip * target, flip * logit, zero
    for _ in range(30):
        logit = at_most(at_most(logit, target), zero)
        share = one / (one + exp(zero - logit))
        slope = share * (one - share)
        step = (target - logit - reach * share) / (one + reach * slope)
        if total(above(step * step, spread(0.05**2, zero))) == 0:
            share = share + slope * step
            break
        logit = logit + step
    return mirrored + flip * share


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
            scatter(weights, lane, outputs, columns, values, start, end, load(old, lane, zero))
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
