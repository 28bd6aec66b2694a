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
from sortal.training.updates.growth import Growth

P = dict(power=1.0, smooth=30.0, most=0.5, prior=0.0)


@dataclass(frozen=True, eq=False)
class Past:
    """What is known of the old rows, by the columns of the grown features."""

    rows: int
    label_shares: Doubles  # of the rows, for each old label
    frequencies: Floats
    values: Floats  # that each feature has in a typical row

    @classmethod
    def of(cls, growth: Growth, label_shares: Doubles) -> Past:
        before, after = growth.before, growth.after
        rows = max(before.blocks[0].vocabulary.rows, 1)
        frequencies = np.zeros(after.width, np.float32)
        frequencies[growth.places] = np.concatenate(
            [block.vocabulary.frequencies for block in before.blocks]
            + [np.full(len(extra), rows / len(extra)) for extra in before.extras]
        )
        values, start = np.full(after.width, VALUE), 0
        for block in after.blocks:
            own, scales = slice(start, start + len(block)), block.weighting.scales(block.vocabulary)
            length = np.sqrt(np.einsum("i,i,i", frequencies[own], scales, scales) / rows)
            values[own] = scales / length if block.weighting.l2 and length else scales
            start += len(block)
        return cls(rows, label_shares, frequencies, values)

    def draw_terms(self, rows: int, random: np.random.Generator) -> Offsets:
        """The columns, in order and with repeats, that so many of the old rows would hold."""
        ends = self.frequencies.cumsum(dtype=np.float64) * (rows / self.rows)
        marks = np.arange(random.random(), ends[-1] if len(ends) else 0)
        return np.searchsorted(ends, marks, side="right")

    def term_shares(self, columns: Offsets, weights: Floats) -> Floats:
        """How each term's rows were divided among the labels; `weights` are for `columns`.

        A rare term had only the labels that it speaks for. A common one turned up under all.
        """
        prior = (self.label_shares / self.label_shares.sum()).astype(np.float32)
        shares = np.maximum(weights, 0) ** np.float32(P["power"]) * prior ** np.float32(P["prior"])
        frequencies, totals = self.frequencies[columns], row_sums(shares)
        spread = np.where(totals > 0, P["most"] * frequencies / (frequencies + P["smooth"]), 1)
        shares *= ((1 - spread) / np.maximum(totals, 1e-30))[:, None]
        shares += spread[:, None] * prior
        return shares.astype(np.float32)


def rehearse(
    terms: Offsets, shares: Floats, values: Floats, label_rows: Offsets, random: np.random.Generator
) -> tuple[Matrix, Ids]:
    """Deals each term to a label by its `shares`, then to any of that label's rows."""
    width, count = shares.shape
    ends = shares.cumsum(dtype=np.float64)
    stops = ends[count - 1 :: count]
    marks = stops[terms] - random.random(len(terms)) * np.diff(stops, prepend=0)[terms]
    labels = (np.searchsorted(ends, marks) - terms * count).clip(0, count - 1)
    firsts = label_rows.cumsum() - label_rows
    rows = firsts[labels] + (random.random(len(terms)) * label_rows[labels]).astype(np.int64)
    cells = np.sort(rows * width + terms)
    cells = cells[np.diff(cells, prepend=-1) > 0]
    offsets = np.searchsorted(cells, np.arange(label_rows.sum() + 1) * width)
    columns = (cells % max(width, 1)).astype(np.int32)
    matrix = Matrix(offsets, columns, values[columns], width)
    return matrix, np.repeat(np.arange(count, dtype=np.int32), label_rows)
