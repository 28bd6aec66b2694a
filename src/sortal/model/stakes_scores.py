"""Scores a model's answers by what accuracy hides: their cost, or one label that matters most."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.metrics import Tally
from sortal.model.costs import Costs, FalseAlarmCap, Stakes
from sortal.runtime.arrays import Array
from sortal.tables.dataset import Label, Targets

_RARE = 1 / 20  # of the rows
_FEW_LABELS = 10


@dataclass(frozen=True)
class StakesScores:
    """Each is None where the model's decision rule, or the rows, give no cause for it."""

    cost: float | None = None  # for each text
    mean_absolute_error: float | None = None
    kappa: float | None = None  # with quadratic weights
    label: Label | None = None  # the one under a cap on false alarms, or else a rare one
    false_positive_rate: float | None = None
    max_fpr: float | None = None

    @classmethod
    def of(
        cls, stakes: Stakes | None, truth: Targets, predicted: Array, tally: Tally
    ) -> StakesScores:
        if isinstance(stakes, FalseAlarmCap):
            rate, label = stakes.false_alarms(truth, predicted), truth.labels[stakes.label]
            return cls(label=label, false_positive_rate=rate, max_fpr=stakes.rate)
        rare = rare_label(tally, len(truth))
        label = None if rare is None else truth.labels[rare]
        if not isinstance(stakes, Costs):
            return cls(label=label)
        costs = stakes.for_scoring(truth.labels)
        cost = float(costs.of_rows(truth, predicted).mean())
        kappa = costs.kappa(truth, predicted, np.ones(len(truth)))
        return cls(cost, None if kappa is None else cost, kappa, label)


def rare_label(tally: Tally, rows: float) -> int | None:
    """Returns the most missed of the labels that have under a twentieth of the rows.

    Among many labels every one has few rows, so there it takes one label that has most of them.
    """
    shares = tally.support / rows
    stands_out = len(shares) <= _FEW_LABELS or shares.max() > 0.5
    rare = np.flatnonzero((shares > 0) & (shares < _RARE))
    if not (tally.task.exclusive and stands_out and len(rare)):
        return None
    return int(rare[np.lexsort((-shares[rare], tally.per_label("recall")[rare]))[0]])
