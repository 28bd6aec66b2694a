"""The decision rule, which turns a model's logits into `predicted` and `accepted`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.model.linear_kernel import KNOWN, KNOWN_WORD, NOVELTY
from sortal.model.repeats import Repeats, recognised
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids
from sortal.tables.dataset import Label
from sortal.task import SINGLE_LABEL, Task


@dataclass(frozen=True)
class Shortfall:
    """A label whose accepted held-out texts were right clearly less often than promised."""

    label: int  # its number
    accepted: int  # 0 if no text was accepted under it at all
    right: int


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

    def check(self) -> None:
        require(0 < self.precision < 1 and 0 <= self.share <= 1)
        require(self.reachable is None or 0 < self.reachable < 1)
        require(all(0 <= own.right <= own.accepted for own in self.shortfalls))

    @property
    def accepts_some(self) -> bool:
        return self.threshold is not None or self.repeat_threshold is not None

    def admits(self, confidence: Any, novelty: Any) -> Any:
        """Says which new texts are accepted. It takes arrays or single numbers."""
        threshold = math.inf if self.threshold is None else self.threshold
        return (confidence >= threshold) & (novelty <= self.max_novelty)

    def admits_repeats(self, confidence: Any) -> Any:
        return confidence >= (math.inf if self.repeat_threshold is None else self.repeat_threshold)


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
    repeats: Repeats | None = None
    needs_known_word: bool = True  # a model of format 1 accepts a text with any known term

    def decide(self, logits: Floats, evidence: Floats) -> Predictions:
        """`evidence` is what the scorer learned of each text beside its logits."""
        values, confidence = self.task.choose(logits, self.shifts)
        known = evidence[:, KNOWN] > 0
        if self.needs_known_word:
            known &= evidence[:, KNOWN_WORD] > 0
        promise, accepted = self.promise, known.copy()
        if promise is not None:
            accepted &= promise.admits(confidence, evidence[:, NOVELTY])
        if (repeats := self.repeats) is not None:
            rows, entries = recognised(evidence)
            values[rows], confidence[rows] = repeats.answers[entries], repeats.confidence[entries]
            sure = promise is None or promise.admits_repeats(confidence[rows])
            accepted[rows] = known[rows] & (repeats.corrected[entries] | sure)
        return Predictions(values, confidence, accepted)

    def decide_one(
        self, logits: Floats, evidence: Floats, labels: tuple[Label, ...]
    ) -> tuple[Any, float, bool]:
        """Does what `decide` does for a single row, and returns plain values."""
        known, known_word, novelty, repeat = evidence.tolist()[0]
        if repeat:
            found = self.decide(logits, evidence)
            given = [labels[at] for at in self.task.pairs(found.values)[1].tolist()]
            answer = given[0] if self.task.exclusive else given
            return answer, found.confidence.item(), found.accepted.item()
        predicted, confidence = self.task.choose_one(logits, self.shifts, labels)
        accepted = known > 0 and (known_word > 0 or not self.needs_known_word)
        if self.promise is not None:
            accepted = accepted and self.promise.admits(confidence, novelty)
        return predicted, confidence, accepted

    def with_repeats(self, logits: Floats, evidence: Floats) -> Floats:
        """Moves the logits of recognised texts, in place, to what their own labels say."""
        if (repeats := self.repeats) is not None:
            rows, entries = recognised(evidence)
            answers = repeats.answers[entries], repeats.confidence[entries]
            logits[rows] = self.task.with_answers(logits[rows], *answers)
        return logits

    def shifted(self, logits: Floats) -> Array:
        """Returns the scores that the choice compares, in the shape of `label_logits`."""
        shifts = (
            self.shifts[self.task.column_labels(logits)] if self.task.shortlisted else self.shifts
        )
        scores: Array = self.task.label_logits(logits) + shifts
        return scores


def highest(scores: Floats) -> Ids:
    """Returns a learner's own choice among exclusive labels, with no calibration."""
    labels: Ids = SINGLE_LABEL.label_logits(scores).argmax(axis=1).astype(np.int32)
    return labels
