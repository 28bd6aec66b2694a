"""The decision rule, which turns a model's logits into `predicted` and `accepted`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.model.costs import Costs, FalseAlarmCap
from sortal.model.linear_kernel import KNOWN, KNOWN_WORD, NOVELTY
from sortal.model.promises import Promise
from sortal.model.repeats import Repeats, recognised
from sortal.model.taxonomy import Taxonomy, depths_of, mass_at
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids, Offsets
from sortal.tables.dataset import Label
from sortal.task import SINGLE_LABEL, Task


@dataclass(frozen=True, eq=False)
class Predictions:
    values: Array  # stored as the task stores answers
    confidence: Doubles
    accepted: Bools
    # Under a promise on a taxonomy, an accepted answer is the first levels of its label's path.
    depths: Ids | None = None  # 0 where it is not accepted
    path_confidence: Doubles | None = None


@dataclass(frozen=True, eq=False)
class RepeatCuts:
    """For each entry of the repeats, the parent to give if its own label is too doubtful."""

    depths: Ids  # 0 for none
    confidence: Doubles


@dataclass(frozen=True, eq=False)
class DecisionRule:
    task: Task
    shifts: Floats  # added to each label's logit when choosing, but not to its confidence
    promise: Promise | None = None
    repeats: Repeats | None = None
    needs_known_word: bool = True  # a model of format 1 accepts a text with any known term
    taxonomy: Taxonomy | None = None  # only under a promise, which is what cuts paths short
    repeat_cuts: RepeatCuts | None = None
    stakes: Costs | FalseAlarmCap | None = None  # what set the shifts, if not the metric

    def check(self) -> None:
        if isinstance(stakes := self.stakes, Costs):
            require(len(stakes.values) == len(self.shifts))
            require(stakes.kind == "missing" or self.task == SINGLE_LABEL)
        elif stakes is not None:
            require(stakes.label < len(self.shifts))
        if own := self.promise and self.promise.labels:
            require(len(own.precisions) == len(self.shifts))
        if (tree := self.taxonomy) is not None:
            require(self.task.exclusive and len(tree.paths) == len(self.shifts))
            require(self.promise is not None and len(self.promise.levels) == tree.levels)
        if (cuts := self.repeat_cuts) is not None:
            require(cuts.depths.shape == cuts.confidence.shape == (len(self.repeats or ()),))
            require(tree is not None and np.all((cuts.depths >= 0) & (cuts.depths < tree.levels)))

    def choose(self, logits: Floats) -> tuple[Array, Doubles]:
        """Returns each row's answer, and the chance that it is right."""
        if (table := self._cost_table) is None:
            return self.task.choose(logits, self.shifts)
        chances = self.task.probabilities(logits)
        values = np.einsum("rt,tp->rp", chances, table).argmin(axis=1).astype(np.int32)
        return values, chances[np.arange(len(values)), values]

    @cached_property
    def _cost_table(self) -> Doubles | None:
        costs = self.stakes
        return costs.table() if isinstance(costs, Costs) and costs.needs_table else None

    def decide(self, logits: Floats, evidence: Floats) -> Predictions:
        """`evidence` is what the scorer learned of each text beside its logits."""
        values, confidence = self.choose(logits)
        known = evidence[:, KNOWN] > 0
        if self.needs_known_word:
            known &= evidence[:, KNOWN_WORD] > 0
        promise, accepted, tree = self.promise, known.copy(), self.taxonomy
        masses = None if tree is None else tree.masses(self.task, logits, values)
        if promise is not None:
            top = confidence if masses is None else masses[:, 0]
            accepted &= promise.admits(top, evidence[:, NOVELTY])
            accepted &= promise.admits_labels(self.task, values, confidence)
        if (repeats := self.repeats) is not None:
            rows, entries = recognised(evidence)
            values[rows], confidence[rows] = repeats.answers[entries], repeats.confidence[entries]
            if self.stakes is not None:  # a text's rarer label may be the costlier one to miss
                voted = rows[~repeats.corrected[entries]]
                moved = self.with_repeats(logits[voted], evidence[voted])
                values[voted], confidence[voted] = self.choose(moved)
            sure = promise is None or (
                promise.admits_repeats(confidence[rows])
                & promise.admits_labels(self.task, values[rows], confidence[rows], repeats=True)
            )
            accepted[rows] = known[rows] & (repeats.corrected[entries] | sure)
        whole = Predictions(values, confidence, accepted)
        return whole if masses is None else self._cut(whole, masses, evidence, known)

    def _cut(
        self, whole: Predictions, masses: Doubles, evidence: Floats, known: Bools
    ) -> Predictions:
        """Ends each answer at the deepest level that keeps the promise."""
        assert self.promise is not None and self.taxonomy is not None
        depths = depths_of(masses, self.promise.thresholds) * whole.accepted
        sure, (rows, entries) = mass_at(masses, depths), recognised(evidence)
        depths[rows] = self.taxonomy.lengths[whole.values[rows]] * whole.accepted[rows]
        sure[rows] = whole.confidence[rows]
        if (cuts := self.repeat_cuts) is not None:
            doubtful = known[rows] & ~whole.accepted[rows]
            rows, entries = rows[doubtful], entries[doubtful]
            depths[rows], sure[rows] = cuts.depths[entries], cuts.confidence[entries]
        sure = np.where(depths > 0, sure, whole.confidence)
        return Predictions(whole.values, whole.confidence, depths > 0, depths, sure)

    def cut_short(self, chosen: Predictions) -> Offsets:
        """Returns the rows whose answer is a parent of their label."""
        if chosen.depths is None or self.taxonomy is None:
            return np.empty(0, np.int64)
        lengths = self.taxonomy.lengths[chosen.values]
        return np.flatnonzero(chosen.accepted & (chosen.depths < lengths))

    def decide_one(
        self, logits: Floats, evidence: Floats, labels: tuple[Label, ...]
    ) -> tuple[Any, float, bool]:
        """Does what `decide` does for a single row, and returns plain values. It cuts no path."""
        known, known_word, novelty, repeat = evidence.tolist()[0]
        if repeat or self._cost_table is not None or (self.promise and self.promise.labels):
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


def highest(scores: Floats) -> Ids:
    """Returns a learner's own choice among exclusive labels, with no calibration."""
    labels: Ids = SINGLE_LABEL.label_logits(scores).argmax(axis=1).astype(np.int32)
    return labels
