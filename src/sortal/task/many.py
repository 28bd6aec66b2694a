"""The tasks for very many labels, in which nothing has a column for every label.

Their logits are shortlists, and their probabilities have a column for each place in those.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, ClassVar

import numpy as np

from sortal.errors import require
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids, Offsets
from sortal.task import MULTI_LABEL, SINGLE_LABEL, MultiLabel, SingleLabel, Task
from sortal.task.kernels import choose_listed
from sortal.task.shortlists import LISTED

MANY_LABELS = 500  # past this, training uses these tasks and a label tree
_NO_SHIFTS = np.zeros(LISTED, np.float32)


class _Shortlisted:
    shortlisted: ClassVar[bool] = True

    def outputs(self, labels: int) -> int:
        return 1  # one bias serves all labels

    def label_logits(self, logits: Array) -> Array:
        scores: Array = logits["score"]
        return scores

    def column_labels(self, logits: Array) -> Ids:
        labels: Ids = logits["label"]
        return labels


@dataclass(frozen=True)
class OneOfMany(_Shortlisted, SingleLabel):
    """That the label is none of those listed has a logit of 0, so probabilities add up to less."""

    def probabilities(self, logits: Floats) -> Doubles:
        return SINGLE_LABEL.probabilities(_with_rest(logits))[:, :-1]

    def choose(self, logits: Array, shifts: Floats) -> tuple[Array, Doubles]:
        predicted, confidence = np.empty(len(logits), np.int32), np.empty(len(logits))
        scores, labels = _with_rest(logits), logits["label"].copy()
        chances = SINGLE_LABEL.probabilities(scores)
        choose_listed(scores, labels, shifts, chances, predicted, confidence)
        return predicted, confidence


@dataclass(frozen=True)
class SomeOfMany(_Shortlisted, MultiLabel):
    """`values` is an array of objects: for each row, a tuple of its label numbers in order."""

    @property
    def _by_place(self) -> MultiLabel:
        return MultiLabel(self.at_least_one, self.weights)

    def probabilities(self, logits: Floats) -> Doubles:
        return MULTI_LABEL.probabilities(self.label_logits(logits))

    def signs_of_success(self, logits: Array, shifts: Floats) -> tuple[Array, Doubles]:
        """All labels share one shift, since few have the held-out rows to set their own."""
        scores, even = np.ascontiguousarray(logits["score"]), _NO_SHIFTS + shifts[0]
        chosen, signs = self._by_place.signs_of_success(scores, even)
        rows, places = np.nonzero(chosen)
        return self.values_of(rows, logits["label"][rows, places], len(logits), len(shifts)), signs

    def values_of(self, rows: Array, labels: Array, count: int, known: int) -> Array:
        owners, ordered = np.divmod(np.unique(rows.astype(np.int64) * known + labels), known)
        return label_sets(ordered, np.bincount(owners, minlength=count))

    def correct(self, truth: Array, predicted: Array) -> Bools:
        same: Bools = truth == predicted
        return same

    def shared(self, truth: Array, predicted: Array) -> Array:
        both = (
            tuple(n for n in own if n in other) for own, other in zip(predicted, truth, strict=True)
        )
        return np.fromiter(both, object, len(truth))

    def confusions(self, truth: Array, predicted: Array, labels: int) -> tuple[Offsets, Offsets]:
        cells = [
            missed * labels + added
            for right, given in zip(truth, predicted, strict=True)
            for added in given
            if added not in right
            for missed in right
            if missed not in given
        ]
        return np.unique(np.array(cells, np.int64), return_counts=True)

    def pairs(self, values: Array) -> tuple[Offsets, Array]:
        sizes = np.fromiter(map(len, values), np.int64, len(values))
        labels = np.fromiter(chain.from_iterable(values), np.int64, sizes.sum())
        return np.repeat(np.arange(len(values)), sizes), labels

    def indicators(self, values: Array, numbers: Array) -> Bools:
        rows, labels = self.pairs(values)
        wanted, marks = np.isin(labels, numbers), np.zeros((len(values), len(numbers)), np.bool_)
        order = np.argsort(numbers)
        marks[rows[wanted], order[np.searchsorted(numbers, labels[wanted], sorter=order)]] = True
        return marks

    def support(self, values: Array, labels: int, weights: Array | None = None) -> Array:
        rows, numbers = self.pairs(values)
        return np.bincount(numbers, None if weights is None else weights[rows], labels)

    def sole_labels(self, values: Array) -> Array:
        return np.fromiter(
            (own[0] if len(own) == 1 else -1 for own in values), np.int64, len(values)
        )

    def strata(self, values: Array) -> Array:
        rows, labels = self.pairs(values)
        commonest_first = np.argsort(-np.bincount(labels)[labels], kind="stable")
        rarest = np.zeros(len(values), np.int64)
        rarest[rows[commonest_first]] = labels[commonest_first]  # the last one written stays
        return rarest

    def numbered(self, values: Array) -> Offsets:
        numbers: dict[tuple[int, ...], int] = {}
        return np.fromiter(
            (numbers.setdefault(own, len(numbers)) for own in values), np.int64, len(values)
        )

    def widened(self, values: Array, labels: int) -> Array:
        return values

    def names(self, values: Array, names: Array) -> list[Any]:
        return [[names[label] for label in own] for own in values]

    def check_answers(self, values: Array, labels: int) -> None:
        require(values.ndim == 1 and values.dtype == object)
        require(all(0 <= label < labels for label in chain.from_iterable(values)))


def label_sets(labels: Array, sizes: Array) -> Array:
    """Returns the `values` in which each row has the next `sizes` of `labels`."""
    used, places = np.unique(labels, return_inverse=True)
    flat = used.astype(object)[places].tolist()  # one Python number for each label, not each use
    spans = pairwise([0, *sizes.cumsum().tolist()])
    return np.fromiter((tuple(flat[start:stop]) for start, stop in spans), object, len(sizes))


def task_for(exclusive: bool, shortlisted: bool) -> Task:
    if shortlisted:
        return OneOfMany() if exclusive else SomeOfMany()
    return SINGLE_LABEL if exclusive else MULTI_LABEL


def _with_rest(logits: Array) -> Floats:
    wide = np.zeros((len(logits), LISTED + 1), np.float32)
    wide[:, :-1] = logits["score"]
    return wide


def listing(logits: Array, rows: Offsets, labels: Array) -> tuple[Array, Offsets]:
    """Returns shortlists in which these labels replace the worst, if absent, and their places."""
    logits = logits.copy()
    is_there = logits["label"][rows] == labels[:, None]
    places, absent = is_there.argmax(axis=1), ~is_there.any(axis=1)
    needed = np.zeros(logits.shape, np.bool_)
    needed[rows[~absent], places[~absent]] = True
    spare = np.argsort(np.where(needed, np.inf, logits["score"]), axis=1, kind="stable")
    own = rows[absent]
    places[absent] = spare[
        own, np.minimum(np.arange(len(own)) - np.searchsorted(own, own), LISTED - 1)
    ]
    logits["label"][own, places[absent]] = labels[absent]
    logits["score"][own, places[absent]] = np.maximum(logits["score"][own, places[absent]], -30)
    return logits, places
