"""Estimates the score on new texts, with a confidence interval that holds in practice."""

from __future__ import annotations

import math

import numpy as np

from sortal.areas import Area
from sortal.errors import SortalError
from sortal.metrics import AREAS, Tally
from sortal.model.card import Estimate
from sortal.runtime.arrays import Array, Bools, Doubles, Ids
from sortal.task import Task
from sortal.training.held_out import HeldOut, HeldOutPredictions

# The textbook 1.96 is for independent trials. Folds share training rows, so their errors move
# together; and the final model has seen more rows than any fold, so it tends to do a little better.
_BELOW, _ABOVE = 2.2, 2.9
_RESAMPLES, _BUCKETS = 200, 100
_FEW_UNITS = 10
FEWEST_TO_MEASURE = 10  # random rows, for a model that can be trained without any


def estimate(metric: str, held: HeldOutPredictions) -> Estimate:
    if metric in AREAS:
        return area_estimate(metric, held.areas().area(metric), held)
    value = held.score(metric)
    if metric == "accuracy":
        trials = effective_rows(held.right, held.weights, held.units)
    else:
        trials = _trials_by_resampling(metric, value, held)
    low, high = wilson(value, trials, -_BELOW), wilson(value, trials, _ABOVE)
    return Estimate(metric, value, min(low, value), max(high, value), held.split, len(held))


def measurable(metric: str, area: Area) -> Area:
    if math.isnan(area.value):
        raise SortalError(
            f"{metric} needs held-out rows both with and without a label, but all of these have "
            "the same answer. Choose another --metric, or add rows of other labels."
        )
    return area


def area_estimate(metric: str, area: Area, held: HeldOut) -> Estimate:
    """Takes the variance from how far each unit's rows pull the value, as DeLong's test does."""
    value = measurable(metric, area).value
    variance = (np.bincount(held.units, area.pulls) ** 2).sum() + area.unseen
    # As for a share with this variance, which is never that of a share of 0 or 1.
    trials = max(value * (1 - value), math.sqrt(area.unseen)) / variance
    independent = held.weights.sum() ** 2 / (np.bincount(held.units, held.weights) ** 2).sum()
    trials = float(max(trials if independent >= _FEW_UNITS else min(trials, independent), 1))
    low, high = wilson(max(value - area.luck, 0), trials, -_BELOW), wilson(value, trials, _ABOVE)
    return Estimate(metric, value, min(low, value), max(high, value), held.split, len(held))


def wilson(share: float, trials: float, z: float) -> float:
    """Returns the end of Wilson's interval that is `z` standard errors from the share."""
    reach = z * math.sqrt(share * (1 - share) / trials + z * z / (4 * trials * trials))
    return min(max((share + z * z / (2 * trials) + reach) / (1 + z * z / trials), 0), 1)


def variance_of_mean(deviations: Array, weights: Array, units: Array) -> float:
    """Takes each row's distance from the weighted mean. Rows of one unit are not independent."""
    return float((np.bincount(units, weights * deviations) ** 2).sum() / (weights.sum() or 1) ** 2)


def effective_rows(right: Bools, weights: Doubles, units: Ids) -> float:
    """Returns the effective sample size: how many independent, equal rows would say as much."""
    share, sizes = np.average(right, weights=weights), np.bincount(units, weights)
    fewest, most = (weights.sum() ** 2 / (part**2).sum() for part in (sizes, weights))
    variance = variance_of_mean(right - share, weights, units)
    # With a handful of errors, or of units, how they cluster cannot be told.
    if min(right.sum(), (~right).sum()) < 5 or fewest < _FEW_UNITS or variance == 0:
        return float(fewest)
    return float(min(share * (1 - share) / variance, most))


def _trials_by_resampling(metric: str, value: float, held: HeldOutPredictions) -> float:
    """Returns the number of trials at which a plain share would vary as much as this metric."""
    truth, predicted, weights, units = held.targets, held.predicted, held.weights, held.units
    random = np.random.default_rng(0)
    bucket_of = (random.permutation(units.max() + 1) % _BUCKETS)[units]
    members = [np.flatnonzero(bucket_of == bucket) for bucket in np.unique(bucket_of)]
    parts = [Tally.of(truth.take(rows), predicted[rows], weights[rows]) for rows in members]
    stacked = np.array([(part.hits, part.support, part.predicted) for part in parts])
    draws = np.einsum("rb,bkl->rkl", random.exponential(size=(_RESAMPLES, len(parts))), stacked)
    variance = _variance(metric, draws, truth.task)
    if metric.startswith("macro"):
        # No resample finds a label that was never found, so each gets half a hit and half a miss.
        hits, misses = random.gamma(0.5, size=(2, *draws[:, 0].shape)) * (stacked[:, 1].sum(0) > 0)
        hedged = draws + np.stack([hits, hits + misses, hits], axis=1) * weights.mean()
        variance = max(variance, _variance(metric, hedged, truth.task))
    independent = weights.sum() ** 2 / (np.bincount(units, weights) ** 2).sum()
    if variance < 1e-12 or value in (0, 1):  # the rarest label's rows then say the least
        support = truth.support()
        return float(support[support > 0].min(initial=len(truth)))
    most = weights.sum() ** 2 / (weights**2).sum() if independent >= _FEW_UNITS else independent
    return float(np.clip(value * (1 - value) / variance, 1, most))


def _variance(metric: str, draws: Array, task: Task) -> float:
    """Returns the metric's variance over resampled hits, support and predictions by label."""
    return float(np.var([Tally(h, s, p, 0, task).score(metric) for h, s, p in draws]))
