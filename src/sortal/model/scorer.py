"""Scores new rows with all the members of a model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sortal.features.corpus import Corpus
from sortal.features.featurizer import Featurizer
from sortal.features.vocabulary import Vocabulary
from sortal.learners.base import LinearHead
from sortal.model.linear_kernel import KNOWN
from sortal.model.linear_table import LinearTable, Share
from sortal.model.recipe import Member
from sortal.runtime.arrays import Floats
from sortal.tables.dataset import Inputs
from sortal.text.preparation import Preparation


class Scorer:
    """Linear members on words and subwords are folded into tables; the rest score themselves."""

    def __init__(
        self, members: Sequence[Member], blend: Floats, bias: Floats, lexicon: Vocabulary | None
    ) -> None:
        self.bias = bias.copy()
        self.others: list[tuple[Member, float]] = []
        self.extras: list[tuple[Featurizer, Floats]] = []
        plain = Preparation()
        shares: dict[Preparation, list[Share]] = {} if lexicon is None else {plain: []}
        for member, weight in zip(members, blend, strict=True):
            head = member.linear() if member.featurizer.foldable else None
            if head is None:
                self.others.append((member, weight))
            else:
                for share in self._split(member.featurizer, head, weight):
                    shares.setdefault(share.block.ngrams.preparation, []).append(share)
        self.tables = [
            LinearTable(preparation, own, lexicon if preparation == plain else None, len(bias))
            for preparation, own in shares.items()
        ]

    def score(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Logits, rows by outputs, and the evidence that `linear_kernel` describes."""
        logits = np.tile(self.bias, (len(inputs), 1))
        evidence = np.zeros((len(inputs), 2), np.float32)
        for table in self.tables:
            table.add_scores(inputs.texts, logits, evidence)
        if len(inputs) and self.extras:
            logits += self.extra_logits(inputs)
        if len(inputs) and self.others:
            rows = Corpus(inputs).rows()
            for member, weight in self.others:
                logits += weight * member.scores(rows)
                evidence[member.knows(rows), KNOWN] = 1
        return logits, evidence

    def extra_logits(self, inputs: Inputs) -> Floats:
        """What the extra columns add, through the members that are in tables."""
        logits, rows = np.zeros((len(inputs), len(self.bias)), np.float32), Corpus(inputs).rows()
        for extras, weights in self.extras:
            logits += extras.transform(rows) @ weights
        return logits

    def _split(self, featurizer: Featurizer, head: LinearHead, weight: float) -> list[Share]:
        self.bias += weight * head.bias
        shares, start = [], 0
        for block in featurizer.blocks:
            shares.append(
                Share(block, head.weights[start : start + len(block)], weight * head.steps)
            )
            start += len(block)
        if featurizer.extras:
            weights = (head.weights[start:] * weight * head.steps).astype(np.float32)
            self.extras.append((Featurizer((), featurizer.extras), weights))
        return shares
