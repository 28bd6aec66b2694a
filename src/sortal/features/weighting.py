"""Defines each term weighting once, for training, prediction and explanation."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sortal.features.matrix import Matrix
from sortal.features.vocabulary import Vocabulary
from sortal.runtime.arrays import Floats, Ids, Offsets, Scalar, Tallies
from sortal.runtime.kernels import kernel
from sortal.text.ngrams import MOST_REPEATS, Counts

TermFrequency = Literal["binary", "counts", "sublinear"]
CURVES = ("binary", "counts", "sublinear", "additive")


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
        room = (counts.offsets[rows + 1] - counts.offsets[rows]).sum() + 1
        offsets = np.zeros(len(rows) + 1, np.int64)
        columns, values = np.empty(room, np.int32), np.empty(room, np.float32)
        source = counts.offsets, counts.ids, counts.counts, rows, vocabulary.columns(counts.terms)
        rule = self.scales(vocabulary), curves()[curve], self.l2
        total = _weigh(*source, *rule, offsets, columns, values)
        if self.factor != 1:
            values[:total] *= np.float32(self.factor)
        return Matrix(offsets, columns[:total], values[:total], len(vocabulary))


@kernel
def _weigh(
    bounds: Offsets,
    ids: Ids,
    counts: Tallies,
    rows: Offsets,
    column_of: Ids,
    scales: Floats,
    curve: Floats,
    l2: bool,
    offsets: Offsets,
    columns: Ids,
    values: Floats,
) -> Scalar:
    total = np.uint64(0)
    for place in range(len(rows)):
        first = total
        for at in range(np.uint64(bounds[rows[place]]), np.uint64(bounds[rows[place] + 1])):
            columns[total] = column = column_of[np.uint32(ids[at])]
            values[total] = counts[at]
            total += np.uint64(column >= 0)
        squares = 0.0
        for at in range(first, total):
            scale, count = scales[np.uint32(columns[at])], np.uint32(values[at])
            values[at] = curve[count, 0] * scale
            squares += curve[count, 1] * scale * scale
        if l2:
            shrink = np.float32(1 / np.sqrt(squares))
            for at in range(first, total):
                values[at] *= shrink
        offsets[place + 1] = total
    return total
