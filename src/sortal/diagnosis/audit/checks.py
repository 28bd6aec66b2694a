"""Checks labelled data for what would mislead a model, or its measurement."""

from __future__ import annotations

import time

import numpy as np

from sortal.diagnosis.audit.doubts import find_doubts
from sortal.diagnosis.audit.findings import Findings, RareLabel, Repeat, SeenBefore
from sortal.diagnosis.audit.shortcuts import find_shortcuts
from sortal.diagnosis.refits import is_slow_tree
from sortal.model.recipe import Examples
from sortal.runtime.arrays import Array, Hashes, Ids, Offsets
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset, Targets
from sortal.tables.texts import Texts
from sortal.text.preparation import Preparation
from sortal.training.candidates import dense_recipes
from sortal.training.settings import Settings
from sortal.training.sources import Sources
from sortal.training.splitting.duplicates import seen_before
from sortal.training.splitting.folds import fold_count, split

_FEWEST_TO_JUDGE = 5  # texts of a label; with fewer, disagreeing is the model's fault
_RARE_BELOW = 10  # distinct texts


def check_data(dataset: Dataset, test: Texts | None, settings: Settings) -> Findings:
    started = time.perf_counter()
    examples = Examples.of(dataset, seed=settings.seed)
    corpus, targets = examples.rows.corpus, dataset.targets
    # Two fits on half of the rows judge them all, in the time of one training.
    folds = 2 if is_slow_tree(dataset) else fold_count(len(dataset), "all")
    parts = split(dataset, corpus, folds, settings.seed)
    duplicates = parts.duplicates
    texts = distinct_texts(targets, duplicates)
    judged = ~targets.having(np.flatnonzero(texts < _FEWEST_TO_JUDGE))
    dense = list(map(Sources(settings, corpus).attach, dense_recipes(settings.embeddings)))
    agreement, doubtful = find_doubts(dataset, examples, parts, judged, dense)
    shortcuts, overlap = find_shortcuts(dataset, corpus), None
    if test is not None:
        report("Comparing with the test rows")
        seen = np.flatnonzero(seen_before(dataset.inputs.texts, test))
        overlap = SeenBefore(len(test), tuple(seen.tolist()))
    rows = targets.support()
    rare = (at for at in np.argsort(texts, kind="stable").tolist() if texts[at] < _RARE_BELOW)
    return Findings(
        dataset,
        agreement,
        doubtful,
        *find_repeats(dataset, duplicates, corpus.tokens(Preparation()).fingerprints),
        tuple(RareLabel(targets.labels[at], int(rows[at]), int(texts[at])) for at in rare),
        shortcuts,
        overlap,
        time.perf_counter() - started,
    )


def find_repeats(
    dataset: Dataset, duplicates: Ids, fingerprints: Hashes
) -> tuple[tuple[Repeat, ...], tuple[Repeat, ...]]:
    """Returns the groups of duplicates, and the groups of one same text whose labels differ."""
    rows = np.flatnonzero(np.bincount(duplicates)[duplicates] > 1)
    sources, labels = dataset.origins.rows[rows], dataset.targets.take(rows).answers()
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
    """Returns the places of each key that repeats: the largest group first, then the earliest."""
    groups: dict[int, list[int]] = {}
    for place, key in enumerate(keys.tolist()):
        groups.setdefault(key, []).append(place)
    return sorted((group for group in groups.values() if len(group) > 1), key=len, reverse=True)


def distinct_texts(targets: Targets, duplicates: Ids) -> Offsets:
    """Counts for each label the groups of duplicates in which it occurs."""
    size = len(targets.labels)
    rows, labels = targets.task.pairs(targets.values)
    pairs = np.unique(duplicates[rows].astype(np.int64) * size + labels)
    return np.bincount(pairs % size, minlength=size)
