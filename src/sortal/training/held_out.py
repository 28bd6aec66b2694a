"""Held-out rows as plain data. Calibration, the estimate and thresholds are functions of these.

Memory, shards, updates and reports each hold rows out in their own way, and all end here.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from sortal.areas import Areas
from sortal.metrics import AREAS, Tally, baseline, correct
from sortal.model.card import SplitKind
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids, Offsets
from sortal.tables.dataset import Dataset, Targets
from sortal.task import with_answers
from sortal.task.shortlists import LISTED, marked, shortlist

_LEAST_CHANCE = 1e-4


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Labelled rows that a fit did not learn from. Each array has an entry for each of them."""

    rows: Offsets  # their places in the data set
    targets: Targets
    weights: Doubles
    duplicates: Ids  # the same number for the copies of a text
    units: Ids  # the same number for rows that are not independent: a group, or else copies
    split: SplitKind = "random"
    seed: int = 0

    @staticmethod
    def of(
        dataset: Dataset,
        duplicates: Ids,
        rows: Offsets | None = None,
        split: SplitKind = "random",
        seed: int = 0,
    ) -> HeldOut:
        """Takes some `rows` of a data set, or all. `duplicates` numbers all of its rows."""
        weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
        units = duplicates if dataset.groups is None else dataset.groups
        every = np.arange(len(dataset)), dataset.targets, weights.astype(float), duplicates, units
        whole = HeldOut(*every, split, seed)
        return whole if rows is None else whole.take(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: Array) -> Self:
        """Keeps the rows that `places` numbers or marks."""

        def taken(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(taken, value))
            if isinstance(value, Targets):
                return value.take(places)
            return value[places] if isinstance(value, np.ndarray) else value

        return replace(self, **{name: taken(value) for name, value in vars(self).items()})

    def joined(self, other: Self) -> Self:
        """Appends other rows. It is for rows that have no list of scores."""
        both = zip(vars(self).items(), vars(other).values(), strict=True)
        arrays = {k: np.concatenate([a, b]) for (k, a), b in both if isinstance(a, np.ndarray)}
        values = np.concatenate([self.targets.values, other.targets.values])
        return replace(self, **arrays, targets=self.targets.with_values(values))  # type: ignore[arg-type]

    def log_losses(self, logits: Floats) -> Doubles:
        """Returns each row's log-loss, capped so that no one row outweighs the rest."""
        task, chances = self.targets.task, self.targets.task.probabilities(logits)
        if task.shortlisted:
            rows, labels = task.pairs(self.targets.values)
            truth = marked(logits, rows, labels)
            unlisted = np.bincount(rows, minlength=len(self)) - truth.sum(axis=1)
        else:
            truth = task.indicators(self.targets.values, np.arange(len(self.targets.labels)))
            unlisted = np.zeros(len(self), np.int64)
        right = np.where(truth, chances, 1 if task.exclusive else 1 - chances)
        return np.asarray(
            -np.log(right + _LEAST_CHANCE).sum(axis=1) - np.log(_LEAST_CHANCE) * unlisted
        )

    def bare(self) -> HeldOut:
        """Returns the rows alone, without whatever was made of them."""
        return HeldOut(*(getattr(self, field.name) for field in fields(HeldOut)))

    def with_scores(self, scores: list[Floats], folds: Ids, learnable: Bools) -> HeldOutScores:
        return HeldOutScores(**vars(self), scores=scores, folds=folds, learnable=learnable)

    def with_predictions(
        self, logits: Floats, predicted: Array, confidence: Doubles, novelty: Floats | None = None
    ) -> HeldOutPredictions:
        novelty = np.zeros(len(self), np.float32) if novelty is None else novelty
        return HeldOutPredictions(
            **vars(self), logits=logits, predicted=predicted, confidence=confidence, novelty=novelty
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOutScores(HeldOut):
    """What some members, not yet blended or calibrated, made of the rows."""

    scores: list[Array]  # for each member, rows by outputs
    folds: Ids  # the same number for rows that the same fits scored
    learnable: Bools  # False where those fits saw no row of this row's label

    def of_member(self, member: int) -> HeldOutScores:
        return replace(self, scores=[self.scores[member]])


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOutPredictions(HeldOut):
    """What a whole model made of the rows. No part of it was chosen by the row that it scored."""

    logits: Array
    predicted: Array
    confidence: Doubles
    novelty: Floats  # of the text's words to the fit; infinite where it knew none of them

    @property
    def right(self) -> Bools:
        return correct(self.targets, self.predicted)

    def without_logits(self) -> HeldOutPredictions:
        """Returns rows that can be joined to repeats, which have none."""
        return replace(self, logits=np.empty((len(self), 0), np.float32))

    def areas(self) -> Areas:
        """Rows that lack logits, as repeats do, are ranked by their answers and confidences."""
        task, logits = self.targets.task, self.logits
        if not logits.shape[1]:
            even = np.zeros((len(self), task.outputs(len(self.targets.labels))), np.float32)
            if task.shortlisted:
                even = shortlist(np.full((len(self), LISTED), -1, np.int32), even)
            logits = with_answers(task, even, self.predicted, self.confidence.clip(1e-6, 1 - 1e-6))
        return Areas(self.targets, logits, self.weights)

    def baseline(self, metric: str) -> float:
        """Returns the score of guessing. An area leaves out labels that the model lacks."""
        if metric in AREAS:
            return self.areas().baseline(metric)
        return baseline(metric, self.targets.totals(self.weights))

    def score(self, metric: str) -> float:
        """An area is NaN if no label has rows both with and without it."""
        if metric in AREAS:
            return self.areas().score(metric)
        return Tally.of(self.targets, self.predicted, self.weights).score(metric)


def learnable(held: Targets, learned_rows: Array) -> Bools:
    """Returns which rows a fit could get right. `learned_rows` is its rows of each label."""
    if not held.task.exclusive:  # each label is scored by itself, seen or not
        return np.ones(len(held), np.bool_)
    return ~held.having(np.flatnonzero(learned_rows == 0))
