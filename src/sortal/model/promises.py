"""Defines a promise: the thresholds above which accepted answers are right often enough."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.runtime.arrays import Array, Bools, Doubles, Offsets
from sortal.task import Task

NEVER = 2.0  # a threshold that no confidence reaches, since a model file holds no infinity


@dataclass(frozen=True)
class Shortfall:
    """A label whose accepted held-out texts were right clearly less often than promised."""

    label: int  # its number
    accepted: int  # 0 if no text was accepted under it at all
    right: int


@dataclass(frozen=True)
class LevelPromise:
    """What a level of a taxonomy asks for, and the held-out answers that ended there."""

    threshold: float | None  # None where new texts never reach it
    share: float = 0.0
    precision: float | None = None

    def check(self) -> None:
        require(all(0 <= (own or 0) <= 1 for own in (self.threshold, self.share, self.precision)))


@dataclass(frozen=True, eq=False)
class LabelPromises:
    """The labels' own promises. Each array has an entry for every label, and 0 for no promise."""

    precisions: Doubles
    thresholds: Doubles  # for new texts; NEVER where none can be shown
    repeat_thresholds: Doubles
    rows: Offsets  # the distinct held-out texts that were given the label
    recalls: Doubles  # of the label's held-out texts, the share that got it and was accepted
    reachable: Doubles  # without a threshold, the highest precision that has one, or 0
    each: float | None = None  # what a label that an update adds is promised

    @staticmethod
    def asking(precisions: Doubles, each: float | None) -> LabelPromises:
        """Returns promises that nothing has shown yet."""
        never, none = np.where(precisions > 0, NEVER, 0.0), np.zeros(len(precisions))
        return LabelPromises(precisions, never, never, none.astype(np.int64), none, none, each)

    def check(self) -> None:
        require(all(own.shape == (self.precisions.size,) for own in self._arrays.values()))
        require(np.all((self.precisions >= 0) & (self.precisions < 1)) and self.precisions.any())
        require(self.each is None or 0 < self.each < 1)

    @property
    def _arrays(self) -> dict[str, Array]:
        return {name: own for name, own in vars(self).items() if name != "each"}

    @property
    def promised(self) -> Offsets:
        return np.flatnonzero(self.precisions)

    @property
    def named(self) -> Bools:
        """Returns which labels have a promise other than that for each."""
        marks: Bools = (self.precisions > 0) & (self.precisions != self.each)
        return marks

    @property
    def shown(self) -> Bools:
        """Returns which labels have a promise, and a threshold for new texts that keeps it."""
        return (self.precisions > 0) & (self.thresholds < NEVER)

    def widened(self, labels: int) -> LabelPromises:
        """Returns the promises among more labels."""
        added = np.full(labels - len(self.precisions), self.each or 0.0)
        more = LabelPromises.asking(added, self.each)._arrays
        both: dict[str, Any] = {k: np.append(own, more[k]) for k, own in self._arrays.items()}
        return replace(self, **both)

    def admit(self, task: Task, values: Array, confidence: Doubles, repeats: bool = False) -> Bools:
        """Says which answers reach the threshold of every label in them."""
        thresholds = self.repeat_thresholds if repeats else self.thresholds
        rows, labels = task.pairs(values)
        passed = np.ones(len(values), np.bool_)
        passed[rows[confidence[rows] < thresholds[labels]]] = False
        return passed


@dataclass(frozen=True)
class Promise:
    """Accepted texts are right this often: new ones, and repeats, and so any mix of the two."""

    precision: float | None  # of all accepted texts together; None if only labels have a promise
    threshold: float | None = None  # for new texts; None where none can be shown
    max_novelty: float = 1.0  # a new text whose words are more unfamiliar is off topic
    share: float = 0.0  # of held-out rows that were accepted
    repeat_threshold: float | None = None  # for the texts that the model recognises
    reachable: float | None = None  # without a threshold, the highest precision that has one
    shortfalls: tuple[Shortfall, ...] = ()
    levels: tuple[LevelPromise, ...] = ()  # of a taxonomy; `threshold` is then the top one's
    labels: LabelPromises | None = None  # a text must pass its labels' thresholds too

    def check(self) -> None:
        require(self.labels is not None if self.precision is None else 0 < self.precision < 1)
        require(0 <= self.share <= 1 and not (self.labels and self.levels))
        require(self.reachable is None or 0 < self.reachable < 1)
        require(all(0 <= own.right <= own.accepted for own in self.shortfalls))

    @property
    def accepts_some(self) -> bool:
        """Tells whether it accepts any text that it makes a promise about."""
        if self.precision is None and (own := self.labels):
            least = np.minimum(own.thresholds, own.repeat_thresholds)
            return bool(np.any(least[own.promised] < NEVER))
        return self.threshold is not None or self.repeat_threshold is not None

    @property
    def accepts_new(self) -> bool:
        if self.precision is None and self.labels:
            return bool(self.labels.shown.any())
        return self.threshold is not None

    def as_asked(self) -> Promise:
        """Returns the promise without the thresholds that were set for it."""
        own = self.labels and LabelPromises.asking(self.labels.precisions, self.labels.each)
        return Promise(self.precision, labels=own)

    def widened(self, labels: int) -> Promise:
        return replace(self, labels=self.labels and self.labels.widened(labels))

    @property
    def thresholds(self) -> list[float]:
        """Returns one for each level that new texts can reach."""
        return [own.threshold for own in self.levels if own.threshold is not None]

    def at_least(self, other: Promise) -> Promise:
        """Returns the promise with the higher of each pair of thresholds."""
        if self.threshold is None or other.threshold is None:
            return replace(self, threshold=None, levels=())
        levels = tuple(map(LevelPromise, map(max, self.thresholds, other.thresholds)))
        return replace(self, threshold=max(self.threshold, other.threshold), levels=levels)

    def admits(self, confidence: Any, novelty: Any) -> Any:
        """Says which new texts are accepted, labels apart. It takes arrays or single numbers."""
        return (confidence >= self.least(self.threshold)) & (novelty <= self.max_novelty)

    def admits_repeats(self, confidence: Any) -> Any:
        return confidence >= self.least(self.repeat_threshold)

    def admits_labels(
        self, task: Task, values: Array, confidence: Doubles, repeats: bool = False
    ) -> Any:
        return self.labels is None or self.labels.admit(task, values, confidence, repeats)

    def least(self, threshold: float | None) -> float:
        """Returns the confidence that one of its thresholds asks for, even if that is None."""
        if threshold is not None:
            return threshold
        return 0.0 if self.precision is None else math.inf
