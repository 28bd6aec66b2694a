"""Defines a promise: the thresholds above which accepted answers are right often enough."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

from sortal.errors import require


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


@dataclass(frozen=True)
class Promise:
    """Accepted texts are right this often: new ones, and repeats, and so any mix of the two."""

    precision: float
    threshold: float | None = None  # for new texts; None where none can be shown
    max_novelty: float = 1.0  # a new text whose words are more unfamiliar is off topic
    share: float = 0.0  # of held-out rows that were accepted
    repeat_threshold: float | None = None  # for the texts that the model recognises
    reachable: float | None = None  # without a threshold, the highest precision that has one
    shortfalls: tuple[Shortfall, ...] = ()
    levels: tuple[LevelPromise, ...] = ()  # of a taxonomy; `threshold` is then the top one's

    def check(self) -> None:
        require(0 < self.precision < 1 and 0 <= self.share <= 1)
        require(self.reachable is None or 0 < self.reachable < 1)
        require(all(0 <= own.right <= own.accepted for own in self.shortfalls))

    @property
    def accepts_some(self) -> bool:
        return self.threshold is not None or self.repeat_threshold is not None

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
        """Says which new texts are accepted. It takes arrays or single numbers."""
        threshold = math.inf if self.threshold is None else self.threshold
        return (confidence >= threshold) & (novelty <= self.max_novelty)

    def admits_repeats(self, confidence: Any) -> Any:
        return confidence >= (math.inf if self.repeat_threshold is None else self.repeat_threshold)
