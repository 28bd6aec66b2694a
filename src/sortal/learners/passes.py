"""These functions serve the learners that visit the rows in a shuffled order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.base import LinearHead, Problem
from sortal.runtime.arrays import Floats, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import WIDE, prefetch
from sortal.runtime.progress import report
from sortal.runtime.threads import checkpoint, parallel_map

_ENTRIES_A_CALL = 1 << 23  # between chances to answer Ctrl-C

LabelBlock = tuple[int, int]  # the start and stop of a range of outputs


def shuffles(
    rows: Offsets | int, most: int, problem: Problem, block: LabelBlock
) -> Iterator[Offsets]:
    """Yields the order of the rows for each of at most so many passes, and reports progress."""
    random, (start, stop) = np.random.default_rng(problem.seed), block
    for number in range(most):
        report(f"Fitting labels {start + 1} to {stop} of {problem.outputs}, pass {number + 1}")
        yield random.permutation(rows)


def pieces(order: Offsets, matrix: Matrix, outputs: int = 1) -> Iterator[Offsets]:
    """Yields the rows of a pass, in pieces that are each a short call of a kernel."""
    calls = len(matrix.columns) * (outputs // WIDE + 1) // _ENTRIES_A_CALL + 1
    for rows in np.array_split(order, calls) if calls > 1 else [order]:  # small fits feel a split
        checkpoint()
        yield rows


def label_blocks(outputs: int, most: int = WIDE) -> list[LabelBlock]:
    return [(start, min(start + most, outputs)) for start in range(0, outputs, most)]


def by_blocks(
    problem: Problem, most: int, fit: Callable[[Problem, LabelBlock], Floats]
) -> LinearHead:
    """Fits blocks of outputs side by side. `fit` gives features by outputs, with the bias last."""
    tables = parallel_map(partial(fit, problem), label_blocks(problem.outputs, most))
    table = np.hstack(tables) if len(tables) > 1 else np.ascontiguousarray(tables[0])
    return LinearHead.of(table[:-1], table[-1])


def row_squares(matrix: Matrix) -> tuple[Floats, float]:
    """Returns each row's squared length, and the median, which a few huge texts do not sway."""
    squares = np.empty(len(matrix), np.float32)
    _row_squares(matrix.offsets, matrix.values, squares)
    return squares, float(np.median(squares[squares > 0])) if squares.any() else 1.0


@kernel
def copy_columns(weights: Floats, out: Floats, start: int, stop: int) -> None:
    """Among many labels each row of `out` is a miss in the cache, which NumPy would wait for."""
    for row in range(len(out)):
        prefetch(out, (row + 24) * out.shape[1] + start)
        prefetch(out, (row + 24) * out.shape[1] + stop - 1)
        for lane in range(np.uint64(stop - start)):
            out[row, np.uint64(start) + lane] = weights[row, lane]


@kernel
def _row_squares(offsets: Offsets, values: Floats, squares: Floats) -> None:
    for row in range(len(squares)):
        square = np.float32(0)
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            square += values[at] * values[at]
        squares[row] = square


@subroutine
def prefetch_ahead(
    offsets: Offsets, columns: Ids, values: Floats, order: Offsets, place: Scalar
) -> Scalar:
    """Starts to fetch a row that comes soon, which the processor cannot foresee, and returns it."""
    prefetch(offsets, order[min(place + 16, len(order) - 1)])
    row = order[min(place + 6, len(order) - 1)]
    for at in range(offsets[row], min(offsets[row + 1], offsets[row] + 256), WIDE):
        prefetch(columns, at)
        prefetch(values, at)
    return row
