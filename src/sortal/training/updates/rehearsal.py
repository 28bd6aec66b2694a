"""Stand-ins for the rows that a model was trained on, drawn from what it keeps anyway.

A vocabulary says how many rows held each term, and the weights say which labels those rows had.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.features.extras import VALUE
from sortal.features.featurizer import TermBlock
from sortal.features.matrix import Matrix
from sortal.features.weighting import curves
from sortal.learners.naive_bayes import row_sums
from sortal.runtime.arrays import Doubles, Floats, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.text.hashing import finish
from sortal.training.updates.growth import Growth

# The words of a real text go together, so its score varies more than a sum of random terms would,
# and a new label would learn to beat those alone. So a text is rehearsed in pieces, each with that
# much fewer and heavier terms. The longer the texts, the more pieces it takes.
_FEWEST_PIECES, _WORDS_A_PIECE = 4, 4
_CHARACTERS_A_WORD = 4
_COMMON_ROWS = 30  # a term in so many rows is halfway to being common
_MOST_SPREAD = 0.4  # of a common term's rows, the share that is spread over all labels
_FITTING_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class TrainingStatistics:
    """These statistics are what is known of the old rows, by the columns of the grown features."""

    rows: int
    pieces: float  # rehearsed rows for each text
    label_shares: Doubles  # for each old label; they add up to 1
    frequencies: Floats
    values: Floats  # that each feature has in a typical row

    @classmethod
    def of(cls, growth: Growth, label_rows: Doubles) -> TrainingStatistics:
        before, after = growth.before, growth.after
        rows = max(before.blocks[0].vocabulary.rows if before.blocks else int(label_rows.sum()), 1)
        frequencies = np.zeros(after.width, np.float32)
        frequencies[growth.places] = np.concatenate(
            [block.vocabulary.frequencies for block in before.blocks]
            + [np.zeros(len(before.dense or ()))]  # an embedding is drawn in another way
            + [np.full(len(extra), rows / len(extra)) for extra in before.extras],
            dtype=np.float32,
        )
        values, start = np.full(after.width, VALUE), 0
        for block in after.blocks:
            own, scales = slice(start, start + len(block)), block.weighting.scales(block.vocabulary)
            value, square = _mean_term_frequencies(block, frequencies[own] / np.float32(rows + 1))
            length = np.sqrt(np.einsum("i,i,i,i", frequencies[own], square, scales, scales) / rows)
            scales *= value
            values[own] = scales / length if block.weighting.l2 and length else scales
            values[own] *= block.weighting.factor
            start += len(block)
        label_rows = np.maximum(label_rows, 1e-3)
        pieces = max(
            max(map(_words, before.blocks), default=0) / rows / _WORDS_A_PIECE, _FEWEST_PIECES
        )
        return cls(rows, pieces, label_rows / label_rows.sum(), frequencies, values)

    @property
    def means(self) -> Floats:
        """Returns each feature's mean over the rows."""
        return self.frequencies * self.values / np.float32(self.rows)

    def draw_counts(self, texts: int, random: np.random.Generator) -> Offsets:
        """Returns, for each column, how many of so many old texts would hold it."""
        reached = self.frequencies.cumsum(dtype=np.float64) * (texts / self.rows) + random.random()
        counts: Offsets = np.diff(reached.astype(np.int64), prepend=0)
        return counts

    def take(self, columns: Offsets) -> TrainingStatistics:
        return replace(self, frequencies=self.frequencies[columns], values=self.values[columns])

    def term_shares(self, weights: Floats, counts: Offsets) -> Floats:
        """Returns how each term's rows were divided among the labels, the columns of `weights`.

        A rare term had only the labels that it speaks for. A common one turned up under all.
        Iterative proportional fitting then gives each label its due of the terms' `counts`, or a
        label of five rows would get every term that leans its way.
        """
        shares = np.maximum(weights, 0)
        totals, common = row_sums(shares), self.frequencies / (self.frequencies + _COMMON_ROWS)
        spread = np.where(totals > 0, _MOST_SPREAD * common, 1)
        shares *= ((1 - spread) / np.maximum(totals, 1e-30))[:, None]
        shares += spread[:, None] * self.label_shares.astype(np.float32)
        scales, due = np.ones(shares.shape[1], np.float32), self.label_shares * counts.sum()
        for _ in range(_FITTING_ROUNDS):
            each = counts.astype(np.float32) / np.einsum("ij,j->i", shares, scales)
            scales[:] = (due + 1) / (np.einsum("i,ij->j", each, shares) + 1)
        shares *= scales
        shares /= row_sums(shares)[:, None]
        return shares

    def rehearse(
        self, texts: int, counts: Offsets, shares: Floats, random: np.random.Generator
    ) -> tuple[Matrix, Offsets]:
        """Returns rows and their labels. A term's count is dealt to the labels by `shares`."""
        sizes = np.ceil(texts * self.pieces * self.label_shares).astype(np.int64)
        plan = counts, shares, np.append(0, sizes.cumsum()), int(random.integers(1 << 62))
        offsets = np.zeros(sizes.sum() + 1, np.int64)
        _deal(*plan, offsets[1:], np.empty(0, np.int32))
        columns = np.empty(offsets.cumsum(out=offsets)[-1], np.int32)
        _deal(*plan, offsets[:-1].copy(), columns)
        matrix = Matrix(offsets, columns, (self.values * self.pieces).take(columns), len(counts))
        return matrix, np.repeat(np.arange(len(sizes)), sizes)


def _mean_term_frequencies(block: TermBlock, chances: Floats) -> Floats:
    """Returns each term's value in a row that has it, and its share of the row's squared norm.

    A term that most rows have comes several times in each, as often as a Poisson count would.
    """
    chances, curve = np.clip(chances, 1e-6, 1 - 1e-6), curves()[block.curve]
    counts = -np.log1p(-chances) / chances
    below = counts.astype(np.int64)
    lower, upper = curve.take(below, axis=0).T, curve.take(below + 1, axis=0).T
    return np.asarray(lower + (upper - lower) * (counts - np.floor(counts)), np.float32)


def _words(block: TermBlock) -> float:
    """Returns about how many words the old texts had, counting each word once in a text."""
    vocabulary, ngrams = block.vocabulary, block.ngrams
    shortest = float(vocabulary.frequencies[vocabulary.lengths == ngrams.shortest].sum())
    return shortest if ngrams.unit == "words" else shortest / _CHARACTERS_A_WORD


@subroutine
def _chance(ticket: Scalar) -> Scalar:
    """Returns a number from 0 up to 1, always the same for one ticket."""
    return np.int64(finish(finish(np.uint64(ticket))) >> np.uint64(40)) / (1 << 24)


@kernel
def _deal(
    counts: Offsets, shares: Floats, firsts: Offsets, ticket: int, ends: Offsets, columns: Ids
) -> None:
    """Moves on each row's place in `ends`. Without `columns` to fill, that counts its terms.

    A term that goes to k of a label's rows goes to one in each k-th of them. So the rows are met
    in order, which is easy on the cache, and a repeat is easy to drop.
    """
    for term in range(len(counts)):
        due = _chance(ticket := ticket + 1)
        for label in range(shares.shape[1] if counts[term] else 0):
            due += shares[term, label] * counts[term]
            if not due >= 1:  # nor NaN, which would make any index
                continue
            dealt, last = int(due), -1
            due, stride = due - dealt, (firsts[label + 1] - firsts[label]) / dealt
            for step in range(dealt):
                row = firsts[label] + int((step + _chance(ticket := ticket + 1)) * stride)
                if row != last:
                    if len(columns):
                        columns[ends[row]] = term
                    ends[row] += 1
                last = row
