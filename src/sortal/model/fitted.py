"""Defines a whole model: members, blend weights, calibration and the decision rule."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sortal.errors import SortalError, require
from sortal.features.pretrained.block import Pretrained
from sortal.features.vocabulary import Vocabulary
from sortal.learners.base import Head
from sortal.learners.centroids import CentroidHead
from sortal.learners.tree.head import TreeHead
from sortal.model.card import Card
from sortal.model.cascade import Cascade
from sortal.model.costs import Costs
from sortal.model.decisions import DecisionRule, Predictions
from sortal.model.memory import usable_bytes
from sortal.model.one_text import OneTextScorer
from sortal.model.profile import Profile
from sortal.model.promises import Promise
from sortal.model.recipe import Member
from sortal.model.scorer import Scorer, lists_words
from sortal.model.sketch import TextSketch
from sortal.model.taxonomy import first_levels
from sortal.model.tree_weights import is_listable
from sortal.runtime.arrays import Array, Doubles, Floats
from sortal.tables.assembly import without_extras
from sortal.tables.dataset import Inputs, Label, Schema
from sortal.tables.texts import Texts
from sortal.task import Task
from sortal.task.shortlists import LISTED, spread_out, unlisted_share

_CELLS_A_BATCH = 1 << 22  # of logits, so that many rows by many labels fit in memory


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Its logits are `bias` plus each member's scores times its weight in `blend`."""

    labels: tuple[Label, ...]
    members: tuple[Member, ...]
    blend: Floats
    bias: Floats
    rule: DecisionRule
    schema: Schema
    card: Card
    lexicon: Vocabulary | None = None  # the training words, for a promise or if no member has them
    sketch: TextSketch | None = None  # of the texts that it learned from
    cascade: Cascade | None = None  # with one, a member on an encoder scores only some texts
    profile: Profile | None = None  # of the rows that gave the estimate

    @property
    def task(self) -> Task:
        return self.rule.task

    @property
    def promise(self) -> Promise | None:
        return self.rule.promise

    def with_promise(self, promise: Promise | None) -> FittedModel:
        """Returns the model for an update, which cuts no path until it is measured again."""
        lexicon = self.lexicon if promise or not lists_words(self.members) else None
        rule = replace(self.rule, promise=promise, taxonomy=None, repeat_cuts=None)
        return replace(self, rule=rule, lexicon=lexicon)

    @cached_property
    def scorer(self) -> Scorer:
        parts = self.members, self.blend, self.bias, self.lexicon
        return Scorer(*parts, self.rule.repeats, self.cascade)

    def scaled(self, factor: float) -> FittedModel:
        """Returns the model with its logits multiplied by `factor`. Only costs then sway it."""
        times, is_priced = np.float32(factor), isinstance(self.rule.stakes, Costs)
        return replace(
            self,
            blend=self.blend * times,
            bias=self.bias * times,
            rule=replace(self.rule, shifts=self.rule.shifts * (1 if is_priced else times)),
            cascade=self.cascade and self.cascade.scaled(factor),
        )

    @cached_property
    def _one_text(self) -> OneTextScorer | None:
        scorer, schema = self.scorer, self.schema
        salted = scorer.recognises and (schema.categories or schema.numbers)
        listable = all(is_listable(own) and not own.featurizer.extras for own, _ in scorer.others)
        quick = listable and not salted
        return OneTextScorer(scorer.weights, schema, *scorer.others) if quick else None

    @property
    def sources(self) -> list[Pretrained]:
        """Returns the word vectors and the encoder that it reads texts with."""
        blocks = (member.featurizer.dense for member in self.members)
        return list(dict.fromkeys(block.source for block in blocks if block is not None))

    def probabilities(self, inputs: Inputs) -> Doubles:
        """Returns rows by labels. The labels off a shortlist share evenly what it leaves."""
        task, logits = self.task, self.rule.with_repeats(*self.scorer.score(inputs))
        chances, count = task.probabilities(logits), len(self.labels)
        if not task.shortlisted:
            return chances
        if 8 * len(inputs) * count > usable_bytes():
            raise SortalError(
                f"The probabilities of {count:,} labels for {len(inputs):,} texts would not fit in "
                "memory. Use model.rank(texts, k) for the likeliest labels."
            )
        labels = task.column_labels(logits)
        rest = unlisted_share(labels, chances, count)
        return spread_out(labels, chances, count, rest[:, None] * task.exclusive)

    def batches(self, inputs: Inputs) -> Iterable[Inputs]:
        """Returns at least one run of rows, each short enough to be scored at once."""
        step = min(
            _CELLS_A_BATCH // (LISTED if self.task.shortlisted else len(self.labels)), 1 << 16
        )
        if len(inputs) <= step:
            return [inputs]
        return (inputs.slice(start, start + step) for start in range(0, len(inputs), step))

    def predict(self, inputs: Inputs) -> Predictions:
        batches = [vars(self.rule.decide(*self.scorer.score(b))) for b in self.batches(inputs)]
        if len(batches) == 1:
            return Predictions(**batches[0])
        keys = [key for key, part in batches[0].items() if part is not None]
        return Predictions(**{key: np.concatenate([b[key] for b in batches]) for key in keys})

    def predict_one(self, text: Any) -> tuple[Any, float, bool] | None:
        """Takes a text or a dict. Returns None where only `predict` can do the work."""
        if (scorer := self._one_text) is None or (scored := scorer.score(text)) is None:
            return None
        if self.cascade is not None and len(self.scorer.routed(*scored)):
            return None
        return self.rule.decide_one(scored[0], scored[1], self.labels, self.schema.level_separator)

    def answers(self, chosen: Predictions) -> tuple[list[Any], Doubles]:
        """Returns `predicted` and `confidence` as users see them, with paths cut where need be."""
        names, mark = self.names(chosen.values), self.schema.level_separator
        if chosen.depths is None or chosen.path_confidence is None or mark is None:
            return names, chosen.confidence
        rows = self.rule.cut_short(chosen)
        for row, depth in zip(rows.tolist(), chosen.depths[rows].tolist(), strict=True):
            names[row] = first_levels(names[row], mark, depth)
        return names, chosen.path_confidence

    def first_answer(self, chosen: Predictions) -> tuple[Any, float, bool]:
        names, confidence = self.answers(chosen)
        return names[0], confidence.item(0), chosen.accepted.item(0)

    def names(self, values: Array) -> list[Any]:
        """Returns each row's answer as users see it."""
        return self.task.names(values, self._label_array)

    def names_or_none(self, numbers: Array) -> list[Any]:
        """Returns a label for each number, and None for -1."""
        names: list[Any] = self._label_array.take(numbers).tolist()
        return names

    def warm_up(self) -> None:
        """Builds the tables and loads the kernels, so that no prediction has to."""
        if not self.scorer.others:
            self._one_text  # noqa: B018
            empty = without_extras(Texts.from_strings([""]), self.schema)
            self.rule.decide(*self.scorer.score_quickly(empty))

    def check(self) -> None:
        outputs = self.task.outputs(len(self.labels))
        require(len(set(self.labels)) == len(self.labels) >= 1 + self.task.exclusive)
        require(len(self.members) > 0 and self.blend.shape == (len(self.members),))
        require(self.bias.shape == (outputs,) and self.rule.shifts.shape == (len(self.labels),))
        require(len(self.card.label_rows) in (0, len(self.labels)))
        require(self.promise is None or self.lexicon is not None)
        require(self.schema.level_separator != "")
        require(self.profile is None or self.profile.labels[-1] < len(self.labels))
        require(self.rule.taxonomy is None or self.schema.level_separator is not None)
        short = [own.label for own in self.promise.shortfalls] if self.promise else []
        require(all(0 <= label < len(self.labels) for label in short))
        if repeats := self.rule.repeats:
            self.task.check_answers(repeats.answers, len(self.labels))
        require(self.lexicon is None or self.lexicon.lengths.max(initial=1) == 1)
        for member in self.members:
            member.featurizer.check_columns(self.schema)
            member.check_shape(outputs)
            self._check_listing(member.head)
        if self.card.estimate and (found := self.card.estimate.found):
            require(found.label < len(self.labels))
        if cascade := self.cascade:
            require(cascade.bias.shape == (outputs,) and cascade.exclusive == self.task.exclusive)
            require(cascade.shifts.shape == (len(self.labels),))
        if self.task.shortlisted:  # a tree and, in a cascade, the centroids
            heads = [type(member.head) for member in self.members]
            require(heads == [TreeHead, CentroidHead][: 1 + bool(self.cascade)])
            require(self.members[-1].runs_transformer or not self.cascade)

    def _check_listing(self, head: Head) -> None:
        if isinstance(head, TreeHead):
            require(head.labels == len(self.labels) and self.task.shortlisted == (not head.outputs))
        if isinstance(head, CentroidHead):
            require(len(head.counts) == len(self.labels) + 1 and self.task.shortlisted)

    @cached_property
    def _label_array(self) -> Any:
        return np.fromiter((*self.labels, None), object)
