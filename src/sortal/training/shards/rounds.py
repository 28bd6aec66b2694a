"""Fits a learner to chunks, in rounds that each visit every row once.

A row's dual values outlive the visit, so the rounds solve the same problem as a fit in memory.
When `ways` workers fit side by side, each counts its rows `ways` times and their tables are
averaged: CoCoA+ (Ma and others, ICML 2015).
"""

from __future__ import annotations

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from sortal.features.matrix import padded
from sortal.learners import LEARNERS
from sortal.learners.base import Head, Learner, Problem
from sortal.learners.solver import Solver, StreamingLearner
from sortal.runtime.arrays import Doubles, Floats, Offsets
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import LabelTotals
from sortal.tables.wording import listed
from sortal.training.shards import spill
from sortal.training.shards.chunks import Chunk, Chunked, Shape
from sortal.training.shards.workers import Workers, read_ahead

_Totals = list[Doubles]  # for each solver: those of a round, and those that go with its weights


def learner_obstacle(learner: Learner) -> str | None:
    """Returns why the learner cannot be fitted in shards, if it cannot."""
    able = [k.name for k in LEARNERS.values() if issubclass(k, StreamingLearner) and k.streams]
    if learner.name in able:
        return None
    return f"{learner.name} needs all rows in memory. These learners do not: {listed(able)}."


class Rounds:
    """Rounds drive a learner's solvers. They can go on after settling, with more of the rows."""

    def __init__(
        self,
        workers: Workers,
        rows: Chunked,
        learner: Learner,
        totals: LabelTotals | None,
        seed: int,
    ) -> None:
        assert isinstance(learner, StreamingLearner)
        chunks, first = rows.chunks, rows.chunks[0].problem(rows.shape, with_held=False)
        self._workers, self._rows, self._seed, self.done = workers, rows, seed, 0
        self._folder = Path(mkdtemp(dir=chunks[0].folder))
        self._ways = min(workers.machines or 1, len(chunks))
        self._solvers = learner.solvers(first, totals)
        self._table = _new_table(self._solvers)

    def fit(self, with_held: bool, visits: int | None = None) -> Head:
        """Returns the head once it has settled, or each worker has made `visits` to rows.

        In the second case the weights still swing from chunk to chunk, so their mean over the
        second half of the last round is taken.
        """
        solvers, most = self._solvers, self._solvers[0].most_passes
        if visits is not None:
            rows = round(sum(chunk.rows for chunk in self._rows.chunks))
            most = min(most, math.ceil(visits * self._ways / rows))
        for left in reversed(range(most)):
            totals, table = self._round(with_held, averaged=visits is not None and not left)
            if sum(s.end_pass(own[0]) for s, own in zip(solvers, totals, strict=True)) <= 0:
                break
        out = np.empty((self._rows.shape.width + 1, solvers[-1].block[1]), np.float32)
        for (solver, weights), own in zip(_split(solvers, table), totals, strict=True):
            solver.write(weights, own[1], out)
        return solvers[0].head(out)

    def _round(self, with_held: bool, averaged: bool) -> tuple[_Totals, Floats]:
        chunks, table, ways = self._rows.chunks, self._table, self._ways
        for solver, own in _split(self._solvers, table):
            solver.start_pass(own)
        self.done += 1
        folder = self._folder / str(self.done)
        folder.mkdir()
        order = np.random.default_rng([self._seed, self.done]).permutation(len(chunks))
        fit = self._rows.shape, self._solvers, with_held, averaged, ways, self._seed
        shares = [
            _Share(way, [chunks[at] for at in order[way::ways]], folder, self.done, *fit)
            for way in range(ways)
        ]
        if not self._workers.machines:  # here Ctrl-C reaches it, and all threads can serve it
            totals, answer = shares[0].run(table)
        else:
            report(f"Fitting, round {self.done}")
            spill.save_array(folder / "start", table)
            found = self._workers.map(_Share.run_apart, shares)
            totals = [np.mean(own, axis=0) for own in zip(*found, strict=True)]
            answer = self._mean(table, folder / "end")
            answer = self._mean(np.empty_like(table), folder / "mean") if averaged else answer
        shutil.rmtree(self._folder / str(self.done - 1), ignore_errors=True)
        return totals, answer

    def _mean(self, out: Floats, stem: Path) -> Floats:
        """Returns the mean of the workers' tables, in `out`."""
        out[:], own = 0, np.empty_like(out)
        for way in range(self._ways):
            out += spill.read_into(own, Path(f"{stem}{way}"))
        out /= self._ways
        return out


@dataclass(frozen=True, eq=False)
class _Share:
    """A share is one worker's part of a round. It changes no file that it reads, so can rerun."""

    way: int
    chunks: list[Chunk]
    folder: Path
    round: int
    shape: Shape
    solvers: Sequence[Solver]
    with_held: bool
    averaged: bool
    ways: int
    seed: int

    def run(self, table: Floats) -> tuple[_Totals, Floats]:
        """Moves `table`. Returns the totals, and the table or its mean in the second half."""
        totals: list[list[Doubles]] = []
        mean = np.zeros_like(table) if self.averaged else table
        late = len(self.chunks) // 2 * self.averaged
        for chunk, problem, order, duals in read_ahead(self._read, self.chunks):
            report(f"Fitting, round {self.round} ({len(totals) + 1:,} of {len(self.chunks):,})")
            totals.append(self._visit(problem, order, table, duals))
            spill.save_array(self.folder / f"duals{chunk.number}", duals)
            if self.averaged and len(totals) > late:
                mean += table
        if self.averaged:
            mean /= len(totals) - late
        by_solver = zip(*totals, strict=True)
        return [np.array([sum(own), sum(own[late:])]) for own in by_solver], mean

    def run_apart(self) -> _Totals:
        table = spill.read_into(_new_table(self.solvers), self.folder / "start")
        totals, mean = self.run(table)
        spill.save_array(self.folder / f"end{self.way}", table)
        if self.averaged:
            spill.save_array(self.folder / f"mean{self.way}", mean)
        return totals

    def _visit(self, problem: Problem, order: Offsets, table: Floats, duals: Floats) -> _Totals:
        parts = _split(self.solvers, table)
        kept = np.split(duals, np.cumsum([solver.duals_a_row for solver in self.solvers]), axis=1)

        def visit_block(at: int) -> Doubles:
            batch = parts[at][0].load(problem, parts[at][1])
            batch.duals[:] = kept[at]
            totals = batch.run(order)
            kept[at][:] = batch.duals
            return totals

        return parallel_map(visit_block, range(len(parts)))

    def _read(self, chunk: Chunk) -> tuple[Chunk, Problem, Offsets, Floats]:
        problem = chunk.problem(self.shape, self.with_held, self.round)
        problem = replace(problem, weights=problem.row_weights() * np.float32(self.ways))
        width = sum(solver.duals_a_row for solver in self.solvers)
        duals, at = np.zeros((len(problem.matrix), width), np.float32), 0
        before = self.folder.with_name(str(self.round - 1))
        for number, first, rows in chunk.earlier(self.round) if self.round > 1 else ():
            spill.read_into(duals[at : (at := at + rows)], before / f"duals{number}", first)
        random = np.random.default_rng([self.seed, self.round, chunk.number])
        return chunk, problem, random.permutation(len(problem.matrix)), duals


def _new_table(solvers: Sequence[Solver]) -> Floats:
    return padded(size := sum(solver.size for solver in solvers))[:size]


def _split(solvers: Sequence[Solver], table: Floats) -> list[tuple[Solver, Floats]]:
    """Returns each solver with its part of the one table that holds them all."""
    ends = np.cumsum([solver.size for solver in solvers])
    return list(zip(solvers, np.split(table, ends[:-1]), strict=True))
