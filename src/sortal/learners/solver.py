"""A solver is a learner's resumable fit. Memory, shards and updates all drive the same one.

A driver gives each solver a table of `size` zeros and calls `load` on some rows. For each pass it
calls `start_pass`, runs every batch, and hands the sum of their totals to `end_pass`. It ends with
`write` and `head`. A solver holds neither rows nor weights, so it is cheap to make and to send.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from sortal.features.matrix import padded
from sortal.learners.base import Head, LinearHead, Problem
from sortal.learners.passes import LabelBlock, copy_columns, shuffles
from sortal.runtime.arrays import Doubles, Floats, Offsets
from sortal.runtime.lanes import WIDE
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import LabelTotals


class Batch(NamedTuple):
    """A batch is some rows, ready to move one solver's table."""

    run: Callable[[Offsets], Doubles]  # visits rows in this order; its totals add up over batches
    duals: Floats  # a row for each; to resume, write back what an earlier batch left here
    rows: Offsets | int  # what a pass in memory shuffles: these rows, or all of so many


class Solver(ABC):
    """A solver fits one block of outputs. Its table is features, then the bias, by `lanes`."""

    def __init__(self, width: int, block: LabelBlock, lanes: int, most_passes: int) -> None:
        self.block, self.lanes, self.most_passes = block, lanes, most_passes
        self.duals_a_row = lanes
        self.size = (width + 1) * lanes + WIDE  # a vector may run past the last weight

    @abstractmethod
    def load(self, problem: Problem, table: Floats) -> Batch:
        """Returns the rows as a batch whose duals are 0."""

    def start_pass(self, table: Floats) -> None:  # noqa: B027  (most have nothing to do)
        """Readies the table for a pass over all batches."""

    @abstractmethod
    def end_pass(self, totals: Doubles) -> float:
        """Returns the duality gap less what is tolerated. At 0 or below, the fit has settled."""

    def write(self, table: Floats, totals: Doubles, out: Floats) -> None:
        """Writes the weights and the bias to the block's columns of `out`."""
        if not np.may_share_memory(table, out):
            copy_columns(self.weights(table), out, *self.block)

    def head(self, out: Floats) -> Head:
        """Returns the head for what the solvers of all blocks wrote."""
        return LinearHead.of(out[:-1], out[-1])

    def weights(self, table: Floats) -> Floats:
        return table[:-WIDE].reshape(-1, self.lanes)


class StreamingLearner(ABC):
    """A streaming learner can be fitted one batch of rows at a time."""

    streams: ClassVar[bool] = True  # a subclass that needs all rows at once turns this off

    @abstractmethod
    def solvers(self, problem: Problem, totals: LabelTotals | None = None) -> Sequence[Solver]:
        """Returns a solver for each block. If `problem` is one batch, `totals` counts them all."""


def solve(problem: Problem, solvers: Sequence[Solver]) -> LinearHead:
    """Fits rows that are all in memory. The blocks run side by side, each until it settles."""
    first, outputs = solvers[0], problem.outputs
    shared = padded(first.size - WIDE) if len(solvers) == 1 and first.lanes == outputs else None
    shape = problem.matrix.width + 1, outputs
    out = np.empty(shape, np.float32) if shared is None else first.weights(shared)  # saves a copy

    def solve_block(solver: Solver) -> None:
        table = padded(solver.size - WIDE) if shared is None else shared
        batch = solver.load(problem, table)
        for order in shuffles(batch.rows, solver.most_passes, problem, solver.block):
            solver.start_pass(table)
            if solver.end_pass(totals := batch.run(order)) <= 0:
                break
        solver.write(table, totals, out)

    parallel_map(solve_block, solvers)
    return LinearHead.of(out[:-1], out[-1])
