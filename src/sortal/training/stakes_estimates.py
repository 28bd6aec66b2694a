"""Estimates what accuracy hides: the cost of the mistakes, and how much of one label is found."""

from __future__ import annotations

import numpy as np

from sortal.metrics import Tally
from sortal.model.card import CostEstimate, LabelEstimate
from sortal.model.costs import Costs, FalseAlarmCap, Stakes
from sortal.model.stakes_scores import rare_label
from sortal.training.estimate import effective_rows, variance_of_mean, wilson
from sortal.training.held_out import HeldOutPredictions

_Z = 2.2  # wider than 1.96, since folds share their training rows


def cost_estimate(stakes: Stakes | None, held: HeldOutPredictions) -> CostEstimate | None:
    if not isinstance(stakes, Costs):
        return None
    truth, shares = held.targets, held.weights / held.weights.sum()
    costs = stakes.for_scoring(truth.labels)
    each = costs.of_rows(truth, held.predicted)
    mean = float(shares @ each)
    error = variance_of_mean(each - mean, held.weights, held.units) ** 0.5
    # A costly mistake that these rows happened not to show may still come.
    unseen = float(costs.dearest * (shares**2).sum())
    low, high = max(mean - _Z * error, 0.0), mean + _Z * float(np.hypot(error, unseen)) + unseen
    kappa = costs.kappa(truth, held.predicted, held.weights)
    return CostEstimate(mean, low, high, costs.of_guessing(truth, held.weights), kappa)


def label_estimate(
    stakes: Stakes | None, held: HeldOutPredictions, labels: int
) -> LabelEstimate | None:
    """Is of the label under a cap or, failing that, of a rare one among the model's `labels`."""
    tally, weight = Tally.of(held.targets, held.predicted, held.weights), held.weights.sum()
    label = stakes.label if isinstance(stakes, FalseAlarmCap) else rare_label(tally, weight)
    if label is None or label >= labels or not len(own := held.take(held.targets.having([label]))):
        return None
    hits = own.targets.with_values(own.predicted).having([label])
    recall = min(float(np.average(hits, weights=own.weights)), 1.0)
    trials = effective_rows(hits, own.weights, own.units)
    low, high = min(wilson(recall, trials, -_Z), recall), max(wilson(recall, trials, _Z), recall)
    share, precision = own.weights.sum() / weight, tally.per_label("precision")[label]
    cap = stakes.rate if isinstance(stakes, FalseAlarmCap) else None
    return LabelEstimate(label, float(share), recall, low, high, float(precision), cap)
