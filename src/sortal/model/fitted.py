"""A whole model: members, blend weights, calibration and thresholds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.features.pretrained.block import Pretrained
from sortal.features.vocabulary import Vocabulary
from sortal.learners.base import output_count
from sortal.model.card import Card, Promise
from sortal.model.decisions import decide, least_sure, probabilities
from sortal.model.linear_kernel import KNOWN, STRANGENESS
from sortal.model.one_text import OneTextScorer, choose_one, choose_several
from sortal.model.recipe import Member
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids
from sortal.tables.assembly import without_extras
from sortal.tables.dataset import Inputs, Label, Schema
from sortal.tables.texts import Texts

_CELLS_A_BATCH = 1 << 22  # of logits, so that many rows by many labels fit in memory


@dataclass(frozen=True, eq=False)
class Predictions:
    values: Array  # as `Targets.values`
    confidence: Doubles
    accepted: Bools
    about: Ids  # the label whose yes or no the confidence is of


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Its logits are `bias` plus each member's scores times its weight in `blend`."""

    labels: tuple[Label, ...]
    multi_label: bool
    members: tuple[Member, ...]
    blend: Floats
    bias: Floats
    shifts: Floats  # added to each label's logit when choosing
    schema: Schema
    card: Card
    promise: Promise | None = None
    lexicon: Vocabulary | None = None  # the training words, where a promise needs them

    @cached_property
    def scorer(self) -> OneTextScorer:
        return OneTextScorer(self.members, self.blend, self.bias, self.lexicon, self.schema)

    @property
    def sources(self) -> list[Pretrained]:
        """The word vectors and the encoder that it reads texts with."""
        blocks = (member.featurizer.dense for member in self.members)
        return list(dict.fromkeys(block.source for block in blocks if block is not None))

    def probabilities(self, inputs: Inputs) -> Doubles:
        return probabilities(self.scorer.score(inputs)[0], self.multi_label)

    def predict(self, inputs: Inputs) -> Predictions:
        step = min(_CELLS_A_BATCH // len(self.labels), 1 << 16)
        if len(inputs) <= step:
            return self.decide(*self.scorer.score(inputs))
        starts = range(0, len(inputs), step)
        batches = [vars(self.predict(inputs.slice(start, start + step))) for start in starts]
        return Predictions(**{key: np.concatenate([b[key] for b in batches]) for key in batches[0]})

    def decide(self, logits: Floats, evidence: Floats) -> Predictions:
        values, confidence = decide(logits, self.shifts, self.multi_label)
        accepted = evidence[:, KNOWN] > 0
        if self.promise is not None:
            accepted &= self.promise.admits(confidence, evidence[:, STRANGENESS])
        about = least_sure(logits, values) if self.multi_label else values
        return Predictions(values, confidence, accepted, about)

    def predict_one(self, text: Any) -> tuple[Any, float, bool] | None:
        """For a text or a dict. None if this model or this value needs the batch's wrapping."""
        if (scored := self.scorer.score_one(text)) is None:
            return None
        logits, evidence = scored
        predicted: Any
        if self.multi_label:
            chosen = np.empty(len(self.labels), np.int32)
            count, sure = choose_several(logits, self.shifts, chosen)
            predicted = [self.labels[label] for label in chosen[:count].tolist()]
        else:
            label, sure = choose_one(logits, self.shifts)
            predicted = self.labels[label]
        accepted = evidence.item(KNOWN) > 0
        if self.promise is not None:
            accepted = accepted and self.promise.admits(sure, evidence.item(STRANGENESS))
        return predicted, sure, accepted

    def names(self, values: Ids | Bools) -> list[Any]:
        """Each row's label or, for a multi-label model, its list of labels."""
        if not self.multi_label:
            return self.names_or_none(values)
        flat = self.names_or_none(np.nonzero(values)[1])
        ends = values.sum(axis=1).cumsum().tolist()
        return list(map(flat.__getitem__, map(slice, [0, *ends], ends)))

    def names_or_none(self, numbers: Array) -> list[Any]:
        """A label for each number, and None for -1."""
        names: list[Any] = self._label_array.take(numbers).tolist()
        return names

    def warm_up(self) -> None:
        """Builds the tables and loads the kernels, so that no prediction has to."""
        if self.scorer.all_in_tables:
            self.predict(without_extras(Texts.from_strings([""]), self.schema))

    def check(self) -> None:
        outputs = output_count(len(self.labels), self.multi_label)
        require(len(set(self.labels)) == len(self.labels) >= 2 - self.multi_label)
        require(len(self.members) > 0 and self.blend.shape == (len(self.members),))
        require(self.bias.shape == (outputs,) and self.shifts.shape == (len(self.labels),))
        require(len(self.card.label_rows) in (0, len(self.labels)))
        require((self.promise is None) == (self.lexicon is None))
        require(self.lexicon is None or self.lexicon.lengths.max(initial=1) == 1)
        for member in self.members:
            member.featurizer.check_columns(self.schema)
            member.head.check_shape(member.featurizer.width, outputs)

    @cached_property
    def _label_array(self) -> Any:
        return np.fromiter((*self.labels, None), object)
