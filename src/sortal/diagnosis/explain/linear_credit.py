"""Shares a linear score out among the tokens of each text, with nothing left over."""

from __future__ import annotations

import numpy as np

from sortal.features.featurizer import Featurizer, TermBlock
from sortal.features.matrix import Matrix
from sortal.features.weighting import CURVES, curves
from sortal.learners.base import LinearHead
from sortal.runtime.arrays import Array, Floats, Hashes, Ids, Offsets
from sortal.runtime.kernels import kernel
from sortal.runtime.lanes import prefetch
from sortal.text.character_ngrams import count_in_words
from sortal.text.index import Index, home_slot, number_of
from sortal.text.ngrams import MOST_REPEATS, lengthen
from sortal.text.tokens import Tokens

_TERMS_A_PIECE = 1 << 12


class TermWeights:
    """What each term of one block adds to the outputs, summed over the members that share it.

    A row of the table holds that, then a 0 to stand for no output, then the term's squared scale.
    """

    def __init__(self, block: TermBlock, outputs: int) -> None:
        self.block = block
        self._scales = block.weighting.scales(block.vocabulary)
        self._table = np.zeros((len(block), outputs + 2), np.float32)
        self._table[:, -1] = self._scales**2

    def add(self, featurizer: Featurizer, head: LinearHead, weight: float) -> None:
        blocks = featurizer.blocks
        start = sum(map(len, blocks[: blocks.index(self.block)]))
        factors = (head.steps * weight).astype(np.float32)
        for first in range(0, len(self.block), _TERMS_A_PIECE):
            piece = slice(first, min(first + _TERMS_A_PIECE, len(self.block)))
            rows = head.weights[start:][piece].astype(np.float32)
            self._table[piece, :-2] += rows * factors * self._scales[piece, None]

    def credit(self, tokens: Tokens, hashes: Hashes, sides: Ids) -> Floats:
        """Each token's part of the lead of output `sides[row, 0]` over `sides[row, 1]`."""
        block, ngrams = self.block, self.block.ngrams
        index, table, curve = block.vocabulary.index, self._table, block.curve
        if not len(hashes) or not len(block):
            return np.zeros(len(hashes), np.float32)
        if ngrams.unit == "words":
            lengths = ngrams.shortest, ngrams.longest
            return self._share(hashes, tokens.offsets, lengths, index, table, curve, sides)

        grams = count_in_words(tokens.units, ngrams.shortest, ngrams.longest)
        if ngrams.unit == "subwords":  # a word is then one term: the sum of its n-grams
            columns = index.find(grams.terms.hashes)[grams.ids]
            known = (grams.counts * (columns >= 0)).astype(np.float32)
            table = Matrix(grams.offsets, np.maximum(columns, 0), known, len(table)) @ table
            index, curve = Index.of(tokens.hashes), CURVES.index("binary")
            return self._share(hashes, tokens.offsets, (1, 1), index, table, curve, sides)

        # Each text becomes the run of its words' n-grams, whose parts go back to their words.
        spelled_out = np.repeat(grams.terms.hashes[grams.ids], grams.counts)
        bounds = np.append(0, grams.counts.cumsum(dtype=np.int64))[grams.offsets]
        sizes = np.diff(bounds)[tokens.ids]
        ends = np.append(0, sizes.cumsum())
        run = spelled_out[np.repeat(bounds[tokens.ids] - ends[:-1], sizes) + np.arange(ends[-1])]
        parts = self._share(run, ends[tokens.offsets], (1, 1), index, table, curve, sides)
        sums: Floats = np.add.reduceat(np.append(parts, np.float32(0)), ends[:-1]) * (sizes > 0)
        return sums

    def _share(
        self,
        hashes: Hashes,
        offsets: Offsets,
        lengths: tuple[int, int],
        index: Index,
        table: Floats,
        curve: int,
        sides: Ids,
    ) -> Floats:
        longest_row = int(np.diff(offsets).max())
        ngrams = np.empty(longest_row, np.uint64)
        room = np.empty(longest_row * lengths[1], np.int32), np.zeros(len(table), np.int32)
        rule, parts = (curves()[curve], self.block.weighting.l2), np.zeros(len(hashes), np.float32)
        sides = np.where(sides < 0, table.shape[1] - 2, sides).astype(np.int32)
        _share(hashes, offsets, *lengths, index.slots, table, *rule, sides, ngrams, *room, parts)
        return parts


def lead(scores: Array, sides: Ids) -> Array:
    """For each row, one output less another. -1 is no output, which scores 0."""
    picked = scores[np.arange(len(sides))[:, None], sides] * (sides >= 0)
    leads: Array = picked[:, 0] - picked[:, 1]
    return leads


@kernel
def _share(
    hashes: Hashes,
    offsets: Offsets,
    shortest: int,
    longest: int,
    slots: Hashes,
    table: Floats,
    curve: Floats,
    l2: bool,
    sides: Ids,
    ngrams: Hashes,
    columns: Ids,
    counts: Ids,
    parts: Floats,
) -> None:
    """A term's part is split evenly between its repeats, and a repeat's between its tokens."""
    stride = table.shape[1]
    for row in range(len(sides)):
        units, own = hashes[offsets[row] : offsets[row + 1]], parts[offsets[row] :]
        total = 0
        for length in range(1, longest + 1):
            last = lengthen(ngrams, units, np.int64(0), len(units), length)
            for at in range(last if length >= shortest else 0):
                prefetch(slots, home_slot(slots, ngrams[at]))
            for at in range(last if length >= shortest else 0):
                columns[total] = column = number_of(slots, ngrams[at])
                prefetch(table, max(column, 0) * stride + sides[row, 0])
                total += 1
        for entry in range(total):
            counts[max(columns[entry], 0)] += columns[entry] >= 0

        squares, entry = 0.0, 0
        for length in range(shortest, longest + 1):
            for at in range(len(units) - length + 1):
                column = columns[entry]
                entry += 1
                if column >= 0:
                    count = counts[column]
                    level = min(count, MOST_REPEATS)
                    squares += curve[level, 1] * table[column, stride - 1] / count
                    ahead = table[column, sides[row, 0]] - table[column, sides[row, 1]]
                    part = curve[level, 0] * ahead / (count * length)
                    for token in range(at, at + length):
                        own[token] += part
        for entry in range(total):
            counts[max(columns[entry], 0)] = 0
        if l2 and squares > 0:
            shrink = np.float32(1 / np.sqrt(squares))
            for at in range(len(units)):
                own[at] *= shrink
