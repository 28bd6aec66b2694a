"""Keeps a sample of a model's training texts by hash, to tell them from texts that recur."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from sortal.errors import require
from sortal.runtime.arrays import Array, Bools, Bytes, Hashes, Ids

MOST_TEXTS = 16_000
_MANY = 3  # rows of a text; no more are counted
_FEWEST_HITS = 4  # distinct texts
_SIGNIFICANCE = 1e-4
_LEAST_LEAK = 0.25  # the share of training rows, in a file, that is worth failing it for
_MARGIN = 1.25  # times the hits that are due, which a little drift in the traffic can bring
_RECURRING, _PASTED = 0.15, 0.9  # shares of the texts hit that come more than once
_CLEAR_VIEW = 20  # rows of a file that the sample would cover


@dataclass(frozen=True, eq=False)
class TextSketch:
    """A bottom-k sketch has the `most` lowest hashes of the texts, and how often each occurred.

    Those are a random sample of the distinct texts, and two sketches add up exactly.
    """

    most: int = MOST_TEXTS
    rows: int = 0  # that it was drawn from
    keys: Ids = field(default_factory=lambda: np.empty(0, np.int32))  # rising
    counts: Bytes = field(default_factory=lambda: np.empty(0, np.uint8))

    @classmethod
    def of(cls, fingerprints: Hashes, most: int = MOST_TEXTS) -> TextSketch:
        """Returns the sketch of some rows, from their `Tokens.fingerprints`."""
        return cls(most, len(fingerprints))._with(*_counted(fingerprints))

    def __add__(self, other: TextSketch) -> TextSketch:
        keys, places = np.unique(np.append(self.keys, other.keys), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts))
        return replace(self, rows=self.rows + other.rows)._with(keys, counts)

    def covers(self, rows: int) -> bool:
        """Returns whether the sample would hold enough of so many training rows to judge them."""
        return len(self.keys) < self.most or rows * self.most >= _CLEAR_VIEW * self.rows

    def look_up(self, fingerprints: Hashes) -> tuple[Bools, Bools]:
        """Returns which texts it holds, and which it would hold if they had been learned."""
        keys = _keys(fingerprints)
        last = self.keys[-1] if len(self.keys) >= self.most > 0 else np.iinfo(np.int32).max
        return np.isin(keys, self.keys), (keys <= last) & (self.most > 0)

    def finds_training_rows(self, fingerprints: Hashes) -> bool:
        """Returns whether far more rows repeat a text that occurred once than new rows would.

        As many new rows as there were training rows are due to hit such texts twice for each text
        that occurred twice (Good and Turing). The training rows themselves hit every one.
        """
        keys, counts = _counted(fingerprints)
        once, twice = self.keys[self.counts == 1], np.count_nonzero(self.counts == 2)
        counts = counts[np.isin(keys, once, assume_unique=True)]
        if len(counts) < _FEWEST_HITS:
            return False
        scale = len(fingerprints) / self.rows
        due = 2 * twice * scale
        # Texts that recur here far more than they did in training show that its copies were
        # removed, and so that nothing says how many hits are due. If all do, rows were pasted.
        if _RECURRING + 2 * due / len(once) < np.mean(counts > 1) < _PASTED:
            return False
        counts = np.minimum(counts, 2 + int(2 * scale))  # one text that became common is no leak
        hits = int(counts.sum())
        if hits < max(_MARGIN * due, due + _LEAST_LEAK * (scale * len(once) - due)):
            return False
        from scipy.special import betainc

        # The hits and `twice` are both counts with noise, so this is the binomial test of two
        # Poisson rates. The hits on one text come together, and count for less.
        clump = float(np.square(counts).sum()) / hits
        odds = 2 * scale / clump
        return bool(betainc(hits / clump, twice + 1, odds / (1 + odds)) < _SIGNIFICANCE)

    def check(self) -> None:
        require(self.keys.shape == self.counts.shape == (len(self.keys),))
        require(len(self.keys) <= min(self.most, self.rows))
        require(np.all(self.keys[1:] > self.keys[:-1]))

    def _with(self, keys: Array, counts: Array) -> TextSketch:
        counts = np.minimum(counts[: self.most], _MANY).astype(np.uint8)
        return replace(self, keys=keys[: self.most].copy(), counts=counts)


def _counted(fingerprints: Hashes) -> tuple[Array, Array]:
    return np.unique(_keys(fingerprints), return_counts=True)


def _keys(fingerprints: Hashes) -> Ids:
    return (fingerprints >> np.uint64(32)).astype(np.int32)
