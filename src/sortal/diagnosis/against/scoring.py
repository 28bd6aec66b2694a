"""Scores both models in what the new one aims at, and shares the difference among the rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sortal.areas import Areas
from sortal.diagnosis.against.pair import Pair
from sortal.metrics import AREAS, METRICS, Tally
from sortal.model.costs import Costs
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Array, Doubles
from sortal.training.comparing.paired import row_gains

COST, ERROR = LOSSES = "cost", "mean_absolute_error"  # of which less is better
_STAND_IN = "macro_f1"  # where the models are too unlike for the metric; it sees rare labels too


class Scored(NamedTuple):
    metric: str
    value: float
    old_value: float
    parts: Doubles  # of each row, in the new value minus the old


def scored(model: FittedModel, pair: Pair) -> Scored:
    metric, costs = model.card.metric, model.rule.stakes
    if isinstance(costs, Costs) and (costs.kind == "missing" or pair.truth.task.exclusive):
        costs = costs.for_scoring(pair.truth.labels)
        new, old = (_row_costs(costs, pair, answers) for answers in (pair.new, pair.old))
        name = ERROR if costs.kind == "ordered" else COST
        return Scored(name, float(new.mean()), float(old.mean()), (new - old) / len(new))
    if metric in AREAS and (found := _by_area(model, pair)):
        return found
    metric = metric if metric in METRICS else _STAND_IN
    value, old_value = (Tally.of(pair.truth, own).score(metric) for own in (pair.new, pair.old))
    gains = row_gains(metric, pair.truth, pair.new, pair.old, np.ones(len(pair.rows)))
    return Scored(metric, value, old_value, gains / len(gains) if metric == "accuracy" else gains)


def _row_costs(costs: Costs, pair: Pair, answers: Array) -> Doubles:
    if costs.kind == "missing":
        return costs.of_rows(pair.truth, answers)
    # A wrong answer that only the old model can give costs as much as the worst in the table.
    table, truth = costs.table(len(pair.truth.labels)), pair.truth.values
    table = np.column_stack([table, table.max(axis=1)])
    listed = table[truth, np.minimum(answers, len(costs.values))]
    return np.where((answers == truth) & (answers >= len(costs.values)), 0, listed)


def _by_area(model: FittedModel, pair: Pair) -> Scored | None:
    if pair.new_logits is None or pair.old_logits is None:
        return None
    metric, known, label_rows = model.card.metric, len(model.labels), model.card.label_rows
    new, old = (
        Areas(pair.truth, logits, known=known, label_rows=label_rows).area(metric)
        for logits in (pair.new_logits, pair.old_logits)
    )
    if np.isnan(new.value):
        return None
    # The pulls say how the difference varies, and add up to 0. The parts must add up to it.
    parts = new.pulls - old.pulls
    return Scored(metric, new.value, old.value, parts + (new.value - old.value) / len(parts))
