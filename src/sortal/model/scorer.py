"""Scores new rows with all the members of a model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sortal.features.corpus import Corpus
from sortal.features.vocabulary import Vocabulary
from sortal.learners.tree.head import TreeHead
from sortal.model.cascade import Cascade
from sortal.model.folded_weights import NO_HASHES, FoldedWeights
from sortal.model.linear_kernel import EVIDENCE_FIELDS, KNOWN, KNOWN_WORD
from sortal.model.recipe import Member
from sortal.model.repeats import Repeats, salts_of
from sortal.model.tree_weights import TreeWeights, is_searchable
from sortal.runtime.arrays import Floats, Offsets
from sortal.tables.dataset import Inputs
from sortal.task.shortlists import weighted_sum


class Scorer:
    """Linear members on words and subwords are folded into `weights`; the rest score themselves."""

    def __init__(
        self,
        members: Sequence[Member],
        blend: Floats,
        bias: Floats,
        lexicon: Vocabulary | None,
        repeats: Repeats | None = None,
        cascade: Cascade | None = None,
    ) -> None:
        folded: list[tuple[Member, float]] = []
        self.others: list[tuple[Member, float]] = []
        self.slow: list[tuple[Member, float]] = []  # score only the rows that the cascade routes
        keys = repeats.keys if repeats else NO_HASHES
        for member, weight in zip(members, blend, strict=True):
            rest = self.slow if cascade and member.runs_transformer else self.others
            in_tables = is_foldable(member) or is_searchable(member)
            (folded if in_tables else rest).append((member, weight))
        if any(map(is_searchable, members)):
            self.weights: FoldedWeights = TreeWeights(*folded[0], bias, lexicon, keys)
        else:
            self.weights = FoldedWeights(folded, bias, lexicon, keys)
        self.all_in_tables = not (self.others or self.slow)
        self.recognises, self.cascade = bool(repeats), cascade

    def folded_others(self) -> tuple[FoldedWeights, list[tuple[Member, float]]]:
        """Folds the `others` that are linear in their terms, as on chars, lemmas or SVD components.

        The scoring kernel cannot read the result. The members that are left come with it.
        """
        others = [(member.on_terms(), weight) for member, weight in self.others]
        linear = [(m, w) for m, w in others if m.featurizer.dense is None and m.linear()]
        folded = FoldedWeights(linear, 0 * self.weights.bias, None)
        return folded, [one for one in others if one not in linear]

    def score(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Returns the logits, rows by outputs, and the evidence that `linear_kernel` describes."""
        logits, evidence = self.score_quickly(inputs)
        if self.cascade and len(routed := self.routed(logits, evidence)):
            rows = Corpus(inputs.take(routed)).rows()
            logits[routed] = self.cascade.start(logits[routed])
            for member, weight in self.slow:
                logits[routed] = weighted_sum([weight], [member.scores(rows)], logits[routed])
                evidence[routed[member.knows(rows)], KNOWN] = 1
        return logits, evidence

    def routed(self, logits: Floats, evidence: Floats) -> Offsets:
        """Returns the rows that go on to the encoder, from what `score_quickly` gave."""
        assert self.cascade is not None
        return np.flatnonzero(self.cascade.routed(logits, evidence[:, KNOWN_WORD] > 0))

    def score_quickly(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Does what `score` does, up to where a cascade would turn to its encoder."""
        logits = np.tile(self.weights.bias, (len(inputs), 1))
        evidence = np.zeros((len(inputs), EVIDENCE_FIELDS), np.float32)
        salted = self.recognises and (inputs.categories or inputs.numbers)
        salts = salts_of(inputs) if salted else NO_HASHES
        for table in self.weights.tables:
            table.add_scores(inputs.column(table.preparation.column), salts, logits, evidence)
        if (inputs.categories or inputs.numbers) and len(inputs):
            for _, added in self.weights.column_logits(inputs):
                logits += added
        if self.others and (len(inputs) or isinstance(self.others[0][0].head, TreeHead)):
            rows = Corpus(inputs).rows()
            for member, weight in self.others:
                logits = weighted_sum([weight], [member.scores(rows)], logits)
                evidence[known := member.knows(rows), KNOWN] = 1
                if member.recipe.features.embedding.endswith("vectors"):  # those are whole words
                    evidence[known & (evidence[:, KNOWN_WORD] == 0), KNOWN_WORD] = 1
        return self.weights.as_logits(logits), evidence


def is_foldable(member: Member) -> bool:
    return member.featurizer.foldable and member.linear() is not None


def lists_words(members: Sequence[Member]) -> bool:
    """Returns whether the scoring kernel can tell known words by the members' own terms."""
    blocks = (
        block
        for own in members
        if is_foldable(own) or is_searchable(own)
        for block in own.featurizer.blocks
        if not block.ngrams.preparation.column
    )
    return any(block.ngrams.unit == "words" and block.ngrams.shortest == 1 for block in blocks)
