"""The texts that a model recognises by hash, and answers from their own labels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.errors import require
from sortal.model.column_kernel import salt_with_categories, salt_with_numbers
from sortal.model.linear_kernel import REPEAT
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Hashes, Offsets
from sortal.tables.dataset import Inputs, Targets
from sortal.text.forms import text_keys
from sortal.text.hashing import hash_whole
from sortal.text.tokens import Tokens

MOST = 1 << 23  # entries; a float32 of the scorer's evidence must hold each one's number
_CORRECTED = 0.99  # the confidence in a person's correction
AMBIGUOUS_BELOW = 0.8


@dataclass(frozen=True, eq=False)
class Repeats:
    """Has an entry for each exact text, or form of a text, that recurred or was corrected.

    A form is a text's words without punctuation and ids. The exact text is looked up first.
    """

    keys: Hashes  # in rising order, which says nothing of the rows
    answers: Array  # as the task stores them
    confidence: Doubles
    corrected: Bools  # accepted whatever a promise's threshold

    @classmethod
    def of(cls, keys: Hashes, answers: Array, confidence: Doubles, corrected: Bools) -> Repeats:
        """Of entries with one key, the first is kept."""
        kept = np.unique(keys, return_index=True)[1]
        return cls(keys[kept], answers[kept], confidence[kept], corrected[kept])

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, entries: Array) -> Repeats:
        return Repeats(*(part[entries] for part in vars(self).values()))

    def find(self, exact: Hashes, forms: Hashes) -> Offsets:
        """Returns each text's entry, or -1."""
        found = np.full(len(exact), -1)
        for keys in (forms, exact) if len(self) else ():
            places = np.minimum(np.searchsorted(self.keys, keys), len(self) - 1)
            found = np.where(self.keys[places] == keys, places, found)
        return found

    def check(self) -> None:
        require(self.keys.shape == self.confidence.shape == self.corrected.shape == (len(self),))
        require(len(self.answers) == len(self) <= MOST and np.all(self.keys[1:] > self.keys[:-1]))
        require(np.all((self.confidence > 0) & (self.confidence < 1)))


def after_update(
    old: Repeats | None, exact: Hashes, forms: Hashes, targets: Targets, corrections: bool
) -> Repeats | None:
    """Remembers corrections, the latest first. Other rows only retire an entry that they outvote.

    A text that was filed under several labels stays as doubtful as it was, whatever comes.
    """
    if old is None and not corrections:
        return None
    old = old or Repeats(exact[:0], targets.values[:0], np.empty(0), np.empty(0, np.bool_))
    answers, found = targets.task.widened(old.answers, len(targets.labels)), old.find(exact, forms)
    old, hits = Repeats(old.keys, answers, old.confidence, old.corrected), found >= 0
    doubtful = old.confidence < AMBIGUOUS_BELOW
    if not corrections:
        agree = targets.task.correct(targets.values[hits], answers[found[hits]])
        votes = np.bincount(found[hits], np.where(agree, 1, -1), len(old))
        return old.take((votes >= 0) | doubtful) or None
    was_doubtful = np.append(doubtful, False)[found]
    confidence = np.where(was_doubtful, np.append(old.confidence, 0)[found], _CORRECTED)
    new = exact, targets.values, confidence, ~was_doubtful
    both = zip(new, vars(old).values(), strict=True)
    return Repeats.of(*(np.concatenate([latest[::-1], before]) for latest, before in both))


def keys_of(inputs: Inputs, tokens: Tokens) -> tuple[Hashes, Hashes]:
    """Returns each row's exact key, which covers its extra columns, and the key of its form."""
    exact, forms = text_keys(tokens)
    return exact + salts_of(inputs) if inputs.categories or inputs.numbers else exact, forms


def salts_of(inputs: Inputs) -> Hashes:
    """Returns a hash of each row's extra columns."""
    salts = np.zeros(len(inputs), np.uint64)
    for name in sorted(inputs.categories):
        salt_with_categories(hash_whole(inputs.categories[name]), salts)
    for name in sorted(inputs.numbers):
        salt_with_numbers(np.array(inputs.numbers[name], np.float64), salts)
    return salts


def recognised(evidence: Floats) -> tuple[Offsets, Offsets]:
    """Returns the rows that the scorer recognised, and their entries."""
    rows = np.flatnonzero(evidence[:, REPEAT])
    return rows, evidence[rows, REPEAT].astype(np.int64) - 1
