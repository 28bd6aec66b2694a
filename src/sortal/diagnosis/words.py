"""Holds the tokens of many texts as arrays, with their places in the original texts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sortal.runtime.arrays import Array, Doubles, Floats, Hashes, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.text.characters import normalise_unicode
from sortal.text.index import Index
from sortal.text.places import character_spans, place_tokens
from sortal.text.preparation import Preparation
from sortal.text.tokeniser import scan
from sortal.text.tokens import Tokens

_WORTH_NAMING = 0.1  # of the weight of the text's strongest word


@dataclass(frozen=True, eq=False)
class Words:
    """Token `i` is the bytes `starts[i]:ends[i]` of `texts.data`."""

    texts: Texts
    hashes: Hashes
    starts: Offsets
    ends: Offsets

    def __len__(self) -> int:
        return len(self.hashes)

    @cached_property
    def offsets(self) -> Offsets:
        """Returns the bounds of the rows: row `i` has tokens `offsets[i]` to `offsets[i + 1]`."""
        return np.searchsorted(self.starts, self.texts.offsets)

    @cached_property
    def firsts(self) -> Offsets:
        """Returns for each token the first token of its text that is the same word."""
        index, firsts = Index(), np.empty(len(self), np.int64)
        ids = index.add(self.hashes)[0]
        _find_firsts(ids, self.offsets, np.full(len(index), -1), firsts)
        return firsts

    def totals(self, weights: Array) -> Doubles:
        """Sums each word's weights within a text at its first token, and gives the others 0."""
        return np.bincount(self.firsts, weights, len(self)).astype(np.float64, copy=False)

    def strongest(self, totals: Doubles, count: int) -> Offsets:
        """Returns a row for each text: its tokens of highest total above 0, padded with -1."""
        chosen = np.full((len(self.texts), count), -1)
        _find_strongest(totals, self.offsets, chosen)
        return chosen

    def spelling(self, token: int) -> str:
        return self.texts.data[self.starts[token] : self.ends[token]].tobytes().decode()

    @cached_property
    def characters(self) -> Offsets:
        """Returns each token's start and end among the characters of its own text."""
        return character_spans(self.texts, self.offsets, self.starts, self.ends)


Weighed = tuple[Words, Floats]  # a weight for each token


def read_words(texts: Texts, preparation: Preparation) -> tuple[Tokens, Words]:
    tokens, starts, ends = place_tokens(texts, preparation)
    return tokens, Words(texts, tokens.hashes.take(tokens.ids), starts, ends)


def read_column(inputs: Inputs, preparation: Preparation) -> tuple[Tokens, Words]:
    """Reads the text column that `preparation` names, and places its words in the joined texts."""
    tokens, words = read_words(column := inputs.column(preparation.column), preparation)
    if column is inputs.texts:
        return tokens, words
    shifts = inputs.cell_starts(preparation.column) - column.offsets[:-1]
    shifts = shifts.repeat(np.diff(tokens.offsets))
    return tokens, Words(inputs.texts, words.hashes, words.starts + shifts, words.ends + shifts)


def as_written(texts: Texts, tokens: Tokens, start: int, length: int) -> str:
    """Spells `length` tokens of one text on one line, from place `start` in `tokens.ids`."""
    row = int(np.searchsorted(tokens.offsets, start, side="right")) - 1
    found, first = scan(normalise_unicode(texts.slice(row, row + 1))), start - tokens.offsets[row]
    written = found.texts.data[found.starts[first] : found.ends[first + length - 1]]
    return " ".join(written.tobytes().decode(errors="replace").split())


def merged(first: Weighed, second: Weighed) -> Weighed:
    """Merges two tokenisations of the same texts. Tokens that overlap add their weights."""
    one, other = ((w.hashes, w.starts, w.ends, weights) for w, weights in (first, second))
    out: list[Array] = [np.empty(len(one[0]) + len(other[0]), column.dtype) for column in one]
    size = _merge(one, other, *out)
    hashes, starts, ends, weights = (column[:size] for column in out)
    return Words(first[0].texts, hashes, starts, ends), weights


@kernel
def _merge(
    one: Scalar, other: Scalar, hashes: Hashes, starts: Offsets, ends: Offsets, weights: Floats
) -> int:
    """`one` and `other` each hold four arrays like the last four, in the order of the starts."""
    left = right = size = 0
    while left < len(one[0]) or right < len(other[0]):
        if right == len(other[0]) or (left < len(one[0]) and one[1][left] <= other[1][right]):
            word, start, end, weight = one[0][left], one[1][left], one[2][left], one[3][left]
            left += 1
        else:
            word, start, end = other[0][right], other[1][right], other[2][right]
            weight = other[3][right]
            right += 1
        if size and start < ends[size - 1]:
            ends[size - 1] = max(ends[size - 1], end)
            weights[size - 1] += weight
        else:
            hashes[size], starts[size], ends[size], weights[size] = word, start, end, weight
            size += 1
    return size


@kernel
def _find_firsts(ids: Ids, offsets: Offsets, latest: Offsets, firsts: Offsets) -> None:
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            earlier = latest[ids[at]]
            firsts[at] = latest[ids[at]] = earlier if earlier >= offsets[row] else at


@kernel
def _find_strongest(totals: Doubles, offsets: Offsets, chosen: Offsets) -> None:
    count = chosen.shape[1]
    for row in range(len(chosen)):
        highest = 0.0
        for at in range(offsets[row], offsets[row + 1]):
            highest = max(highest, totals[at])
        least, held = highest * _WORTH_NAMING, 0
        for at in range(offsets[row], offsets[row + 1]):
            if totals[at] > least:
                place = min(held, count - 1)
                while place and totals[chosen[row, place - 1]] < totals[at]:
                    chosen[row, place] = chosen[row, place - 1]
                    place -= 1
                chosen[row, place] = at
                held += 1
                if held >= count:
                    least = totals[chosen[row, count - 1]]
