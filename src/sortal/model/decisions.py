"""The decision rule, which turns a model's logits into `predicted` and `accepted`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.model.linear_kernel import KNOWN, NOVELTY
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids
from sortal.tables.dataset import Label
from sortal.task import SINGLE_LABEL, Task


@dataclass(frozen=True)
class Promise:
    """Texts at or above `threshold`, and no more novel than `max_novelty`, have this precision."""

    precision: float
    threshold: float | None = None  # None where the precision cannot be kept: nothing is accepted
    max_novelty: float = 1.0
    share: float = 0.0  # of held-out rows that were accepted

    def check(self) -> None:
        require(0 < self.precision < 1 and 0 <= self.share <= 1)

    def admits(self, confidence: Any, novelty: Any) -> Any:
        """Takes arrays or single numbers."""
        threshold = math.inf if self.threshold is None else self.threshold
        return (confidence >= threshold) & (novelty <= self.max_novelty)


@dataclass(frozen=True, eq=False)
class Predictions:
    values: Array  # stored as the task stores answers
    confidence: Doubles
    accepted: Bools


@dataclass(frozen=True, eq=False)
class DecisionRule:
    task: Task
    shifts: Floats  # added to each label's logit when choosing, but not to its confidence
    promise: Promise | None = None

    def decide(self, logits: Floats, evidence: Floats) -> Predictions:
        """`evidence` is what the scorer learned of each text beside its logits."""
        values, confidence = self.task.choose(logits, self.shifts)
        accepted = evidence[:, KNOWN] > 0
        if self.promise is not None:
            accepted &= self.promise.admits(confidence, evidence[:, NOVELTY])
        return Predictions(values, confidence, accepted)

    def decide_one(
        self, logits: Floats, evidence: Floats, labels: tuple[Label, ...]
    ) -> tuple[Any, float, bool]:
        """Does what `decide` does for a single row, and returns plain values."""
        predicted, confidence = self.task.choose_one(logits, self.shifts, labels)
        accepted = evidence.item(KNOWN) > 0
        if self.promise is not None:
            accepted = accepted and self.promise.admits(confidence, evidence.item(NOVELTY))
        return predicted, confidence, accepted

    def shifted(self, logits: Floats) -> Array:
        """Returns the scores that the choice compares, rows by labels."""
        scores: Array = self.task.label_logits(logits) + self.shifts
        return scores


def highest(scores: Floats) -> Ids:
    """Returns a learner's own choice among exclusive labels, with no calibration."""
    labels: Ids = SINGLE_LABEL.label_logits(scores).argmax(axis=1).astype(np.int32)
    return labels
