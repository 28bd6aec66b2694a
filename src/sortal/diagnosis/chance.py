"""Tests whether errors cluster beyond chance. Importing SciPy would take longer than the tests."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from sortal.metrics import ratio
from sortal.runtime.arrays import Array, Bools, Doubles, Offsets

LEVEL = 0.1  # the chance, at most, of reporting any pattern where errors fall at random
# How that chance is shared out. Each family divides its share among all that it tests.
SHAPES, COLUMNS, PHRASES, LABELS = 0.35, 0.1, 0.45, 0.1
_NORMAL_FROM = 1000  # a variance


class Strata:
    """A stratum holds rows of like difficulty. A slice is compared with the rest of its strata."""

    def __init__(self, numbers: Array, wrong: Bools) -> None:
        self.numbers, self.wrong = np.unique(numbers, return_inverse=True)[1], wrong
        self._sizes = np.bincount(self.numbers)
        self._errors = np.bincount(self.numbers[wrong], minlength=len(self._sizes))
        self._rates = self._errors / self._sizes

    def split_by(self, rows: Offsets) -> Strata:
        """Returns finer strata, in which a slice gets no credit for errors that `rows` explain."""
        numbers = 2 * self.numbers
        numbers[rows] += 1
        return Strata(numbers, self.wrong)

    def expected(self) -> Doubles:
        """Returns each row's probability of an error, which is its stratum's error rate."""
        return self._rates[self.numbers]

    def odds_ratio(self, rows: Offsets) -> float:
        """Returns the Mantel-Haenszel odds ratio of an error inside the slice to outside it."""
        drawn, errors = self._tallies(rows)
        others = self._errors - errors
        own = errors @ ((self._sizes - drawn - others) / self._sizes)
        return float(own / max(others @ ((drawn - errors) / self._sizes), 1e-9))

    def log_p(self, rows: Offsets) -> float:
        """Returns the log p-value of so many errors or more, by an exact stratified test."""
        drawn, errors = self._tallies(rows)
        left = ratio(self._sizes - drawn, self._sizes - 1)
        variances = drawn * self._rates * (1 - self._rates) * left
        excess, variance = errors.sum() - drawn @ self._rates, variances.sum()
        if excess <= 0 or variance == 0:
            return 0.0
        if variance < _NORMAL_FROM:
            chances = np.ones(1)
            for stratum in np.flatnonzero(variances).tolist():
                chances = np.convolve(chances, self._hypergeometric(stratum, drawn[stratum]))
            tail = chances[errors[variances > 0].sum() :].sum()
        else:
            tail = math.erfc((excess - 0.5) / math.sqrt(2 * variance)) / 2
        # Past the smallest float, only the order of slices matters.
        return math.log(tail) if tail > 1e-300 else -700 - float(excess**2 / (2 * variance))

    def _tallies(self, rows: Offsets) -> tuple[Offsets, Offsets]:
        own, count = self.numbers[rows], len(self._sizes)
        return np.bincount(own, None, count), np.bincount(own[self.wrong[rows]], None, count)

    @cached_property
    def _log_factorials(self) -> Doubles:
        return np.append(0, np.log(np.arange(1, self._sizes.max() + 1)).cumsum())

    def _hypergeometric(self, stratum: int, drawn: int) -> Doubles:
        wrong, log = self._errors[stratum], self._log_factorials
        right = self._sizes[stratum] - wrong
        counts = np.arange(max(drawn - right, 0), min(drawn, wrong) + 1)
        rest = drawn - counts
        ways = -log[counts] - log[wrong - counts] - log[rest] - log[right - rest]
        chances = np.exp(ways - ways.max())
        return np.append(np.zeros(counts[0]), chances / chances.sum())


def log_binomial_tail(hits: Array, trials: Array, chance: Array | float) -> Doubles:
    """Returns Chernoff's upper bound on the log probability of so many hits or more."""
    chance = np.clip(np.asarray(chance, np.float64), 1e-12, 1 - 1e-12)
    share = np.clip(ratio(hits.astype(np.float64), trials), chance, 1 - 1e-12)
    gap = share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))
    return np.asarray(-trials * gap)
