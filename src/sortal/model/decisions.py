"""The decision rule, which turns a model's logits into `predicted` and `accepted`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.model import rule_kernel as kernels
from sortal.model.costs import Costs, FalseAlarmCap
from sortal.model.linear_kernel import EVIDENCE_FIELDS
from sortal.model.promises import Promise
from sortal.model.repeats import Repeats, recognised
from sortal.model.rule_kernel import Rule, Work
from sortal.model.taxonomy import Taxonomy, first_levels
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids, Offsets
from sortal.tables.dataset import Label
from sortal.task import SINGLE_LABEL, MultiLabel, Task, end_to_end, with_answers
from sortal.task.kernels import SIGNS, choose_cheapest
from sortal.task.rows import as_floats, new_row
from sortal.task.shortlists import LISTED

_NO_TABLE = np.empty((0, 0))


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
        if not len(costs := self._cost_table):
            return self.task.choose(logits, self.shifts)
        values, confidence = np.empty(len(logits), np.int32), np.empty(len(logits))
        chances, sums = self.task.probabilities(logits), np.empty((1, len(costs)))
        choose_cheapest(np.ascontiguousarray(chances), costs, sums, values, confidence)
        return values, confidence

    @cached_property
    def _cost_table(self) -> Doubles:
        costs = self.stakes
        table = costs.table() if isinstance(costs, Costs) and costs.needs_table else _NO_TABLE
        return np.array(table, np.float64, order="C")

    @cached_property
    def arguments(self) -> Rule:
        """Returns the rule as its kernels take it, in types that are the same for every model."""
        task, shifts, own = self.task, self.shifts, self.promise and self.promise.labels
        if task.shortlisted and not task.exclusive:
            shifts = np.full(LISTED, shifts[0])  # all labels share one
        thresholds = np.column_stack([own.thresholds, own.repeat_thresholds]) if own else _NO_TABLE
        return (
            (task.exclusive, task.shortlisted),
            np.array(shifts, np.float32),
            self._settings(),
            self._cost_table,
            np.array(thresholds, np.float64, order="C"),
            np.array(self.taxonomy.paths if self.taxonomy else _NO_TABLE, np.int32, order="C"),
            *self._remembered(),
        )

    def _settings(self) -> Doubles:
        task, promise, tree = (
            self.task,
            self.promise or Promise(None, None, math.inf),
            self.taxonomy,
        )
        settings = np.zeros(kernels.LEVELS)
        if isinstance(task, MultiLabel):
            settings[:SIGNS], settings[kernels.AT_LEAST_ONE] = task.weights, task.at_least_one
        settings[kernels.NEEDS_WORD] = self.needs_known_word
        settings[kernels.STAKES] = self.stakes is not None
        settings[kernels.TRUNK] = tree.trunk if tree else 0
        settings[kernels.MAX_NOVELTY] = np.float32(promise.max_novelty)  # as the evidence is
        settings[kernels.LEAST] = promise.least(promise.threshold)
        settings[kernels.LEAST_AGAIN] = promise.least(promise.repeat_threshold)
        return np.append(settings, promise.thresholds)

    def _remembered(self) -> tuple[Ids, Doubles, Bools]:
        if (repeats := self.repeats) is None:
            return np.empty(0, np.int32), np.empty((0, 1)), np.empty(0, np.bool_)
        answers, starts = end_to_end(self.task, repeats.answers)
        if not self.task.exclusive:
            answers = np.concatenate([starts + len(starts), answers])
        cuts: list[Array] = [own.confidence, own.depths] if (own := self.repeat_cuts) else []
        table = np.array(np.column_stack([repeats.confidence, *cuts]), np.float64, order="C")
        return answers, table, np.array(repeats.corrected, np.bool_)

    @cached_property
    def _longest(self) -> int:
        """Returns the most labels that an answer can have."""
        if self.task.exclusive:
            return 1
        if not self.task.shortlisted:
            return len(self.shifts)
        return max([LISTED, *map(len, self.repeats.answers if self.repeats else ())])

    def _new_work(self, logits: Floats) -> Work | None:
        if self.task == SINGLE_LABEL and self.stakes is None and self.taxonomy is None:
            return None
        levels = self.taxonomy.levels if self.taxonomy else 0
        return kernels.new_work(self.arguments[0], logits.shape[1], levels)

    @cached_property
    def _idle(self) -> list[tuple[Work | None, Ids]]:
        """Holds the arrays that `decide_one` works in, while no thread is using them."""
        return []

    def decide(self, logits: Floats, evidence: Floats) -> Predictions:
        """`evidence` is what the scorer learned of each text beside its logits."""
        rows, task = len(logits), self.task
        values, counts = np.empty(rows * self._longest, np.int32), np.empty(rows, np.int32)
        confidence, accepted = np.empty(rows), np.empty(rows, np.bool_)
        depths, sure = np.empty(rows, np.int32), np.empty(rows)
        found = values, counts, confidence, accepted, depths, sure
        flat, evidence = as_floats(logits), as_floats(evidence)
        end = kernels.decide_rows(self.arguments, flat, evidence, self._new_work(flat), found)
        if not task.exclusive:
            owners = np.repeat(np.arange(rows), counts)
            values = task.values_of(owners, values[:end], rows, len(self.shifts))
        return Predictions(values, confidence, accepted, *((depths, sure) if self.taxonomy else ()))

    def cut_short(self, chosen: Predictions) -> Offsets:
        """Returns the rows whose answer is a parent of their label."""
        if chosen.depths is None or self.taxonomy is None:
            return np.empty(0, np.int64)
        lengths = self.taxonomy.lengths[chosen.values]
        return np.flatnonzero(chosen.accepted & (chosen.depths < lengths))

    def decide_one(
        self, logits: Floats, evidence: Floats, labels: tuple[Label, ...], separator: str | None
    ) -> tuple[Any, float, bool]:
        """Decides a single row, and returns plain values as users see them."""
        rule, idle = self.arguments, self._idle
        exclusive, shortlisted = rule[0]
        flat = logits.view(np.float32) if shortlisted else logits
        try:
            work, numbers = own = idle.pop()
        except IndexError:
            work, numbers = own = self._new_work(flat), np.empty(self._longest, np.int32)
        count, confidence, accepted, depth = kernels.decide_first(
            rule, flat, evidence, work, numbers
        )
        answer: Any = (
            labels[numbers.item()] if exclusive else [labels[at] for at in numbers[:count].tolist()]
        )
        idle.append(own)
        if depth and separator:
            answer = first_levels(answer, separator, depth)
        return answer, confidence, accepted

    def best_labels(self, logits: Array, evidence: Floats, k: int) -> tuple[Ids, Doubles]:
        """Returns label numbers and probabilities, rows by `k`. -1 is no label.

        Of exclusive labels the chosen one comes first, though a shift may have made it win.
        """
        best, chances = np.empty((len(logits), k), np.int32), np.empty((len(logits), k))
        rule, flat = self.arguments, as_floats(logits)
        work, row = self._new_work(flat), new_row(rule[0], flat.shape[1])
        kernels.best_rows(rule, flat, as_floats(evidence), work, row, best, chances)
        return best, chances

    def next_best(
        self, logits: Array, evidence: Floats, k: int, without: Array, swayed: bool = False
    ) -> tuple[Ids, Doubles]:
        """Returns the likeliest labels but for each row's answer in `without`. -1 is no label.

        If `swayed`, the shifts change their order, but not their probabilities.
        """
        best, chances = np.empty((len(logits), k), np.int32), np.empty((len(logits), k))
        if k:
            rule, flat, evidence = self.arguments, as_floats(logits), as_floats(evidence)
            sway = np.array(self.shifts if swayed else (), np.float32)
            given, row = end_to_end(self.task, without), new_row(rule[0], flat.shape[1])
            kernels.rank_rows(rule, flat, evidence, given, sway, row, best, chances)
        return best, chances

    def runners_up(self, logits: Array, values: Array) -> Ids:
        """Returns the label that each row's logits would give in place of its answer."""
        unrecognised = np.zeros((len(logits), EVIDENCE_FIELDS), np.float32)
        return self.next_best(logits, unrecognised, 1, values, swayed=True)[0][:, 0]

    def with_repeats(self, logits: Floats, evidence: Floats) -> Floats:
        """Moves the logits of recognised texts, in place, to what their own labels say."""
        if (repeats := self.repeats) is not None:
            rows, entries = recognised(evidence)
            answers = repeats.answers[entries], repeats.confidence[entries]
            logits[rows] = with_answers(self.task, logits[rows], *answers)
        return logits


def highest(scores: Floats) -> Ids:
    """Returns a learner's own choice among exclusive labels, with no calibration."""
    labels: Ids = SINGLE_LABEL.label_logits(scores).argmax(axis=1).astype(np.int32)
    return labels
