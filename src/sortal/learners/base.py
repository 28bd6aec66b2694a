"""A learner takes a `Problem` and returns a `Head`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from sortal.errors import require
from sortal.features.matrix import Matrix
from sortal.runtime.arrays import Array, Bools, Floats, Ids
from sortal.tables.dataset import Targets

_FEWEST_LEVELS = 31  # on each side of zero, so that rounding keeps a weak signal too


def balancing_weights(support: Array) -> Floats:
    """Returns label weights under which every label counts the same, or 0 if it has no rows."""
    rarity: Array = support[support > 0].mean() / np.where(support > 0, support, np.inf)
    return rarity.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Problem:
    """A problem holds training rows only. A label may have no row in a fold."""

    matrix: Matrix
    targets: Targets
    weights: Floats | None = None  # of rows
    label_weights: Floats | None = None  # multiply the weight of a row where it has the label
    groups: Ids | None = None  # rows that any further split must keep together
    seed: int = 0
    losses: dict[str, list[float]] = field(default_factory=dict)  # by epoch; learners add to it
    watched: Problem | None = None  # other rows whose loss is recorded; it steers nothing
    names: Matrix | None = None  # a row for each label's own name, for a learner that reads them

    @property
    def outputs(self) -> int:
        return self.targets.outputs

    @property
    def exclusive(self) -> bool:
        return self.targets.task.exclusive

    @property
    def softmax(self) -> bool:
        """Says whether the outputs compete. If not, each is a yes or no of its own."""
        return self.exclusive and self.outputs > 1

    def positives(self, start: int = 0, stop: int | None = None) -> Bools:
        """Returns whether each score should be high, as rows by outputs."""
        numbers = np.arange(len(self.targets.labels))[-self.outputs :]
        return self.targets.task.indicators(self.targets.values, numbers[start:stop])

    def row_weights(self) -> Floats:
        return np.ones(len(self.targets), np.float32) if self.weights is None else self.weights

    def costs(self, start: int = 0, stop: int | None = None) -> Floats:
        """Returns what each error weighs: rows by outputs, or by 1 where all outputs agree."""
        weights = self.row_weights()
        if self.label_weights is None:
            return weights[:, None]
        if self.exclusive:
            return (weights * self.label_weights[self.targets.values])[:, None]
        factors = np.where(self.positives(start, stop), self.label_weights[start:stop], 1)
        return (weights[:, None] * factors).astype(np.float32)


class Head(Protocol):
    """A head is a fitted learner: a frozen dataclass of arrays and plain values."""

    def scores(self, matrix: Matrix) -> Floats:
        """Returns the scores, as rows by outputs."""

    def linear(self) -> LinearHead | None:
        """Returns the same scores as a linear function, if they are one."""

    def for_saving(self) -> Head:
        """Returns the head at the precision that is worth storing."""

    def check_shape(self, features: int, outputs: int) -> None:
        """Calls `require` on every shape and index."""


class Learner(Protocol):
    """A learner is a frozen dataclass of settings."""

    name: ClassVar[str]
    needs_counts: ClassVar[bool]  # features that are never negative

    def fit(self, problem: Problem) -> Head: ...


@dataclass(frozen=True, eq=False)
class LinearHead:
    """Scores are `matrix @ weights * steps + bias`. Saved weights are whole numbers of steps."""

    weights: Array  # features by outputs
    steps: Floats
    bias: Floats

    @classmethod
    def of(cls, weights: Array, bias: Array) -> LinearHead:
        steps = np.ones(len(bias), np.float32)
        return cls(np.asarray(weights, np.float32), steps, bias.astype(np.float32))

    def scores(self, matrix: Matrix) -> Floats:
        return (matrix @ self.weights) * self.steps + self.bias

    def linear(self) -> LinearHead:
        return self

    def squares(self) -> Array:
        """Returns the sum of each feature's squared weights."""
        weights = self.weights * self.steps
        total: Array = np.einsum("ij,ij->i", weights, weights)
        return total

    def for_saving(self, dtype: type[np.int8 | np.int16] = np.int16) -> LinearHead:
        if self.weights.dtype.itemsize <= np.dtype(dtype).itemsize:
            return self
        largest = max(self.weights.max(initial=0), -self.weights.min(initial=0), 1e-20)
        step = np.float32(largest / np.iinfo(dtype).max)
        return LinearHead(_whole_numbers(self.weights, step, dtype), self.steps * step, self.bias)

    def rounded(self, spacing: float) -> LinearHead:
        """Rounds 16-bit weights to multiples of `spacing` at most, so that they compress well.

        The steps stay about as fine as they were, since an update may move a weight very little.
        """
        largest = max(int(self.weights.max(initial=1)), -int(self.weights.min(initial=0)))
        levels = max(int(largest * self.steps.max() / spacing) + 1, _FEWEST_LEVELS)
        if self.weights.dtype != np.int16 or (shift := 15 - levels.bit_length()) <= 0:
            return self
        factor = np.float32(levels / largest)
        whole = _whole_numbers(self.weights, 1 / factor, np.int16)
        whole <<= shift
        return LinearHead(whole, self.steps / factor / np.float32(1 << shift), self.bias)

    def check_shape(self, features: int, outputs: int) -> None:
        require(self.weights.dtype in (np.float32, np.int16, np.int8))
        require(self.weights.shape == (features, outputs))
        require(self.steps.shape == self.bias.shape == (outputs,))


def _whole_numbers(weights: Array, step: np.float32, dtype: type[np.int8 | np.int16]) -> Array:
    whole = np.empty(weights.shape, dtype)
    for start in range(0, len(whole), 4096):  # in pieces that stay in the cache
        piece = slice(start, start + 4096)
        whole[piece] = np.rint(weights[piece] / step)
    return whole
