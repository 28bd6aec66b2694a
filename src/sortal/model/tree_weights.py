"""Lets the scoring kernel search a label tree, straight from a text's bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from sortal.features.featurizer import TermBlock
from sortal.features.vocabulary import Vocabulary
from sortal.learners.tree.head import TreeHead
from sortal.model import linear_kernel as layout
from sortal.model.folded_weights import NO_HASHES, FoldedWeights, LinearTable, Summands, TermWeights
from sortal.model.recipe import Member
from sortal.runtime.arrays import Array, Floats, Hashes, Ids
from sortal.task.shortlists import ENTRY, LISTED
from sortal.text.preparation import Preparation

LISTED_A_BYTE = 256  # numbers that `listing_tables` may write, of which a feature takes two


def is_listable(member: Member) -> bool:
    """Returns whether it gives shortlists, and the scoring kernel can find all its terms."""
    head, featurizer = member.head, member.featurizer
    exact = featurizer.width < 1 << 24  # a float32 must hold each column's number
    return isinstance(head, TreeHead) and not head.outputs and exact and featurizer.foldable


def is_searchable(member: Member) -> bool:
    """Returns whether it is listable, and one reading of the text finds all its features."""
    # Dropping punctuation changes neither a text's novelty nor the keys of repeats.
    own = {block.ngrams.preparation for block in member.featurizer.blocks}
    plain = own in ({Preparation()}, {Preparation(drop_punctuation=True)})
    return is_listable(member) and plain and not member.featurizer.extras


def listing_tables(member: Member) -> list[TreeTable]:
    """Returns a table for each reading, which lists its features and searches no tree."""
    every, head, tables = member.featurizer.blocks, member.head, []
    assert isinstance(head, TreeHead)
    empty = tuple(own[:0] if isinstance(own, np.ndarray) else own for own in head.arguments)
    for preparation in dict.fromkeys(block.ngrams.preparation for block in every):
        blocks = [block for block in every if block.ngrams.preparation == preparation]
        listing = empty, np.float32(blocks[0].weighting.factor), np.float32(0)
        tables.append(TreeTable(member, blocks, None, NO_HASHES, listing))
    return tables


class TreeWeights(FoldedWeights):
    """Its kernel writes a shortlist over each row of scores, with a label and a logit by turns."""

    def __init__(
        self,
        member: Member,
        weight: float,
        bias: Floats,
        lexicon: Vocabulary | None,
        repeats: Hashes,
    ) -> None:
        super().__init__([], np.zeros(2 * LISTED, np.float32), None)
        blocks, head = member.featurizer.blocks, member.head
        assert isinstance(head, TreeHead)
        self.tables = [
            TreeTable(
                member, blocks, lexicon, repeats, (head.arguments, np.float32(weight), bias[0])
            )
        ]

    def as_logits(self, scores: Floats) -> Array:
        return scores.view(ENTRY)


class TreeTable(LinearTable):
    """In place of a weight, each term has its column among the member's features, plus 1."""

    sums_words: ClassVar[bool] = False

    def __init__(
        self,
        member: Member,
        blocks: Sequence[TermBlock],
        lexicon: Vocabulary | None,
        repeats: Hashes,
        tree: Any,
    ) -> None:
        """`blocks` are those of the member that share one preparation."""
        every = member.featurizer.blocks
        self._starts = dict(zip(every, np.cumsum([0, *map(len, every)]).tolist(), strict=False))
        channels: dict[TermBlock, Summands] = {block: [] for block in blocks}
        super().__init__(blocks[0].ngrams.preparation, channels, lexicon, repeats, 1)
        self.arguments = *self.arguments[:-1], tree

    def _fill(self, row: Array, block: TermBlock, summands: Summands, numbers: Ids) -> TermWeights:
        of_words = block.ngrams.unit == "words"
        place = (layout.BASE, layout.TERMS) if of_words else (layout.GRAM_BASE, layout.GRAMS)
        own = self._rows(row[place[0]], row[place[1]])
        own[numbers, 0] = self._starts[block] + 1 + np.arange(len(numbers))
        own[numbers, 1] = block.weighting.scales(block.vocabulary) ** 2
        return TermWeights(block, self._index if of_words else self._gram_index, own)
