"""Keeps rows on disk as the columns of their words, and adds the pairs as the rows are read.

That takes a quarter of the bytes of weighted rows, so it is quicker where they are read only once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.features.featurizer import Featurizer, TermBlock
from sortal.features.matrix import Matrix
from sortal.features.weighting import curves
from sortal.runtime.arrays import Floats, Hashes, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import prefetch
from sortal.text.hashing import chain
from sortal.text.index import home_slot, number_of
from sortal.text.ngrams import MOST_REPEATS
from sortal.text.tokens import Tokens

_LOOK_AHEAD, _ONE = np.uint64(24), np.uint64(1)
_SCATTER = np.uint64(0x9E3779B1)


@dataclass(frozen=True, eq=False)
class WordPairs:
    """It gives what `block.transform` does, for words and pairs whose words are terms too."""

    block: TermBlock
    words: Hashes  # of the block's first columns, then 0 for a word that it lacks
    scales: Floats

    @staticmethod
    def suit(featurizer: Featurizer) -> bool:
        block, *others = featurizer.blocks
        ngrams, weighting = block.ngrams, block.weighting
        pairs = (ngrams.unit, ngrams.shortest, ngrams.longest) == ("words", 1, 2)
        return (
            pairs and weighting.l2 and weighting.factor == 1 and not (others or featurizer.extras)
        )

    @classmethod
    def of(cls, block: TermBlock) -> WordPairs:
        vocabulary = block.vocabulary
        words = np.append(vocabulary.hashes[vocabulary.lengths == 1], np.uint64(0))
        return cls(block, words, block.weighting.scales(vocabulary))

    def numbered(self, tokens: Tokens, rows: Offsets) -> tuple[Offsets, Ids]:
        """Returns where each of the rows starts, and their words' places in `words`."""
        columns = self.block.vocabulary.index.find(tokens.hashes)
        columns[(columns < 0) | (columns >= len(self.words))] = len(self.words) - 1
        return renumbered(tokens, rows, columns)

    def matrix(self, bounds: Offsets, words: Ids) -> Matrix:
        block, offsets = self.block, np.zeros(len(bounds), np.int64)
        columns, values = np.empty(2 * len(words), np.int32), np.empty(2 * len(words), np.float32)
        longest = int(np.diff(bounds).max(initial=0))
        seen = np.full(1 << max(4 * longest, 4_000).bit_length(), -1, np.int32)
        terms = self.words, block.vocabulary.index.slots
        _count(bounds, words, *terms, seen, offsets, columns, values)
        _weigh(offsets, columns, self.scales, curves()[block.curve], values)
        return Matrix(offsets, columns[: offsets[-1]], values[: offsets[-1]], len(block))


def renumbered(tokens: Tokens, rows: Offsets, numbers: Ids) -> tuple[Offsets, Ids]:
    """Returns where each of the rows starts, and the `numbers` of their tokens' units."""
    bounds = np.append(0, np.diff(tokens.offsets)[rows].cumsum())
    _gather(tokens.offsets, tokens.ids, rows, numbers, out := np.empty(bounds[-1], np.int32))
    return bounds, out


@kernel
def _gather(offsets: Offsets, ids: Ids, rows: Offsets, numbers: Ids, out: Ids) -> None:
    total = np.uint64(0)
    for row in rows:
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            out[total] = numbers[np.uint32(ids[at])]
            total += _ONE


@subroutine
def _pair(words: Ids, hashes: Hashes, second: Scalar) -> Scalar:
    return chain(hashes[np.uint32(words[second - _ONE])], hashes[np.uint32(words[second])])


@subroutine
def _note(
    column: Scalar, first: Scalar, total: Scalar, seen: Ids, columns: Ids, counts: Floats
) -> Scalar:
    """Counts a column in the row whose entries are `first` to `total`. Returns the new total."""
    mask = np.uint64(len(seen) - 1)
    slot = np.uint64(column) * _SCATTER >> np.uint64(8) & mask
    while seen[slot] >= first:  # an earlier row's entry stands for an empty slot
        if columns[np.uint32(seen[slot])] == column:
            counts[np.uint32(seen[slot])] += 1
            return total
        slot = (slot + _ONE) & mask
    seen[slot], columns[np.uint64(total)], counts[np.uint64(total)] = total, column, 1
    return total + 1


@kernel
def _count(
    bounds: Offsets,
    words: Ids,
    hashes: Hashes,
    slots: Hashes,
    seen: Ids,
    offsets: Offsets,
    columns: Ids,
    counts: Floats,
) -> None:
    total, last = np.int64(0), np.uint64(len(words) - 1)
    for row in range(len(bounds) - 1):
        start, end, first = np.uint64(bounds[row]), np.uint64(bounds[row + 1]), total
        for at in range(start, end):
            if words[at] < len(hashes) - 1:
                total = _note(np.int64(words[at]), first, total, seen, columns, counts)
        for at in range(start + _ONE, end):
            prefetch(slots, home_slot(slots, _pair(words, hashes, min(at + _LOOK_AHEAD, last))))
            column = number_of(slots, _pair(words, hashes, at))
            if column >= 0:
                total = _note(column, first, total, seen, columns, counts)
        offsets[row + 1] = total


@kernel
def _weigh(offsets: Offsets, columns: Ids, scales: Floats, curve: Floats, values: Floats) -> None:
    """Turns the counts in `values` into rows of length 1."""
    for row in range(len(offsets) - 1):
        start, end, squares = np.uint64(offsets[row]), np.uint64(offsets[row + 1]), np.float32(0)
        for at in range(start, end):
            count = np.uint32(min(values[at], np.float32(MOST_REPEATS)))
            values[at] = curve[count, 0] * scales[np.uint32(columns[at])]
            squares += values[at] * values[at]
        shrink = np.float32(1) / np.sqrt(squares)
        for at in range(start, end):
            values[at] *= shrink
