"""Duplicates, the same text under different labels, and labels with too few texts."""

from __future__ import annotations

import numpy as np

from sortal.diagnosis.audit.findings import RareLabel, Repeat
from sortal.diagnosis.outcomes import answers
from sortal.runtime.arrays import Array, Hashes, Ids, Offsets
from sortal.tables.dataset import Dataset, Targets

_RARE_BELOW = 10  # distinct texts


def find_repeats(
    dataset: Dataset, duplicates: Ids, fingerprints: Hashes
) -> tuple[tuple[Repeat, ...], tuple[Repeat, ...]]:
    """Groups of duplicates, and groups of one very text whose labels differ."""
    rows = np.flatnonzero(np.bincount(duplicates)[duplicates] > 1)
    sources, labels = dataset.origins.rows[rows], answers(dataset.targets.take(rows))
    prints = fingerprints[rows].tolist()

    def repeats(keys: Array) -> list[Repeat]:
        return [
            Repeat(
                tuple(sources[group].tolist()),
                tuple(labels[at] for at in group),
                len({prints[at] for at in group}) == 1,
            )
            for group in _groups(keys[rows])
        ]

    copies = repeats(fingerprints)
    conflicts = [copy for copy in copies if copy.labels.count(copy.labels[0]) < len(copy.labels)]
    return tuple(repeats(duplicates)), tuple(conflicts)


def _groups(keys: Array) -> list[list[int]]:
    """The places of each key that repeats: the largest group first, then the earliest."""
    groups: dict[int, list[int]] = {}
    for place, key in enumerate(keys.tolist()):
        groups.setdefault(key, []).append(place)
    return sorted((group for group in groups.values() if len(group) > 1), key=len, reverse=True)


def distinct_texts(targets: Targets, duplicates: Ids) -> Offsets:
    """For each label, the groups of duplicates in which it occurs."""
    size = len(targets.labels)
    rows, labels = np.nonzero(targets.values) if targets.multi_label else (..., targets.values)
    pairs = np.unique(duplicates[rows].astype(np.int64) * size + labels)
    return np.bincount(pairs % size, minlength=size)


def rare_labels(targets: Targets, texts: Offsets) -> tuple[RareLabel, ...]:
    rows, rarest_first = targets.support(), np.argsort(texts, kind="stable").tolist()
    return tuple(
        RareLabel(targets.labels[at], int(rows[at]), int(texts[at]))
        for at in rarest_first
        if texts[at] < _RARE_BELOW
    )
