"""Defines each term weighting once, for training, prediction and explanation."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sortal.features.matrix import Matrix
from sortal.features.vocabulary import Vocabulary
from sortal.runtime.arrays import Floats, Ids, Offsets, Tallies, chunks
from sortal.runtime.kernels import kernel
from sortal.runtime.threads import parallel_map
from sortal.text.ngrams import MOST_REPEATS, Counts
from sortal.text.turns import Turns

TermFrequency = Literal["binary", "counts", "sublinear"]
CURVES = ("binary", "counts", "sublinear", "additive")
_CHUNK_ENTRIES = 1 << 18


@functools.cache
def curves() -> Floats:
    """Returns, by curve and count, a term's value and its share of the row's squared norm.

    `additive` is for subwords. It takes the words of a text to be orthogonal, so that both
    a score and the squared norm are sums over words.
    """
    table = np.empty((len(CURVES), MOST_REPEATS + 1, 2), np.float32)
    fill_curves(table)
    return table


@kernel
def fill_curves(table: Floats) -> None:
    for count in range(table.shape[1]):
        damped = np.float32(1) + np.float32(np.log(max(count, 1)))
        table[0, count, 0] = table[0, count, 1] = min(count, 1)
        table[1, count, 0], table[1, count, 1] = count, count * count
        table[2, count, 0], table[2, count, 1] = damped, damped * damped
        table[3, count, 0] = table[3, count, 1] = count


@dataclass(frozen=True)
class Weighting:
    tf: TermFrequency = "sublinear"
    idf: bool = True
    l2: bool = True
    factor: float = 1.0  # of every value, after any normalising: the weight of a text column
    phrases: float = 1.0  # the factor of a term of several words, before any normalising

    def scales(self, vocabulary: Vocabulary) -> Floats:
        """Returns each column's factor: scikit-learn's smoothed idf, or 1, times `phrases`."""
        own: Floats = np.where(vocabulary.lengths > 1, np.float32(self.phrases), np.float32(1))
        if not self.idf:
            return own
        ratio = np.float32(1 + vocabulary.rows) / (vocabulary.frequencies + 1).astype(np.float32)
        own *= np.log(ratio) + np.float32(1)
        return own

    def weigh(self, counts: Counts, rows: Offsets, vocabulary: Vocabulary, curve: int) -> Matrix:
        rooms = np.append(0, (counts.offsets[rows + 1] - counts.offsets[rows]).cumsum())
        offsets = np.zeros(len(rows) + 1, np.int64)
        in_place = counts.spare and np.all(rows[1:] > rows[:-1])
        columns = counts.ids if in_place else np.empty(rooms[-1], np.int32)
        values = np.empty(rooms[-1], np.float32)
        source = counts.offsets, counts.ids, counts.counts, vocabulary.columns(counts.terms)
        rule = self.scales(vocabulary), curves()[curve], self.l2, self.factor
        pieces = chunks(rooms, _CHUNK_ENTRIES)
        placing = Turns(len(pieces))

        def weigh_piece(piece: int) -> None:
            start, stop = pieces[piece]
            bounds = offsets[start : stop + 1]
            repeats = np.empty(rooms[stop] - rooms[start], np.uint16)
            with placing.take(piece):
                _keep_known(*source, rows[start:stop], bounds, columns, repeats)
            _weigh(bounds, columns, repeats, *rule, values)

        parallel_map(weigh_piece, range(len(pieces)))
        return Matrix(offsets, columns[: offsets[-1]], values[: offsets[-1]], len(vocabulary))


@kernel
def _keep_known(
    bounds: Offsets,
    ids: Ids,
    counts: Tallies,
    column_of: Ids,
    rows: Offsets,
    offsets: Offsets,
    columns: Ids,
    repeats: Tallies,
) -> None:
    """Appends the rows' columns at `offsets[0]`, and writes their counts to `repeats`."""
    total = first = np.uint64(offsets[0])
    for place in range(len(rows)):
        for at in range(np.uint64(bounds[rows[place]]), np.uint64(bounds[rows[place] + 1])):
            columns[total] = column = column_of[np.uint32(ids[at])]
            repeats[total - first] = counts[at]
            total += np.uint64(column >= 0)
        offsets[place + 1] = total


@kernel
def _weigh(
    offsets: Offsets,
    columns: Ids,
    repeats: Tallies,
    scales: Floats,
    curve: Floats,
    l2: bool,
    factor: float,
    values: Floats,
) -> None:
    first = np.uint64(offsets[0])
    for row in range(len(offsets) - 1):
        start, end, squares = np.uint64(offsets[row]), np.uint64(offsets[row + 1]), 0.0
        for at in range(start, end):
            scale, count = scales[np.uint32(columns[at])], repeats[at - first]
            values[at] = curve[count, 0] * scale
            squares += curve[count, 1] * scale * scale
        shrink = np.float32(factor / np.sqrt(squares) if l2 else factor)
        for at in range(start, end):
            values[at] *= shrink
