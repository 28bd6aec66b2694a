"""Kernels that choose answers from logits, one for each kind of task."""

from __future__ import annotations

import math

import numpy as np

from sortal.runtime.arrays import Bools, Doubles, Floats, Ids
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import WIDE, exp, load, spread, total, zeros
from sortal.task.shortlists import LISTED

SIGNS = 4  # that tell whether a multi-label answer is right
_LAST_LANES = np.repeat(np.array([0, 1], np.float32), WIDE)  # from place n, a mask of the last n


@subroutine
def best_of(logits: Floats, shifts: Floats) -> tuple[int, float]:
    """Returns one row's label, and its probability."""
    outputs = len(logits)
    if outputs <= 2:
        ahead = logits[0] if outputs == 1 else logits[1] - logits[0]
        second = ahead + shifts[1] > shifts[0]
        return int(second), 1 / (1 + np.exp(ahead * (-1.0 if second else 1.0)))
    best, lead = 0, logits[0] + shifts[0]
    for label in range(1, outputs):
        if logits[label] + shifts[label] > lead:
            best, lead = label, logits[label] + shifts[label]
    sums, in_lanes = zeros(WIDE), outputs - outputs % WIDE
    for label in range(0, in_lanes, WIDE):
        sums = sums + exp(load(logits, label, sums) - spread(logits[best], sums))
    if in_lanes:  # the last vector overlaps the one before
        last = exp(load(logits, outputs - WIDE, sums) - spread(logits[best], sums))
        sums = sums + last * load(_LAST_LANES, outputs - in_lanes, sums)
    whole = np.float64(total(sums))
    for label in range(0 if in_lanes else outputs):
        whole += np.exp(logits[label] - logits[best])
    return best, float(1 / whole)


@kernel
def choose_best(logits: Floats, shifts: Floats, predicted: Ids, confidence: Doubles) -> None:
    for row in range(len(logits)):
        predicted[row], confidence[row] = best_of(logits[row], shifts)


@kernel
def choose_listed(
    scores: Floats,
    labels: Ids,
    shifts: Floats,
    chances: Doubles,
    predicted: Ids,
    confidence: Doubles,
) -> None:
    for row in range(len(scores)):
        best, lead = 0, -math.inf
        for place in range(LISTED):
            own = scores[row, place] + shifts[labels[row, place]]
            if own > lead:
                best, lead = place, own
        predicted[row], confidence[row] = labels[row, best], chances[row, best]


@kernel
def choose_cheapest(
    chances: Doubles, costs: Doubles, sums: Doubles, predicted: Ids, confidence: Doubles
) -> None:
    """`costs` is true by predicted labels, and `sums` has one row to work in."""
    labels = len(costs)
    for row in range(len(chances)):
        for label in range(labels):
            sums[0, label] = 0
        for true in range(labels):
            chance = chances[row, true]
            for label in range(labels):
                sums[0, label] += chance * costs[true, label]
        best = 0
        for label in range(labels):
            best = label if sums[0, label] < sums[0, best] else best
        predicted[row], confidence[row] = best, chances[row, best]


@kernel
def choose_each(
    logits: Floats, shifts: Floats, at_least_one: bool, chosen: Bools, signs: Doubles
) -> None:
    for row in range(len(logits)):
        count, nearest = 0, 0
        for label in range(len(shifts)):
            chosen[row, label] = yes = logits[row, label] + shifts[label] > 0
            count += yes
        if at_least_one and not count:
            for label in range(len(shifts)):
                if logits[row, label] + shifts[label] > logits[row, nearest] + shifts[nearest]:
                    nearest = label
            chosen[row, nearest], count = True, 1
        least, against = math.inf, 0.0  # the odds against the whole answer
        for label in range(len(shifts)):
            odds = logits[row, label] if chosen[row, label] else -logits[row, label]
            least = min(least, odds)
            against = min(against + (1 + against) * np.exp(-max(odds, np.float32(-60))), 1e30)
        signs[row, 0], signs[row, 1], signs[row, 3] = 1, least, count == 0
        signs[row, 2] = -math.log(max(against, 1e-30))


@kernel
def confidences(signs: Doubles, weights: Doubles, confidence: Doubles) -> None:
    for row in range(len(signs)):
        odds = 0.0
        for sign in range(len(weights)):
            odds += signs[row, sign] * weights[sign]
        confidence[row] = 1 / (1 + math.exp(-odds))
