"""Stand-ins for the rows that a model was trained on, drawn from what it keeps anyway.

A vocabulary says how many rows held each term, and the weights say which labels those rows had.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.features.extras import VALUE
from sortal.features.matrix import Matrix
from sortal.learners.naive_bayes import row_sums
from sortal.runtime.arrays import Doubles, Floats, Ids, Offsets
from sortal.runtime.kernels import kernel
from sortal.training.updates.growth import Growth

# The words of a real text go together, so its score varies more than a sum of random terms would,
# and a new label would learn to beat those alone. So a text is rehearsed as this many rows, each
# with that much fewer and heavier terms.
PIECES = 4
_COMMON_ROWS = 15  # a term in so many rows is halfway to being common
_MOST_SPREAD = 0.7  # of a common term's rows, the share that is spread over all labels


@dataclass(frozen=True, eq=False)
class Past:
    """What is known of the old rows, by the columns of the grown features."""

    rows: int
    label_shares: Doubles  # for each old label; they add up to 1
    frequencies: Floats
    values: Floats  # that each feature has in a typical row

    @classmethod
    def of(cls, growth: Growth, label_rows: Doubles) -> Past:
        before, after = growth.before, growth.after
        rows = max(before.blocks[0].vocabulary.rows, 1)
        frequencies = np.zeros(after.width, np.float32)
        frequencies[growth.places] = np.concatenate(
            [block.vocabulary.frequencies for block in before.blocks]
            + [np.full(len(extra), rows / len(extra)) for extra in before.extras],
            dtype=np.float32,
        )
        values, start = np.full(after.width, VALUE), 0
        for block in after.blocks:
            own, scales = slice(start, start + len(block)), block.weighting.scales(block.vocabulary)
            length = np.sqrt(np.einsum("i,i,i", frequencies[own], scales, scales) / rows)
            values[own] = scales / length if block.weighting.l2 and length else scales
            start += len(block)
        label_rows = np.maximum(label_rows, 1e-3)
        return cls(rows, label_rows / label_rows.sum(), frequencies, values)

    def draw_terms(self, texts: int, random: np.random.Generator) -> Offsets:
        """The columns, in order and with repeats, that so many of the old texts would hold."""
        ends = self.frequencies.cumsum(dtype=np.float64)
        step = self.rows / texts
        marks = np.arange(random.random() * step, ends[-1] if len(ends) else 0, step)
        counts = np.diff(np.searchsorted(marks, ends[:-1]), prepend=0, append=len(marks))
        return np.repeat(np.arange(len(counts)), counts)

    def take(self, columns: Offsets) -> Past:
        return Past(self.rows, self.label_shares, self.frequencies[columns], self.values[columns])

    def term_shares(self, weights: Floats) -> Floats:
        """How each term's rows were divided among the labels. `weights` has a column for each.

        A rare term had only the labels that it speaks for. A common one turned up under all.
        """
        shares = np.maximum(weights, 0)
        totals, common = row_sums(shares), self.frequencies / (self.frequencies + _COMMON_ROWS)
        spread = np.where(totals > 0, _MOST_SPREAD * common, 1)
        shares *= ((1 - spread) / np.maximum(totals, 1e-30))[:, None]
        shares += spread[:, None] * self.label_shares.astype(np.float32)
        return shares

    def rehearse(
        self, texts: int, terms: Offsets, shares: Floats, random: np.random.Generator
    ) -> tuple[Matrix, Ids]:
        """Rows and their labels: each term goes to a label by `shares`, then to any of its rows."""
        width, count = shares.shape
        sizes = np.ceil(texts * PIECES * self.label_shares).astype(np.int64)
        labels, ends = np.empty(len(terms), np.int32), shares.cumsum(dtype=np.float64)
        _draw_labels(terms, random.random(len(terms)), ends.reshape(width, count), labels)
        rows = random.integers(sizes.astype(np.int32)[labels], dtype=np.int32)
        rows += (sizes.cumsum() - sizes).astype(np.int32)[labels]
        offsets, columns = np.zeros(sizes.sum() + 2, np.int64), np.empty(len(terms), np.int32)
        _gather_rows(terms, rows, np.full(len(offsets), -1, np.int32), offsets, columns)
        offsets, columns = offsets[:-1], columns[: offsets[-1]]
        matrix = Matrix(offsets, columns, (self.values * PIECES)[columns], width)
        return matrix, np.repeat(np.arange(count, dtype=np.int32), sizes)


@kernel
def _draw_labels(terms: Offsets, chances: Doubles, ends: Doubles, labels: Ids) -> None:
    """`ends` is the running total of the shares, and each term's add up to 1."""
    for at in range(len(terms)):
        label, left, mark = 0, ends.shape[1], terms[at] + chances[at]
        while left > 1:  # a binary search without a branch to mispredict
            half = left // 2
            label += half * (ends[terms[at], label + half - 1] < mark)
            left -= half
        labels[at] = label


@kernel
def _gather_rows(terms: Offsets, rows: Ids, latest: Ids, offsets: Offsets, columns: Ids) -> None:
    """A counting sort by row, which drops repeats. `offsets` has one place to spare at its end."""
    for at in range(len(terms)):
        row = rows[at]
        if latest[row] == terms[at]:
            rows[at] = -1
        else:
            latest[row] = terms[at]
            offsets[row + 2] += 1
    for row in range(1, len(offsets)):
        offsets[row] += offsets[row - 1]
    for at in range(len(terms)):
        if rows[at] >= 0:
            columns[offsets[rows[at] + 1]] = terms[at]
            offsets[rows[at] + 1] += 1
