"""Finds the labels whose F1 fell by more than chance allows, given how many were looked at."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sortal.diagnosis.against.pair import Pair
from sortal.metrics import Tally
from sortal.runtime.arrays import Array
from sortal.tables.dataset import Label
from sortal.training.comparing.paired import LEVEL, flip_p, holm

# With fewer changed units no p-value is below LEVEL, so such a label need not count as a test.
_FEWEST_UNITS = math.ceil(math.log2(2 / LEVEL))


@dataclass(frozen=True)
class WorseLabel:
    label: Label
    support: int
    old_f1: float
    f1: float
    old_recall: float
    recall: float
    old_precision: float
    precision: float
    p_value: float  # after Holm's correction


def worse_labels(pair: Pair) -> tuple[WorseLabel, ...]:
    """Returns them with the largest fall first."""
    old, new = (Tally.of(pair.truth, answers) for answers in (pair.old, pair.new))
    scores = [own.per_label(name) for name in ("f1", "recall", "precision") for own in (old, new)]
    fall = scores[0] - scores[1]
    parts = _parts_by_label(pair, (scores[0] + scores[1]) / 2)
    p_values = [flip_p(own) if fall[at] > 0 > own.sum() else 1.0 for at, own in parts.items()]
    found = [(at, p) for at, p in zip(parts, holm(p_values), strict=True) if p < LEVEL]
    return tuple(
        WorseLabel(pair.truth.labels[at], int(new.support[at]), *(s.item(at) for s in scores), p)  # type: ignore[call-arg]
        for at, p in sorted(found, key=lambda own: -fall[own[0]])
    )


def _parts_by_label(pair: Pair, f1: Array) -> dict[int, Array]:
    """Returns each unit's part in the change of a label's F1, up to a factor for each label."""
    task, size = pair.truth.task, len(pair.rows)
    due, new, old = (
        labels.astype(np.int64) * size + rows
        for rows, labels in map(task.pairs, (pair.truth.values, pair.new, pair.old))
    )
    cells = np.setxor1d(new, old, assume_unique=True)
    labels, rows = np.divmod(cells, size)
    # Giving a label adds to the denominator of its F1 and, if it is right, 2 to the numerator.
    gains = np.where(np.isin(cells, new), 1, -1) * (2 * np.isin(cells, due) - f1[labels])
    count = int(pair.units.max()) + 1
    keys, places = np.unique(labels * count + pair.units[rows], return_inverse=True)
    changed, starts = np.unique(keys // count, return_index=True)
    parts = np.split(np.bincount(places, gains), starts)[1:]
    return {
        at: own
        for at, own in zip(changed.tolist(), parts, strict=True)
        if len(own) >= _FEWEST_UNITS
    }
