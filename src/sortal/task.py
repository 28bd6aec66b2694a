"""What an answer is: one label, or any number of them.

A task knows how answers are stored, how logits become probabilities and answers, and what counts as
right. An array of answers is called `values`, and has an entry for each row.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids, Offsets
from sortal.runtime.kernels import allocating_kernel, kernel
from sortal.runtime.lanes import WIDE, exp, load, spread, total, zeros


class Task(Protocol):
    exclusive: ClassVar[bool]  # the labels compete in a softmax; else each is its own yes or no
    metric: ClassVar[str]  # what a model is judged by, unless the user names another

    def outputs(self, labels: int) -> int:
        """Returns how many scores a model needs for each row."""

    def label_logits(self, logits: Array) -> Array:
        """Returns the logits with a column for each label."""

    def probabilities(self, logits: Floats) -> Doubles:
        """Applies the link function. The result is rows by labels."""

    def choose(self, logits: Floats, shifts: Floats) -> tuple[Array, Doubles]:
        """Returns answers and confidences. `shifts` sways the choice, but not the confidence."""

    def choose_one(self, logits: Floats, shifts: Floats, names: Sequence[Any]) -> tuple[Any, float]:
        """Does what `choose` and `names` do for a single row, without their overhead."""

    def correct(self, truth: Array, predicted: Array) -> Bools:
        """Returns which rows have the right answer."""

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


@dataclass(frozen=True)
class SingleLabel:
    """Each row has exactly one label, and `values` holds its number."""

    exclusive: ClassVar[bool] = True
    metric: ClassVar[str] = "accuracy"

    def outputs(self, labels: int) -> int:
        return 1 if labels == 2 else labels  # of two labels, how far the second is ahead

    def label_logits(self, logits: Array) -> Array:
        if logits.shape[-1] > 1:
            return logits
        return np.concatenate([np.zeros_like(logits), logits], axis=-1)

    def probabilities(self, logits: Floats) -> Doubles:
        wide = self.label_logits(logits).astype(np.float64)
        wide -= wide.max(axis=1, keepdims=True)
        shares: Doubles = np.exp(wide, out=wide)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def choose(self, logits: Floats, shifts: Floats) -> tuple[Array, Doubles]:
        predicted, confidence = np.empty(len(logits), np.int32), np.empty(len(logits))
        _choose_best(logits, shifts, predicted, confidence)
        return predicted, confidence

    def choose_one(self, logits: Floats, shifts: Floats, names: Sequence[Any]) -> tuple[Any, float]:
        label, confidence = _choose_best_once(logits, shifts)
        return names[label], confidence

    def correct(self, truth: Array, predicted: Array) -> Bools:
        same: Bools = truth == predicted
        return same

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


@dataclass(frozen=True)
class MultiLabel:
    """Each row has any number of labels, and `values` is rows by labels of Booleans."""

    exclusive: ClassVar[bool] = False
    metric: ClassVar[str] = "micro_f1"

    def outputs(self, labels: int) -> int:
        return labels

    def label_logits(self, logits: Array) -> Array:
        return logits

    def probabilities(self, logits: Floats) -> Doubles:
        return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))

    def choose(self, logits: Floats, shifts: Floats) -> tuple[Array, Doubles]:
        chosen, confidence = np.empty(logits.shape, np.bool_), np.empty(len(logits))
        _choose_each(logits, shifts, chosen, confidence)
        return chosen, confidence

    def choose_one(self, logits: Floats, shifts: Floats, names: Sequence[Any]) -> tuple[Any, float]:
        numbers = np.empty(len(shifts), np.int32)
        count, confidence = _choose_each_once(logits, shifts, numbers)
        return [names[label] for label in numbers[:count].tolist()], confidence

    def correct(self, truth: Array, predicted: Array) -> Bools:
        same: Bools = np.all(truth == predicted, axis=1)
        return same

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


SINGLE_LABEL: Task = SingleLabel()
MULTI_LABEL: Task = MultiLabel()


@kernel
def _choose_best(logits: Floats, shifts: Floats, predicted: Ids, confidence: Doubles) -> None:
    outputs = logits.shape[1]
    for row in range(len(logits)):
        if outputs == 1:
            second = logits[row, 0] + shifts[1] > shifts[0]
            predicted[row] = second
            confidence[row] = 1 / (1 + np.exp(logits[row, 0] * (-1.0 if second else 1.0)))
            continue
        best, lead = 0, logits[row, 0] + shifts[0]
        for label in range(1, outputs):
            if logits[row, label] + shifts[label] > lead:
                best, lead = label, logits[row, label] + shifts[label]
        sums, in_lanes = zeros(WIDE), outputs - outputs % WIDE
        for label in range(0, in_lanes, WIDE):
            sums = sums + exp(
                load(logits, row * outputs + label, sums) - spread(logits[row, best], sums)
            )
        whole = np.float64(total(sums))
        for label in range(in_lanes, outputs):
            whole += np.exp(logits[row, label] - logits[row, best])
        predicted[row] = best
        confidence[row] = 1 / whole


@allocating_kernel
def _choose_best_once(logits: Floats, shifts: Floats) -> tuple[int, float]:
    predicted, confidence = np.empty(1, np.int32), np.empty(1)
    _choose_best(logits, shifts, predicted, confidence)
    return predicted[0], confidence[0]


@kernel
def _choose_each(logits: Floats, shifts: Floats, chosen: Bools, confidence: Doubles) -> None:
    """A row's confidence is that of its least sure yes or no."""
    for row in range(len(logits)):
        doubt = math.inf
        for label in range(len(shifts)):
            chosen[row, label] = yes = logits[row, label] + shifts[label] > 0
            doubt = min(doubt, logits[row, label] if yes else -logits[row, label])
        confidence[row] = 1 / (1 + math.exp(-doubt))


@allocating_kernel
def _choose_each_once(logits: Floats, shifts: Floats, numbers: Ids) -> tuple[int, float]:
    """Lists the chosen labels in `numbers`, and returns their count and the confidence."""
    chosen, confidence, count = np.empty(logits.shape, np.bool_), np.empty(1), 0
    _choose_each(logits, shifts, chosen, confidence)
    for label in range(len(shifts)):
        numbers[count] = label
        count += chosen[0, label]
    return count, confidence[0]
