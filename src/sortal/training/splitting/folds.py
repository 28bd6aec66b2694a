"""Splits rows into those to learn from and those to score, never through a group of duplicates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sortal.features.corpus import Corpus
from sortal.model.card import SplitKind
from sortal.model.recipe import Examples
from sortal.runtime.arrays import Array, Floats, Ids, Offsets
from sortal.runtime.kernels import kernel
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset, Targets
from sortal.training.splitting.duplicates import find_duplicates

SMALL_ROWS, _HUGE_ROWS = 3_000, 300_000
MOST_FOLDS, _LARGEST_FOLD = 100, 10_000
_NEWEST_SHARE = 0.3
_NEWEST_SLICES = 3


@dataclass(frozen=True, eq=False)
class Fold:
    train: Offsets
    held: Offsets
    # Where a teacher labels the training rows, each fold has its own answers and weights for all.
    taught: tuple[Targets, Floats] | None = None

    def training(self, examples: Examples) -> Examples:
        if self.taught:
            examples = replace(examples, targets=self.taught[0], weights=self.taught[1])
        return examples.take(self.train)


@dataclass(frozen=True, eq=False)
class Split:
    """It has no folds where the rows are too few, or too alike, to hold any out."""

    kind: SplitKind
    folds: tuple[Fold, ...]
    duplicates: Ids
    units: Ids  # rows that are not independent: the user's groups, or else the duplicates

    @property
    def taught(self) -> bool:
        return any(fold.taught for fold in self.folds)

    @property
    def enough(self) -> bool:
        """Whether the folds can give an estimate."""
        lone = self.kind == "newest" or any(len(own.held) > SMALL_ROWS for own in self.folds)
        return len(self.folds) >= (1 if lone else 2)


def fold_count(rows: int, fitted: Literal["one", "some", "all"]) -> int:
    """Returns how many folds to cut, by how many of them will be fitted.

    Few rows get ten, since a model on four fifths of them would be much worse. Many rows are cut
    finer, unless every fold must be fitted.
    """
    if rows <= SMALL_ROWS:
        return 5 if fitted == "one" else 10  # a lone fold must be large enough to measure on
    if fitted == "all":
        return 5 if rows < _HUGE_ROWS else 3
    return min(max(10 if fitted == "one" else 5, rows // _LARGEST_FOLD), MOST_FOLDS)


def split(dataset: Dataset, corpus: Corpus, count: int, seed: int) -> Split:
    """Cuts by date or by group if the data has them, and else at random."""
    report("Looking for duplicates")
    duplicates = find_duplicates(corpus)
    units = duplicates if dataset.groups is None else dataset.groups
    kind: SplitKind = "random" if dataset.groups is None else "groups"
    if dataset.times is not None:
        kind, folds = "newest", _newest(dataset.times, units)
    else:
        fold_of = stratified(dataset.targets, units, count, seed)
        folds = [_fold(fold_of != number, fold_of == number) for number in range(count)]
    if dataset.groups is not None:
        folds = [_without_twins(fold, duplicates) for fold in folds]
    usable = tuple(fold for fold in folds if len(fold.train) and len(fold.held))
    return Split(kind, usable, duplicates, units)


def stratified(targets: Targets, groups: Ids | None, count: int, seed: int) -> Ids:
    """Returns a shuffled fold number for each row."""
    strata = targets.task.strata(targets.values)
    _, firsts, group_of, sizes = np.unique(
        np.arange(len(targets)) if groups is None else groups, True, True, True
    )
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]  # small groups then fill the gaps
    fold_of = np.empty(len(sizes), np.int32)
    filled = np.zeros((len(targets.labels) + 1, count), np.int64)
    _deal(order, strata[firsts].astype(np.int64), sizes, filled, fold_of)
    return fold_of[group_of]


def _fold(train: Array, held: Array) -> Fold:
    return Fold(np.flatnonzero(train), np.flatnonzero(held))


def _newest(times: Offsets, units: Ids) -> list[Fold]:
    """Slices of the newest rows, each scored by a fit on what came before it.

    A group that began before a slice is not scored in it, and rows of one moment stay together.
    """
    began = np.full(units.max() + 1, times.max())
    np.minimum.at(began, units, times)
    shares = np.linspace(1 - _NEWEST_SHARE, 1, _NEWEST_SLICES + 1)[:-1]
    cuts = np.quantile(times, shares, method="higher")
    cuts = np.unique(np.maximum(cuts, times[times > times.min()].min(initial=times.max())))
    slices = np.searchsorted(cuts, times, side="right") - 1
    return [
        _fold(times < cut, (slices == number) & (began[units] >= cut))
        for number, cut in enumerate(cuts)
    ]


def _without_twins(fold: Fold, duplicates: Ids) -> Fold:
    """Joining groups through their duplicates could join all: everyone writes "thanks"."""
    held = np.zeros(len(duplicates), np.bool_)
    held[duplicates[fold.held]] = True
    return Fold(fold.train[~held[duplicates[fold.train]]], fold.held)


@kernel
def _deal(order: Offsets, strata: Offsets, sizes: Offsets, filled: Offsets, fold_of: Ids) -> None:
    """Each group goes where its label is scarcest. The last row of `filled` counts all labels."""
    for group in order:
        label, best = strata[group], 0
        for fold in range(filled.shape[1]):
            ahead = filled[label, fold] - filled[label, best]
            if ahead < 0 or (ahead == 0 and filled[-1, fold] < filled[-1, best]):
                best = fold
        fold_of[group] = best
        filled[label, best] += sizes[group]
        filled[-1, best] += sizes[group]
