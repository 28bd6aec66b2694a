"""What a model says about itself."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

from sortal.errors import require


@dataclass(frozen=True)
class Estimate:
    """A score to expect on new texts, with its 95% interval."""

    metric: str
    value: float
    low: float
    high: float
    split: Literal["random", "groups", "newest"]  # how rows were held out
    rows: int  # that were scored

    def check(self) -> None:
        require(0 <= self.low <= self.value <= self.high <= 1)


@dataclass(frozen=True)
class Promise:
    """Texts at or above `threshold`, and no stranger than `strangeness`, are right this often."""

    precision: float
    threshold: float | None  # None where the precision cannot be kept: nothing is accepted
    strangeness: float
    share: float  # of held-out rows that were accepted

    def check(self) -> None:
        require(0 < self.precision < 1 and 0 <= self.share <= 1)

    def admits(self, confidence: Any, strangeness: Any) -> Any:
        """For arrays and for single numbers."""
        threshold = math.inf if self.threshold is None else self.threshold
        return (confidence >= threshold) & (strangeness <= self.strangeness)


@dataclass(frozen=True)
class Card:
    rows: int
    metric: str
    baseline: float  # its value for always guessing the commonest label
    estimate: Estimate | None
    calibrated: bool
    built: str  # ISO 8601, UTC
    versions: dict[str, str]
    label_rows: tuple[int, ...] = ()  # for each label; empty where they were not counted
    updates: int = 0  # since training; `rows` includes theirs
    feedback: int = 0  # how far into a log of corrections the updates have got

    def check(self) -> None:
        require(0 <= self.baseline <= 1)
        require(min(self.rows, self.updates, self.feedback, *self.label_rows) >= 0)
