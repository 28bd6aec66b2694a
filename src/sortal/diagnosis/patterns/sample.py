"""Prepares outcomes for testing: it counts their words, and each group of duplicates once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sortal.diagnosis.chance import Strata
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.patterns.pattern import Kind, Pattern
from sortal.features.corpus import Corpus
from sortal.metrics import ratio
from sortal.model.evaluation import share_of
from sortal.runtime.arrays import Bools, Bytes, Doubles, Ids, Offsets
from sortal.runtime.kernels import kernel
from sortal.runtime.threads import Memo
from sortal.tables.dataset import Label
from sortal.tables.texts import Texts
from sortal.text.cleaners import CLEANERS

FEWEST_ROWS = 8  # of a slice that is worth testing
_EXAMPLES = 5


@dataclass(frozen=True, eq=False)
class Slice:
    """A slice is a set of rows to test. If errors guided its choice, `tests` corrects for that."""

    kind: Kind
    title: str
    advice: str
    members: Bools
    tests: float = 1  # its p-value is multiplied by this


class Sample:
    """Masks and places are over the outcomes' rows; `corpus` is over their whole data set."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes, self.wrong = outcomes, ~outcomes.right
        self.corpus = Corpus(outcomes.dataset.inputs)
        self._memo = Memo()

    def __len__(self) -> int:
        return len(self.wrong)

    @cached_property
    def duplicates(self) -> Ids:
        return self.outcomes.duplicates(self.corpus)

    @cached_property
    def counted(self) -> Offsets:
        """Returns the first row of each group of duplicates. Significance tests see only these."""
        return np.sort(np.unique(self.duplicates, return_index=True)[1])

    def by_label(self) -> Strata:
        """Stratifies by label, so that a word is not blamed for belonging to a hard label.

        A multi-label row counts under its hardest label, and by how many it has.
        """
        truth, wrong = self.outcomes.truth.take(self.counted), self.wrong[self.counted]
        if truth.task.exclusive:
            return Strata(truth.values, wrong)
        hardness = 1 + ratio(truth.support(wrong.astype(np.float32)), truth.support())
        rows, labels = truth.task.pairs(truth.values)
        order = np.lexsort((-labels, hardness.astype(np.float32)[labels]))
        hardest = np.zeros(len(truth), np.int64)
        hardest[rows[order]] = labels[order]  # the last one written stays
        return Strata(4 * hardest + np.minimum(np.bincount(rows, minlength=len(truth)), 3), wrong)

    def cleaned_share(self, cleaner: str) -> Doubles:
        """Returns the share of each text that a cleaner takes out, or adds."""
        texts = self.outcomes.inputs.texts
        before = self._memo.get(None, lambda: _visible_bytes(texts))
        after = self._memo.get(cleaner, lambda: _visible_bytes(CLEANERS[cleaner](texts)))
        return ratio(np.abs(after - before), before)

    def pattern(
        self,
        found: Slice,
        p_value: float | None,
        labels: tuple[Label, ...] = (),
        telling: Bools | None = None,
    ) -> Pattern:
        """Summarises a slice. Its examples are mistakes in `telling`, or else in all of it."""
        members = found.members
        among = members if telling is None else telling
        mistakes = self.outcomes.surest_first(among & self.wrong)
        distinct = np.sort(np.unique(self.duplicates[mistakes], return_index=True)[1])
        size, errors = int(members.sum()), int(self.wrong[members].sum())
        return Pattern(
            kind=found.kind,
            title=found.title,
            size=size,
            errors=errors,
            error_rate=errors / max(size, 1),
            rest_error_rate=share_of(self.wrong[~members]),
            p_value=p_value,
            examples=tuple(mistakes[distinct[:_EXAMPLES]].tolist()),
            advice=found.advice,
            labels=labels,
        )


def _visible_bytes(texts: Texts) -> Offsets:
    """Counts the bytes of each text that are not blank."""
    sizes = np.empty(len(texts), np.int64)
    _count_visible(texts.data, texts.offsets, sizes)
    return sizes


@kernel
def _count_visible(data: Bytes, offsets: Offsets, sizes: Offsets) -> None:
    for row in range(len(sizes)):
        size = 0
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            size += data[at] > 32
        sizes[row] = size
