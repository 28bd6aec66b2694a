"""Chooses the rows whose labels would teach most."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Floats, Offsets
from sortal.training.teaching.sample import Sample
from sortal.training.teaching.teacher import Known, Lesson
from sortal.training.teaching.topics import typical_rows

_UNSURE_A_QUESTION = 8  # rows, of which the most typical is asked
_RARE_SHARE, _STRANGE_SHARE = 0.2, 0.1  # of a batch, at most
_FEW_ROWS = 2  # of a label


def first_batch(labels: int) -> int:
    """Returns how many rows are chosen for their variety alone."""
    return min(max(labels, 10), 200)


def choose(
    sample: Sample, known: Known, lesson: Lesson | None, free: Offsets, count: int, seed: int
) -> Offsets:
    """Returns `count` of the `free` rows, or all of them. There is no lesson without two labels."""
    vectors, chosen = sample.vectors, np.empty(0, np.int64)

    def add(candidates: Offsets, most: int) -> Offsets:
        candidates = candidates[~np.isin(candidates, chosen)]
        return np.append(chosen, candidates[typical_rows(vectors[candidates], most, seed)])

    if len(known.rows) and len(free):
        far = free[np.argsort(_explained(sample, known.rows)[free], kind="stable")]
        if lesson is None or len(known.rows) < first_batch(len(known.targets.labels)) // 2:
            chosen = add(far[: max(len(far) // 2, count)], count)
        else:
            chosen = _for_rare_labels(known, lesson, free)[: int(_RARE_SHARE * count)]
            strange = int(_STRANGE_SHARE * count + 0.5)
            chosen = add(far[: max(3 * _UNSURE_A_QUESTION * strange, len(far) // 50)], strange)
            unsure = free[np.argsort(_margins(lesson)[free], kind="stable")]
            chosen = add(unsure[: _UNSURE_A_QUESTION * count], count - len(chosen))
    else:
        chosen = add(free, count)
    chosen = np.append(chosen, free[~np.isin(free, chosen)][: count - len(chosen)])
    return np.random.default_rng(seed).permutation(chosen)


def _explained(sample: Sample, labelled: Offsets) -> Floats:
    """Returns how near each text is to a labelled one, for how near it is to its neighbours.

    It is lowest inside a tight topic that has no label yet, and not for a lone odd text.
    """
    vectors = sample.vectors
    blocks = np.array_split(labelled, len(labelled) // 500 + 1)
    nearest = np.max([(vectors @ vectors[rows].T).max(axis=1) for rows in blocks], axis=0)
    gap: Floats = nearest - np.einsum("ij,ij->i", vectors, sample.graph @ vectors)
    return gap


def _for_rare_labels(known: Known, lesson: Lesson, free: Offsets) -> Offsets:
    """Returns the likeliest row of each label that has few, those with the fewest first."""
    support = known.targets.support()
    rare = np.argsort(support, kind="stable")[: np.count_nonzero(support < _FEW_ROWS)]
    best = free[lesson.probabilities[:, rare][free].argmax(axis=0)]
    return np.fromiter(dict.fromkeys(best.tolist()), np.int64)


def _margins(lesson: Lesson) -> Floats:
    best = np.partition(lesson.probabilities, -2, axis=1)
    margins: Floats = best[:, -1] - best[:, -2]
    return margins
