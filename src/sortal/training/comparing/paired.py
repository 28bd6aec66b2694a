"""Tests whether two sets of predictions for the same rows differ by more than chance.

If neither is better, swapping their answers on a unit (a group of duplicates, a customer) changes
nothing. So the test flips the sign of each unit's part in the difference. For accuracy on
independent rows, that is McNemar's test.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sortal.metrics import Tally, correct
from sortal.runtime.arrays import Array, Doubles, Ids
from sortal.tables.dataset import Targets
from sortal.task import MultiLabel

LEVEL = 0.05  # a p-value below this counts as a real difference
_Z = 1.96
_NORMAL_FROM = 100  # units that matter
_DRAWS = 10_000


def paired_p(
    metric: str, truth: Targets, first: Array, second: Array, weights: Doubles, units: Ids
) -> float:
    """Returns the two-sided p-value of a paired permutation test of the metric."""
    return flip_p(np.bincount(units, weights * row_gains(metric, truth, first, second, weights)))


def flip_p(parts: Array) -> float:
    """Returns how often the units' parts would add up to as much, were their signs random."""
    if not len(parts := _that_matter(parts)):
        return 1.0
    gap, squares = abs(parts.sum()), parts**2
    # Parts too small to matter stand in as one normal term, which keeps the draws quick.
    largest = np.argsort(-squares)[:_NORMAL_FROM]
    if squares.sum() ** 2 / (squares**2).sum() >= _NORMAL_FROM:
        gap = max(gap - np.abs(parts).min(), 0)  # the correction for continuity
        return math.erfc(gap / math.sqrt(2 * squares.sum()))
    random = np.random.default_rng(0)
    signs = random.integers(2, size=(_DRAWS, len(largest)), dtype=np.int8) * 2 - 1
    rest = random.normal(0, math.sqrt(np.delete(squares, largest).sum()), _DRAWS)
    as_far = np.abs(np.einsum("du,u->d", signs, parts[largest]) + rest) >= gap * (1 - 1e-6)
    hoeffding = 2 * math.exp(-(gap**2) / (2 * squares.sum()))  # a bound, which goes below any draws
    return min((int(as_far.sum()) + 1) / (_DRAWS + 1), hoeffding)


def margin(parts: Array) -> float:
    """Returns half the width of a 95% interval for the sum of the units' parts."""
    parts = _that_matter(parts)
    return _Z * math.sqrt((parts**2).sum()) + float(np.abs(parts).min()) if len(parts) else 0.0


def _that_matter(parts: Array) -> Array:
    kept: Array = parts[np.abs(parts) > 1e-9 * np.abs(parts).max(initial=0)]
    return kept


def row_gains(
    metric: str, truth: Targets, first: Array, second: Array, weights: Doubles
) -> Doubles:
    """Returns what each row adds to the first's lead per unit of weight, up to a common factor."""
    if metric == "accuracy":
        return correct(truth, first).astype(np.float64) - correct(truth, second)
    one, other = (Tally.of(truth, predicted, weights) for predicted in (first, second))
    midway = replace(
        one, hits=(one.hits + other.hits) / 2, predicted=(one.predicted + other.predicted) / 2
    )
    per_hit, per_choice = (_slopes(metric, midway, part) for part in ("hits", "predicted"))

    def total(values: Array, per_label: Array) -> Any:
        rows, labels = truth.task.pairs(values)
        return np.bincount(rows, per_label[labels], len(values))

    def worth(predicted: Array) -> Any:
        if isinstance(task := truth.task, MultiLabel):
            hits = total(task.shared(truth.values, predicted), per_hit)
            return hits + total(predicted, per_choice)
        return (predicted == truth.values) * per_hit[predicted] + per_choice[predicted]

    gains: Doubles = worth(first) - worth(second)
    return gains


def holm(p_values: Sequence[float]) -> list[float]:
    """Applies Holm's correction, so that a false alarm is as rare in many tests as in one."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]


def _slopes(metric: str, tally: Tally, part: str) -> Doubles:
    """Returns the metric's derivative with respect to each label's count in `part`."""
    counts, base = getattr(tally, part), tally.score(metric)
    slopes = np.zeros(len(counts))
    for label in np.flatnonzero(counts):
        nudged, step = counts.copy(), 1e-4 * counts[label]
        nudged[label] += step
        slopes[label] = (replace(tally, **{part: nudged}).score(metric) - base) / step
    return slopes
