"""Finds the texts that recur, and scores answering each from its own labels, leaving one row out.

A file cannot tell whether its repeats will come again. So they are measured apart from new texts.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.model.repeats import MOST, Repeats
from sortal.runtime.arrays import Array, Bools, Doubles, Hashes, Offsets
from sortal.training.held_out import HeldOut, HeldOutPredictions
from sortal.training.voting import ALL, FIRST, Agreement, Votes, count_votes

_LEAST_SHARE = 0.01  # of rows that repeat; with fewer, only a promise is worth the look-ups
_PAIRS_SHARE = 0.02  # of rows in texts that occur twice; from here, one that occurs once is kept
_SURE = 0.8  # of a form that no fit has scored, for its ids to be taken as meaningless
_CORRELATED_UP_TO = 10  # rows of a text, whose errors come together when each is left out in turn
_SHUFFLES, _SHUFFLED_ROWS = 100, 2_000


@dataclass(frozen=True, eq=False)
class Recurrence:
    table: Repeats
    held: HeldOutPredictions  # the rows that the others would recognise, as those would answer
    share: float  # of the rows that were tried
    repeated: Offsets  # those of the rows that were scored as new texts which are really repeats
    keys: Hashes  # of every row: what its text is recognised by


def copies_of(keys: Array) -> Offsets:
    """Returns, for each row, how many rows have its key."""
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[places]


def find_repeats(
    every: HeldOut,
    exact: Hashes,
    forms: Hashes,
    *,
    rival: Array,
    promised: bool,
    newest: Bools | None = None,
    most: int = MOST,
) -> Recurrence | None:
    """Takes all training rows with their keys. Returns None if too few of them repeat.

    `rival` is 1 where the weights got a row right without it, 0 where wrong, and -1 if untried.
    Rows that are `newest` are answered by the older ones, and a user's group by the other groups.
    """
    used, sizes = every.weights > 0, copies_of(forms)
    tried = int(np.sum(used if newest is None else used & newest))
    if np.count_nonzero(used & (sizes > 1)) <= (0 if promised else _LEAST_SHARE * used.sum()):
        return None
    singles = bool(np.mean(sizes == 2) >= _PAIRS_SHARE)
    used &= singles | (sizes > 1)
    rows, values = every.take(used), every.targets.values[used]
    poll = _Poll(rows, singles)
    keys = poll.best_keys(exact[used], forms[used], rival[used])

    blocks = rows.units if rows.split == "groups" else np.arange(len(rows))
    whole, others = poll.votes(keys, blocks if newest is None else newest[used])
    _, first_copy, text_of = np.unique(keys, return_index=True, return_inverse=True)
    agreement = Agreement.fit(whole.counts[first_copy], poll.kinds)
    firsts = first_copy[poll.settled(whole)[first_copy]]
    firsts = firsts[np.argsort(-whole.counts[firsts, ALL], kind="stable")[:most]]
    if not len(firsts):
        return None
    answers, chances = values[whole.winners[firsts]], agreement.confidence(whole.counts[firsts])
    table = Repeats.of(keys[firsts], answers, chances, np.zeros(len(firsts), np.bool_))

    scored = poll.settled(others) & (True if newest is None else newest[used])
    if len(firsts) == most:
        scored &= np.isin(keys, table.keys)
    alone = np.arange(len(rows), dtype=np.int32)
    units = np.where(whole.counts[:, ALL] <= _CORRELATED_UP_TO, first_copy[text_of], alone)
    rows = replace(rows, duplicates=alone, units=rows.units if rows.split == "groups" else units)
    held = rows.take(scored).with_predictions(
        np.empty((scored.sum(), 0), np.float32),
        values[others.winners[scored]],
        agreement.confidence(others.counts[scored]),
    )
    every_key = exact.copy()
    every_key[used] = keys
    return Recurrence(table, held, len(held) / max(tried, 1), held.rows, every_key)


def hides_labels(table: Repeats, new: HeldOutPredictions, exact: Hashes, forms: Hashes) -> bool:
    """Returns whether the table's forms leave out what tells the label, such as an amount.

    The keys are those of the `new` rows. It is a permutation test: if ids mean nothing, the weights
    are right as often when their answers are shuffled among the rows of each form.
    """
    listed, sizes = np.isin(forms, table.keys), copies_of(forms)
    # A small form may be listed only because its rows agreed by chance, so all of those testify.
    rows = np.flatnonzero((listed | (sizes <= _CORRELATED_UP_TO)) & (sizes > copies_of(exact)))
    rows = rows[np.argsort(forms[rows], kind="stable")][:_SHUFFLED_ROWS]
    new, random = new.take(rows), np.random.default_rng(new.seed)
    orders = (np.lexsort((random.random(len(rows)), forms[rows])) for _ in range(_SHUFFLES))
    shuffled = (replace(new, predicted=new.predicted[order]) for order in orders)
    return all(own.right.sum() < new.right.sum() for own in shuffled)


class _Poll:
    """Lets rows vote on the answer for their text, under one choice of keys or another."""

    def __init__(self, rows: HeldOut, singles: bool) -> None:
        self._rows, self._singles, targets = rows, singles, rows.targets
        self._answers, self.kinds = targets.task.numbered(targets.values), len(targets.labels)
        if not targets.task.exclusive:  # each set of labels is an answer
            self.kinds = max(int(self._answers.max()) + 1, 2)

    def votes(self, keys: Hashes, blocks: Array) -> tuple[Votes, Votes]:
        """A text has a vote for each row or, with a user's groups, for each group that sent it."""
        rows, texts = self._rows, np.unique(keys, return_inverse=True)[1]
        each: Array | int = np.bincount(texts)[texts]
        if rows.split == "groups":
            pairs = texts * (int(rows.units.max()) + 1) + rows.units
            texts, each = np.unique(pairs, return_inverse=True)[1], 1
        votes = each * rows.weights / np.bincount(texts, rows.weights)[texts]
        return count_votes(keys, self._answers, votes, blocks)

    def settled(self, votes: Votes) -> Bools:
        """Returns where an answer has been seconded or, if single rows count, is the only one."""
        first, total = votes.counts[:, FIRST], votes.counts[:, ALL]
        return (first > 1.5) | (self._singles & (first > 0.5) & (total < first + 1e-6))

    def best_keys(self, exact: Hashes, forms: Hashes, rival: Array) -> Hashes:
        """Returns each row's form, or its exact key where ids or extra columns may tell a label."""
        form_of = np.unique(forms, return_inverse=True)[1]
        varied = (
            np.bincount(
                form_of[np.unique(exact, return_index=True)[1]], minlength=form_of.max() + 1
            )
            > 1
        )
        if not varied.any():
            return exact
        alone = np.arange(len(exact))
        (_, by_text), (whole, by_form) = self.votes(exact, alone), self.votes(forms, alone)
        rival = np.where(self.settled(by_text), self._right(by_text), rival)
        compared = self.settled(by_form) & (rival >= 0)
        gains = (self._right(by_form) - rival) * compared
        gained, differed = np.bincount(form_of, gains), np.bincount(form_of, np.abs(gains))
        harmless = gained >= -3 * np.sqrt(differed)
        harmless &= gained[harmless].sum() >= -2 * np.sqrt(differed[harmless].sum())
        firsts = np.unique(form_of, return_index=True)[1]
        sure = Agreement.fit(whole.counts[firsts], self.kinds).confidence(whole.counts[firsts])
        harmless &= (np.bincount(form_of, compared) > 0) | (sure >= _SURE)
        # A form that came in one spelling shows nothing itself, and goes by what the others show.
        usual = 2 * (varied & harmless)[form_of].sum() > np.count_nonzero(copies_of(forms) > 1)
        return np.where((harmless & (varied | usual))[form_of], forms, exact)

    def _right(self, votes: Votes) -> Doubles:
        right: Doubles = (self._answers[votes.winners] == self._answers).astype(np.float64)
        return right
