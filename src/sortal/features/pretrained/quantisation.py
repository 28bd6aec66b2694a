"""Stores pretrained matrices, in float32 or quantised to int8 with a scale for each row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.errors import require
from sortal.runtime.arrays import Array, Floats

_ROWS_AT_ONCE = 512  # so that the temporaries stay in the cache


@dataclass(frozen=True, eq=False)
class QuantisedMatrix:
    """Row `i` is `values[i] * steps[i]`."""

    values: Array
    steps: Floats

    @classmethod
    def of(cls, values: Array) -> QuantisedMatrix:
        return cls(np.asarray(values, np.float32), np.ones(len(values), np.float32))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> Floats:
        found: Floats = self.values[rows] * self.steps[rows][..., None]
        return found

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_int8(self) -> bool:
        return bool(self.values.dtype == np.int8)

    def in_int8(self, largest: int = 127) -> QuantisedMatrix:
        whole, steps = np.empty(self.values.shape, np.int8), np.empty_like(self.steps)
        for start in range(0, len(self), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            steps[rows] = np.maximum(np.abs(self.values[rows]).max(axis=1), 1e-20) / largest
            whole[rows] = np.rint(self.values[rows] / steps[rows, None])
        return QuantisedMatrix(whole, steps * self.steps)

    def check(self) -> None:
        require(self.values.dtype in (np.int8, np.float32) and self.values.ndim == 2)
        require(self.values.size > 0 and self.steps.shape == (len(self),))
