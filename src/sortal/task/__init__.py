"""What an answer is: one label, or any number of them.

A task knows how answers are stored, how logits become probabilities and answers, and what counts as
right. An array of answers is called `values`, and has an entry for each row.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from sortal.errors import require
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids, Offsets
from sortal.task.kernels import (
    SIGNS,
    choose_best,
    choose_each,
    confidences,
)
from sortal.task.rows import as_floats, move_rows, new_row


class Task(Protocol):
    exclusive: ClassVar[bool]  # the labels compete in a softmax; else each is its own yes or no
    shortlisted: ClassVar[bool]  # the logits list each row's best labels only; see `task.many`
    metric: ClassVar[str]  # what a model is judged by, unless the user names another

    def outputs(self, labels: int) -> int:
        """Returns how many scores a model needs for each row."""

    def label_logits(self, logits: Array) -> Array:
        """Returns the logits with a column for each label, or each place in a shortlist."""

    def column_labels(self, logits: Array) -> Ids:
        """Returns the label of each cell of `label_logits` and `probabilities`, or else -1."""

    def probabilities(self, logits: Floats) -> Doubles:
        """Applies the link function. The result has the shape of `label_logits`."""

    def choose(self, logits: Floats, shifts: Floats) -> tuple[Array, Doubles]:
        """Returns answers and confidences. `shifts` sways the choice, but not the confidence."""

    def correct(self, truth: Array, predicted: Array) -> Bools:
        """Returns which rows have the right answer."""

    def values_of(self, rows: Array, labels: Array, count: int, known: int) -> Array:
        """Does the reverse of `pairs`, for `count` rows among `known` labels."""

    def numbered(self, values: Array) -> Offsets:
        """Returns a number from 0 for each row, which is the same for equal answers."""

    def confusions(self, truth: Array, predicted: Array, labels: int) -> tuple[Offsets, Offsets]:
        """Returns the cells (true label × `labels` + predicted) with mistakes, and their rows."""

    def pairs(self, values: Array) -> tuple[Offsets, Array]:
        """Returns the row and the label number of every label that is given, row by row."""

    def indicators(self, values: Array, numbers: Array) -> Bools:
        """Returns whether each row has each of these labels."""

    def support(self, values: Array, labels: int, weights: Array | None = None) -> Array:
        """Returns the number of rows, or their total weight, for each label."""

    def sole_labels(self, values: Array) -> Array:
        """Returns each row's label number if it has exactly one, and else -1."""

    def strata(self, values: Array) -> Array:
        """Returns the label under which each row counts in a stratified split."""

    def widened(self, values: Array, labels: int) -> Array:
        """Returns the same answers, as they are stored among more labels."""

    def names(self, values: Array, names: Array) -> list[Any]:
        """Returns each answer as users see it. `names` is an array of objects."""

    def check_answers(self, values: Array, labels: int) -> None:
        """Calls `require` on the shape and the range of answers that come from a file."""


@dataclass(frozen=True)
class SingleLabel:
    """Each row has exactly one label, and `values` holds its number."""

    exclusive: ClassVar[bool] = True
    shortlisted: ClassVar[bool] = False
    metric: ClassVar[str] = "accuracy"

    def outputs(self, labels: int) -> int:
        return 1 if labels == 2 else labels  # of two labels, how far the second is ahead

    def label_logits(self, logits: Array) -> Array:
        if logits.shape[-1] > 1:
            return logits
        return np.concatenate([np.zeros_like(logits), logits], axis=-1)

    def column_labels(self, logits: Array) -> Ids:
        return _every_label(len(logits), max(logits.shape[1], 2))

    def probabilities(self, logits: Floats) -> Doubles:
        wide = self.label_logits(logits).astype(np.float64)
        wide -= wide.max(axis=1, keepdims=True)
        shares: Doubles = np.exp(wide, out=wide)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def choose(self, logits: Floats, shifts: Floats) -> tuple[Array, Doubles]:
        predicted, confidence = np.empty(len(logits), np.int32), np.empty(len(logits))
        choose_best(logits, shifts, predicted, confidence)
        return predicted, confidence

    def correct(self, truth: Array, predicted: Array) -> Bools:
        same: Bools = truth == predicted
        return same

    def values_of(self, rows: Array, labels: Array, count: int, known: int) -> Array:
        values = np.full(count, -1, np.int32)
        values[rows] = labels
        return values

    def numbered(self, values: Array) -> Offsets:
        return values.astype(np.int64)

    def confusions(self, truth: Array, predicted: Array, labels: int) -> tuple[Offsets, Offsets]:
        cells = truth.astype(np.int64) * labels + predicted
        return np.unique(cells[truth != predicted], return_counts=True)

    def pairs(self, values: Array) -> tuple[Offsets, Array]:
        return np.arange(len(values)), values

    def indicators(self, values: Array, numbers: Array) -> Bools:
        matches: Bools = values[:, None] == numbers.astype(np.int32)
        return matches

    def support(self, values: Array, labels: int, weights: Array | None = None) -> Array:
        return np.bincount(values, weights, labels)

    def sole_labels(self, values: Array) -> Array:
        return values

    def strata(self, values: Array) -> Array:
        return values

    def widened(self, values: Array, labels: int) -> Array:
        return values

    def names(self, values: Array, names: Array) -> list[Any]:
        chosen: list[Any] = names.take(values).tolist()
        return chosen

    def check_answers(self, values: Array, labels: int) -> None:
        require(values.ndim == 1 and values.dtype == np.int32)
        require(np.all((values >= 0) & (values < labels)))


@dataclass(frozen=True)
class MultiLabel:
    """Each row has any number of labels, and `values` is rows by labels of Booleans."""

    exclusive: ClassVar[bool] = False
    shortlisted: ClassVar[bool] = False
    metric: ClassVar[str] = "micro_f1"

    at_least_one: bool = False  # where no label passes its threshold, the nearest is given
    # The log-odds that a whole answer is right are these weights times its `signs_of_success`.
    weights: tuple[float, ...] = (0.0, 1.0, 0.0, 0.0)

    def check(self) -> None:
        require(len(self.weights) == SIGNS)

    def signs_of_success(self, logits: Floats, shifts: Floats) -> tuple[Array, Doubles]:
        """Returns the answers, and for each what tells whether it is right.

        Those are 1, the log-odds of its least sure yes or no, the log-odds of all of them together
        were they independent, and whether it is empty.
        """
        chosen, signs = np.empty(logits.shape, np.bool_), np.empty((len(logits), SIGNS))
        choose_each(logits, shifts, self.at_least_one, chosen, signs)
        return chosen, signs

    @cached_property
    def _weights(self) -> Doubles:
        return np.array(self.weights, np.float64)

    def outputs(self, labels: int) -> int:
        return labels

    def label_logits(self, logits: Array) -> Array:
        return logits

    def column_labels(self, logits: Array) -> Ids:
        return _every_label(*logits.shape)

    def probabilities(self, logits: Floats) -> Doubles:
        return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))

    def choose(self, logits: Floats, shifts: Floats) -> tuple[Array, Doubles]:
        (chosen, signs), confidence = self.signs_of_success(logits, shifts), np.empty(len(logits))
        confidences(signs, self._weights, confidence)
        return chosen, confidence

    def correct(self, truth: Array, predicted: Array) -> Bools:
        same: Bools = np.all(truth == predicted, axis=1)
        return same

    def shared(self, truth: Array, predicted: Array) -> Array:
        """Returns the predicted labels that are right."""
        both: Array = truth & predicted
        return both

    def values_of(self, rows: Array, labels: Array, count: int, known: int) -> Array:
        values = np.zeros((count, known), np.bool_)
        values[rows, labels] = True
        return values

    def numbered(self, values: Array) -> Offsets:
        return np.unique(np.packbits(values, 1), axis=0, return_inverse=True)[1].ravel()

    def confusions(self, truth: Array, predicted: Array, labels: int) -> tuple[Offsets, Offsets]:
        missed, added = truth & ~predicted, predicted & ~truth
        grid = (missed.T.astype(np.float32) @ added.astype(np.float32)).ravel().astype(np.int64)
        return np.flatnonzero(grid), grid[grid > 0]

    def pairs(self, values: Array) -> tuple[Offsets, Array]:
        return np.divmod(np.flatnonzero(values), values.shape[1])

    def indicators(self, values: Array, numbers: Array) -> Bools:
        return values.take(numbers, axis=1).astype(np.bool_, copy=False)

    def support(self, values: Array, labels: int, weights: Array | None = None) -> Array:
        totals: Array = values.sum(axis=0) if weights is None else weights @ values
        return totals

    def sole_labels(self, values: Array) -> Array:
        return np.where(values.sum(axis=1) == 1, values.argmax(axis=1), -1)

    def strata(self, values: Array) -> Array:
        rarest: Array = (values / np.maximum(values.sum(axis=0), 1).astype(np.float32)).argmax(1)
        return rarest

    def widened(self, values: Array, labels: int) -> Array:
        return np.pad(values, ((0, 0), (0, labels - values.shape[1])))

    def names(self, values: Array, names: Array) -> list[Any]:
        flat = names.take(self.pairs(values)[1]).tolist()
        ends = values.sum(axis=1).cumsum().tolist()
        return list(map(flat.__getitem__, map(slice, [0, *ends], ends)))

    def check_answers(self, values: Array, labels: int) -> None:
        require(values.shape[1:] == (labels,) and values.dtype == np.bool_)


def end_to_end(task: Task, values: Array) -> tuple[Ids, Ids]:
    """Returns the labels of all the answers, and where each answer starts and the last ends."""
    rows, labels = task.pairs(values)
    starts = np.zeros(len(values) + 1, np.int32)
    np.cumsum(np.bincount(rows, minlength=len(values)), out=starts[1:])
    return labels.astype(np.int32), starts


def with_answers(task: Task, logits: Array, values: Array, chances: Array) -> Array:
    """Returns logits that give these answers these chances, and share the rest as before."""
    kind, moved = (task.exclusive, task.shortlisted), as_floats(logits).copy()
    row = new_row(kind, moved.shape[1])
    move_rows(kind, *end_to_end(task, values), chances.astype(np.float64), row, moved)
    return moved.view(logits.dtype) if task.shortlisted else moved


def _every_label(rows: int, labels: int) -> Ids:
    return np.broadcast_to(np.arange(labels, dtype=np.int32), (rows, labels))


SINGLE_LABEL: Task = SingleLabel()
MULTI_LABEL: Task = MultiLabel()
