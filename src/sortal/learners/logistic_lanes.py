"""`sigmoid_pass` for 16 labels at once, one to a lane: it takes about as long as for one."""

from __future__ import annotations

import numpy as np

from sortal.features.matrix import gather
from sortal.learners.lane_math import at_most, exp, log
from sortal.learners.logistic_kernels import Dual
from sortal.learners.passes import prefetch_ahead
from sortal.runtime.arrays import Floats, Offsets
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import WIDE, Lanes, above, load, prefetch, spread, store, total, zeros


def sigmoids_pass(dual: Dual, order: Offsets) -> Floats:
    """`dual` has 0 or 1 for `labels`, and `costs`, as rows by lanes. Returns each lane's gap."""
    _run(dual, order)
    return dual.scratch[:WIDE].copy()


@kernel
def _run(dual: Dual, order: Offsets) -> None:
    offsets, columns, values, answers, costs, squares, bias_gain, weights, errors = dual[:9]
    zero, bias_at = zeros(WIDE), len(weights) - 2 * WIDE
    one, tiny, bias, gaps = spread(1, zero), spread(1e-20, zero), load(weights, bias_at, zero), zero
    for place in range(len(order)):
        soon = prefetch_ahead(offsets, columns, values, order, place) * WIDE
        prefetch(answers, soon)
        prefetch(costs, soon)
        prefetch(errors, soon)
        row = order[place]
        start, end, base = offsets[row], offsets[row + 1], row * WIDE
        answer, cost = load(answers, base, zero), load(costs, base, zero)
        sign, old = answer + answer - one, load(errors, base, zero)
        score = bias + gather(weights, np.int64(0), WIDE, columns, values, start, end, zero)
        margin, reach = sign * score, cost * spread(squares[row], zero)
        loss = log(one + exp(at_most(margin, zero - margin))) - at_most(margin, zero)
        entropy = zero - old * log(old + tiny) - (one - old) * log(one - old + tiny)
        gaps = gaps + cost * (loss + old * margin - entropy)
        new = _balance(reach * old - margin, reach, zero - margin)
        store(errors, base, new)
        step = sign * cost * (new - old)
        bias = bias + step * spread(bias_gain, zero)
        for entry in range(np.uint64(start), np.uint64(end)):
            at = columns[entry] * WIDE
            store(weights, at, load(weights, at, zero) + step * spread(values[entry], zero))
    store(weights, bias_at, bias)
    store(dual.scratch, 0, gaps)


@subroutine
def _balance(target: Lanes, reach: Lanes, logit: Lanes) -> Lanes:
    """As its namesake, until every lane is close."""
    zero, one = spread(0, target), spread(1, target)
    mirrored = above(target + target, reach)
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
