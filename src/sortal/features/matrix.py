"""Defines the sparse matrix that learners read, and its product with a table of weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sortal.runtime.arrays import Array, Floats, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import NARROW, WIDE, Lanes, load, spread, store, zeros


@dataclass(frozen=True, eq=False)
class Matrix:
    """Holds a CSR matrix, without the cost of importing SciPy. Columns are in any order."""

    offsets: Offsets
    columns: Ids
    values: Floats
    width: int

    @classmethod
    def from_dense(cls, dense: Array) -> Matrix:
        rows, width = dense.shape
        columns = np.tile(np.arange(width, dtype=np.int32), rows)
        return cls(np.arange(rows + 1) * width, columns, dense.astype(np.float32).ravel(), width)

    @classmethod
    def side_by_side(cls, blocks: Sequence[Matrix]) -> Matrix:
        if len(blocks) == 1:
            return blocks[0]
        offsets: Offsets = np.sum([block.offsets for block in blocks], axis=0)
        columns, values = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
        starts, width = offsets[:-1].copy(), 0
        for block in blocks:
            _place(block.offsets, block.columns, block.values, width, starts, columns, values)
            width += block.width
        return cls(offsets, columns, values, width)

    @classmethod
    def stacked(cls, parts: Sequence[Matrix]) -> Matrix:
        """Returns the rows of one part after another's."""
        offsets = np.append(0, np.concatenate([np.diff(part.offsets) for part in parts]).cumsum())
        columns = np.concatenate([part.columns for part in parts])
        return cls(offsets, columns, np.concatenate([p.values for p in parts]), parts[0].width)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def to_scipy(self) -> Any:
        """Returns a `csr_matrix` with its own arrays, since SciPy sorts them in place."""
        from scipy.sparse import csr_matrix

        arrays = self.values, self.columns, self.offsets
        return csr_matrix(arrays, shape=(len(self), self.width), copy=True)

    def take(self, rows: Offsets) -> Matrix:
        starts, sizes = self.offsets[rows], np.diff(self.offsets)[rows]
        offsets = np.append(0, sizes.cumsum())
        places = np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])
        return Matrix(offsets, self.columns[places], self.values[places], self.width)

    def with_values(self, values: Floats) -> Matrix:
        return Matrix(self.offsets, self.columns, values, self.width)

    def __matmul__(self, weights: Array) -> Floats:
        """Multiplies by `weights`, which is features by outputs."""
        outputs = weights.shape[1]
        if len(weights) != self.width:
            raise ValueError(f"{len(weights)} rows of weights for {self.width} features")
        if outputs >= WIDE:  # no vector runs past the end, so a large table need not be copied
            table = np.require(weights, np.float32, ["C", "A", "W"]).ravel()
        else:
            table = padded(weights.size)
            table[: weights.size] = weights.ravel()
        sums = padded(len(self) * outputs)
        _multiply(self.offsets, self.columns, self.values, table, outputs, sums)
        return sums[: len(self) * outputs].reshape(len(self), outputs)

    def label_totals(self, shares: Floats) -> Floats:
        """Multiplies the transpose by `shares` (rows by labels), giving features by labels."""
        labels = shares.shape[1]
        totals = np.zeros((self.width, labels), np.float32)
        _label_totals(self.offsets, self.columns, self.values, shares, totals)
        return totals

    def group_totals(self, groups: Ids, weights: Floats, count: int) -> Floats:
        """Returns each group's weighted sum of rows: `label_totals` with one label a row."""
        totals = np.zeros((self.width, count), np.float32)
        _group_totals(self.offsets, self.columns, self.values, groups, weights, totals)
        return totals


def padded(size: int) -> Floats:
    """Returns zeros that start on a cache line, with room for a vector to run past the last."""
    memory = np.zeros(size + 2 * WIDE, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: size + WIDE]


@subroutine
def gather(
    table: Floats,
    base: Scalar,
    stride: Scalar,
    columns: Ids,
    values: Floats,
    start: Scalar,
    end: Scalar,
    zero: Lanes,
) -> Lanes:
    """Sums `values` times their columns' lanes, which are at `base + column * stride`."""
    even = odd = zero  # two sums, so that each need not wait for the other
    at, one = np.uint64(start), np.uint64(1)
    while at + one < np.uint64(end):
        even = even + spread(values[at], zero) * load(table, base + columns[at] * stride, zero)
        at += one
        odd = odd + spread(values[at], zero) * load(table, base + columns[at] * stride, zero)
        at += one
    if at < np.uint64(end):
        even = even + spread(values[at], zero) * load(table, base + columns[at] * stride, zero)
    return even + odd


@subroutine
def scatter(
    table: Floats,
    base: Scalar,
    stride: Scalar,
    columns: Ids,
    values: Floats,
    start: Scalar,
    end: Scalar,
    step: Lanes,
) -> None:
    """Adds `step` times each value to its column's lanes, which is the reverse of `gather`."""
    for entry in range(np.uint64(start), np.uint64(end)):
        at = base + columns[entry] * stride
        store(table, at, load(table, at, step) + step * spread(values[entry], step))


@subroutine
def add_product(
    table: Floats,
    base: Scalar,
    stride: Scalar,
    outputs: Scalar,
    columns: Ids,
    values: Floats,
    start: Scalar,
    end: Scalar,
    sums: Floats,
    at: Scalar,
) -> None:
    """Adds one row's product to `sums[at:at + outputs]`, and rubbish to up to 15 places after."""
    if outputs <= NARROW:
        narrow = gather(table, base, stride, columns, values, start, end, zeros(NARROW))
        store(sums, at, load(sums, at, narrow) + narrow)
        return
    for lane in range(0, outputs, WIDE):
        wide = gather(table, base + lane, stride, columns, values, start, end, zeros(WIDE))
        store(sums, at + lane, load(sums, at + lane, wide) + wide)


@kernel
def _multiply(
    offsets: Offsets, columns: Ids, values: Floats, table: Floats, outputs: int, sums: Floats
) -> None:
    for row in range(len(offsets) - 1):
        start, end, at = offsets[row], offsets[row + 1], row * outputs
        if outputs <= NARROW:
            few = gather(table, np.int64(0), outputs, columns, values, start, end, zeros(NARROW))
            store(sums, at, few)
            continue
        for step in range(0, outputs, WIDE):
            lane = max(min(step, outputs - WIDE), 0)  # the last vector overlaps the one before
            wide = gather(table, lane, outputs, columns, values, start, end, zeros(WIDE))
            store(sums, at + lane, wide)


@kernel
def _place(
    offsets: Offsets,
    columns: Ids,
    values: Floats,
    shift: int,
    starts: Offsets,
    all_columns: Ids,
    all_values: Floats,
) -> None:
    """Copies each row to its place in `starts`, and moves that on."""
    for row in range(len(starts)):
        to = np.uint64(starts[row])
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            all_columns[to], all_values[to] = columns[at] + shift, values[at]
            to += np.uint64(1)
        starts[row] = to


@kernel
def _label_totals(
    offsets: Offsets, columns: Ids, values: Floats, shares: Floats, totals: Floats
) -> None:
    for row in range(len(shares)):
        for label in range(shares.shape[1]):
            share = shares[row, label]
            if share != 0:
                for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                    totals[np.uint32(columns[at]), np.uint64(label)] += share * values[at]


@kernel
def _group_totals(
    offsets: Offsets, columns: Ids, values: Floats, groups: Ids, weights: Floats, totals: Floats
) -> None:
    for row in range(len(groups)):
        group, weight = np.uint64(groups[row]), weights[row]
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            totals[np.uint32(columns[at]), group] += weight * values[at]
