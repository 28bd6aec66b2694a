"""Defines the cascade: n-grams answer what they are sure of, and an encoder helps with the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.errors import require
from sortal.runtime.arrays import Bools, Floats
from sortal.task.shortlists import shifted, weighted_sum


@dataclass(frozen=True, eq=False)
class Cascade:
    """A text goes on if its margin is below `cut`, or if the n-grams know none of its words.

    Its logits are then `scale` times the n-grams', plus `bias` and the encoder's weighted scores.
    """

    cut: float
    exclusive: bool
    shifts: Floats  # of each label, so that a margin is measured from where the answer changes
    scale: float
    bias: Floats
    share: float  # of the held-out rows that went on

    def margins(self, logits: Floats) -> Floats:
        """Returns how far each row's logits are from giving another answer."""
        if logits.shape[1] == 1 and self.exclusive:
            return np.asarray(np.abs(logits[:, 0] + self.shifts[1] - self.shifts[0]))
        if not self.exclusive:
            return np.asarray(np.abs(shifted(logits, self.shifts)).min(axis=1))
        best = np.partition(shifted(logits, self.shifts), -2, axis=1)
        return np.asarray(best[:, -1] - best[:, -2])

    def routed(self, logits: Floats, known: Bools) -> Bools:
        return (self.margins(logits) < self.cut) | ~known

    def start(self, logits: Floats) -> Floats:
        """Returns the logits of routed rows, to which the encoder's scores are added."""
        return weighted_sum([self.scale], [logits], self.bias)

    def scaled(self, factor: float) -> Cascade:
        """Returns the same routes, for a model whose logits are all multiplied by `factor`."""
        shifts, bias = self.shifts * np.float32(factor), self.bias * np.float32(factor)
        return replace(self, cut=self.cut * factor, shifts=shifts, bias=bias)

    def check(self) -> None:
        require(self.cut >= 0 and self.scale >= 0 and 0 <= self.share <= 1)
