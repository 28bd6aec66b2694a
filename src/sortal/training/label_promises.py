"""Sets a threshold for each label that has a promise of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sortal.metrics import Tally, ratio
from sortal.model.promises import NEVER, LabelPromises
from sortal.runtime.arrays import Bools, Doubles, Ids
from sortal.training.bound import RISK, lower_precisions, lowest_among, rows_needed
from sortal.training.held_out import HeldOutPredictions


class _Given(NamedTuple):
    """The held-out rows that were given one label, and which of them really have it."""

    confidence: Doubles
    right: Bools
    units: Ids

    def threshold(self, precision: float) -> float:
        enough = len(self.right) >= rows_needed(precision)
        found = lowest_among(precision, *self, few=True) if enough else None
        return NEVER if found is None else found

    def reachable(self, asked: float) -> float:
        most = math.pow(RISK, 1 / max(len(self.right), 1))
        lower = (own for own in lower_precisions(asked) if own <= most)
        return next((own for own in lower if self.threshold(own) < NEVER), 0.0)


def _by_label(promises: LabelPromises, held: HeldOutPredictions) -> Iterator[tuple[int, _Given]]:
    task, count = held.targets.task, len(held.targets.labels)
    rows, labels = task.pairs(held.predicted)
    true_rows, true_labels = task.pairs(held.targets.values)
    right = np.isin(rows * count + labels, true_rows * count + true_labels)
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(len(promises.precisions) + 1))
    for label in promises.promised.tolist():
        own = order[starts[label] : starts[label + 1]]
        yield label, _Given(held.confidence[rows[own]], right[own], held.units[rows[own]])


def for_new_texts(promises: LabelPromises, distinct: HeldOutPredictions) -> LabelPromises:
    """Returns the promises with the lowest threshold that each label's own rows can show."""
    found = LabelPromises.asking(promises.precisions, promises.each)
    thresholds, rows, reachable = found.thresholds.copy(), found.rows, found.reachable.copy()
    named = promises.named
    for label, given in _by_label(promises, distinct):
        precision, rows[label] = promises.precisions[label], len(given.right)
        thresholds[label] = given.threshold(precision)
        # Under `each`, thousands of rare labels would each ask for a search.
        worth_it = named[label] or rows[label] >= rows_needed(precision)
        if thresholds[label] == NEVER and worth_it:
            reachable[label] = given.reachable(precision)
    return replace(promises, thresholds=thresholds, rows=rows, reachable=reachable)


def for_edited_copies(
    promises: LabelPromises, edited: HeldOutPredictions, traffic: HeldOutPredictions
) -> LabelPromises:
    """Raises the threshold of each label for which the weights are too sure of near copies."""
    thresholds, mixed = promises.thresholds.copy(), dict(_by_label(promises, traffic))
    for label, given in _by_label(promises, edited):
        precision = promises.precisions[label]
        right = given.right[given.confidence >= thresholds[label]]
        if right.sum() < precision * len(right):
            thresholds[label] = max(thresholds[label], mixed[label].threshold(precision))
    return replace(promises, thresholds=thresholds)


def for_repeats(promises: LabelPromises, repeats: HeldOutPredictions) -> LabelPromises:
    thresholds = promises.repeat_thresholds.copy()
    for label, given in _by_label(promises, repeats):
        thresholds[label] = given.threshold(promises.precisions[label])
    return replace(promises, repeat_thresholds=thresholds)


def with_recalls(
    promises: LabelPromises, held: HeldOutPredictions, accepted: Bools, weights: Doubles
) -> LabelPromises:
    found = Tally.of(held.targets, held.predicted, weights * accepted).hits
    recalls = ratio(found, held.targets.support(weights))[: len(promises.precisions)]
    return replace(promises, recalls=np.minimum(recalls, 1) * (promises.precisions > 0))
