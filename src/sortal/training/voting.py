"""Counts the labels of each recurring text, and says how often its commonest label will be right.

Each text has a usual answer, which its rows get at some rate. How those rates are spread is
learned from all the recurring texts together (empirical Bayes). So nine votes in ten can mean
95% among texts that only suffer slips, while 300 in 500 always mean 60%.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.runtime.arrays import Array, Doubles, Hashes, Offsets
from sortal.runtime.kernels import kernel, subroutine

_RATES = np.array([*np.linspace(0, 0.9, 37), 0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99, 0.999])
_ROUNDS = 200
_UNRELATED = np.array([1, np.pi, np.e])  # no two small sums of their multiples are equal
FIRST, SECOND, ALL = range(3)


@dataclass(frozen=True, eq=False)
class Votes:
    """Has, for each row, the votes on its text."""

    winners: Offsets  # a row that has the commonest answer
    counts: Doubles  # rows by the votes for that answer, for the runner-up, and in all


def count_votes(
    keys: Hashes, answers: Offsets, votes: Doubles, blocks: Array
) -> tuple[Votes, Votes]:
    """Returns the votes of all rows with a row's key, and of those outside the row's block."""
    order = np.lexsort((blocks, keys))
    texts, parts = keys[order], blocks[order].astype(np.int64)
    winners, counts = np.empty((2, len(keys)), np.int64), np.empty((2, len(keys), 3))
    scratch = np.zeros(answers.max() + 1), np.full(answers.max() + 1, -1), np.empty_like(order)
    _count(order, texts, parts, answers, votes, *scratch, winners, counts)
    return Votes(winners[0], counts[0]), Votes(winners[1], counts[1])


@dataclass(frozen=True, eq=False)
class Agreement:
    """The share of recurring texts whose rows get the usual answer at each of some rates."""

    answers: int  # that a text could get
    shares: Doubles

    @classmethod
    def fit(cls, counts: Doubles, answers: int) -> Agreement:
        """Takes each text's votes. One more text, of any rate, keeps a few from saying too much."""
        distinct, places = _distinct(counts[counts[:, ALL] > 1])
        texts = np.bincount(places)
        even = np.full(len(_RATES), 1 / len(_RATES))
        likelihoods, shares = cls(answers, even)._likelihoods(distinct).sum(axis=0), even
        for _ in range(_ROUNDS):
            shares = shares * (texts / (likelihoods @ shares) @ likelihoods) + even
            shares /= shares.sum()
        return cls(answers, shares)

    def confidence(self, counts: Doubles) -> Doubles:
        """Returns the chance that the next row of each text has its commonest answer."""
        distinct, places = _distinct(counts)
        chances, rates = self._likelihoods(distinct) * self.shares, self._rates
        right = chances[0] @ rates + chances[1:].sum(axis=0) @ (1 - rates) / (self.answers - 1)
        each: Doubles = right / chances.sum(axis=(0, 2))
        return each[places]

    @property
    def _rates(self) -> Doubles:
        rates: Doubles = _RATES + (1 - _RATES) / self.answers
        return rates

    def _likelihoods(self, counts: Doubles) -> Doubles:
        """Returns them by the usual answer (the commonest, the next or another), text and rate."""
        hit, miss = np.log(self._rates), np.log((1 - self._rates) / (self.answers - 1))
        usual = np.stack([counts[:, FIRST], counts[:, SECOND], 0 * counts[:, ALL]])[:, :, None]
        logs = usual * hit + (counts[:, ALL, None] - usual) * miss
        likelihoods: Doubles = np.exp(logs - logs[0].max(axis=1, keepdims=True, initial=-np.inf))
        likelihoods[2] *= self.answers - 2
        return likelihoods


def _distinct(counts: Doubles) -> tuple[Doubles, Offsets]:
    """Returns the distinct rows, to a tenth of a vote, and each row's place among them."""
    rounded = counts.round(1)
    keys = np.einsum("rc,c->r", rounded, _UNRELATED)  # `np.unique` is far slower on whole rows
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return rounded[firsts], places


@kernel
def _count(
    order: Offsets,
    texts: Hashes,
    blocks: Offsets,
    answers: Offsets,
    votes: Doubles,
    tally: Doubles,
    holders: Offsets,
    seen: Offsets,
    winners: Offsets,
    counts: Doubles,
) -> None:
    """`holders` has a row for each answer of the text at hand, and `seen` lists those answers."""
    start = 0
    while start < len(order):
        stop, kinds = start, 0
        while stop < len(order) and texts[stop] == texts[start]:
            answer = answers[order[stop]]
            if holders[answer] < 0:
                holders[answer], seen[kinds] = order[stop], answer
                kinds += 1
            tally[answer] += votes[order[stop]]
            stop += 1
        _note(order[start:stop], tally, holders, seen[:kinds], winners[0], counts[0])
        first = start
        for end in range(start + 1, stop + 1):
            if end == stop or blocks[end] != blocks[first]:
                for row in order[first:end]:
                    tally[answers[row]] -= votes[row]
                _note(order[first:end], tally, holders, seen[:kinds], winners[1], counts[1])
                for row in order[first:end]:
                    tally[answers[row]] += votes[row]
                first = end
        for answer in seen[:kinds]:
            tally[answer], holders[answer] = 0, -1
        start = stop


@subroutine
def _note(
    rows: Offsets,
    tally: Doubles,
    holders: Offsets,
    seen: Offsets,
    winners: Offsets,
    counts: Doubles,
) -> None:
    best, second, total = seen[0], 0.0, 0.0
    for answer in seen:
        total += tally[answer]
        if tally[answer] > tally[best]:
            best, second = answer, tally[best]
        elif answer != best:
            second = max(second, tally[answer])
    for row in rows:
        winners[row] = holders[best]
        counts[row, FIRST], counts[row, SECOND], counts[row, ALL] = tally[best], second, total
