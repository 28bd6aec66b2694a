"""What a model made of held-out rows, for `drift` to compare new traffic with. It holds no text."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.errors import require
from sortal.runtime.arrays import Doubles, Ids

MOST_LABELS = 200
CELLS_A_LABEL = 12
MOST_ROWS = 60_000  # so that a count is saved in two bytes


@dataclass(frozen=True)
class Rate:
    """A share, and the number of independent rows that would measure it as well."""

    value: float
    trials: float

    def check(self) -> None:
        require(0 <= self.value <= 1 and self.trials > 0)


@dataclass(frozen=True, eq=False)
class Profile:
    """Counts are out of `rows`. Each of `labels` has a place, and all others share a last one."""

    rows: int
    trials: float  # the independent rows that would say as much
    labels: Ids  # the commonest, in rising order
    totals: Ids  # for each place, the rows that have it and the rows that were given it
    cells: Ids  # true place × places + predicted place, for the commonest pairs
    counts: Ids
    doubt: float  # a new text with less confidence than this is one that the model is unsure of
    unsure: Rate
    unknown: Rate | None = None  # of a new text's words, on average

    @property
    def places(self) -> int:
        return int(self.totals.shape[1])

    def confusions(self) -> Doubles:
        """Returns true by predicted places. The pairs that were not kept share what is left."""
        table = np.bincount(self.cells, self.counts, self.places**2).reshape(-1, self.places)
        missed, added = np.maximum(self.totals - [table.sum(axis=1), table.sum(axis=0)], 0)
        whole: Doubles = table + np.outer(missed, added) / max(added.sum(), 1)
        return whole

    def check(self) -> None:
        labels = len(self.labels)
        require(self.labels.shape == (labels,) and 0 < labels <= MOST_LABELS)
        require(self.labels[0] >= 0 and np.all(self.labels[1:] > self.labels[:-1]))
        require(self.totals.shape in ((2, labels), (2, labels + 1)) and self.totals.min() >= 0)
        require(self.cells.shape == self.counts.shape == (len(self.cells),))
        require(np.all((self.cells >= 0) & (self.cells < self.places**2) & (self.counts >= 0)))
        require(self.trials > 0 and self.rows >= max(self.totals.max(), 1))


def profile_bytes(labels: int) -> int:
    """Returns the most that a profile adds to a model's file."""
    places = min(labels, MOST_LABELS) + 1
    return 750 + places * (8 + 4 * min(places, CELLS_A_LABEL))
