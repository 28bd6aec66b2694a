"""What learners that visit the rows in a shuffled order share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.base import LinearHead, Problem
from sortal.runtime.arrays import Floats, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import WIDE, prefetch
from sortal.runtime.threads import checkpoint, parallel_map

_ENTRIES_A_CALL = 1 << 23  # between chances to answer Ctrl-C

LabelBlock = tuple[int, int]  # of outputs


def pieces(order: Offsets, matrix: Matrix, outputs: int = 1) -> Iterator[Offsets]:
    """The rows of a pass, in pieces that are each a short call of a kernel."""
    work = len(matrix.columns) * (outputs // WIDE + 1)
    for rows in np.array_split(order, work // _ENTRIES_A_CALL + 1):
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
    """Each row's squared length, and a typical one, which a few huge texts do not sway."""
    squares = np.empty(len(matrix), np.float32)
    _row_squares(matrix.offsets, matrix.values, squares)
    return squares, float(np.median(squares[squares > 0])) if squares.any() else 1.0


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
