"""Fits a learner to chunks, in rounds that each visit every row once."""

from __future__ import annotations

import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from sortal.features.matrix import padded
from sortal.learners.base import Head, Learner, Problem
from sortal.runtime.arrays import Doubles, Floats, Offsets
from sortal.runtime.progress import report
from sortal.tables.dataset import LabelTotals
from sortal.tables.wording import listed
from sortal.training.shards import spill
from sortal.training.shards.chunks import Chunk, Chunked, Shape
from sortal.training.shards.methods import BIAS, GAINED, LEARNERS, WEIGHT, Method, method_for
from sortal.training.shards.workers import Workers, read_ahead


def learner_obstacle(learner: Learner) -> str | None:
    """Returns why the learner cannot be fitted in shards, if it cannot."""
    if type(learner) in LEARNERS:
        return None
    names = listed([each.name for each in LEARNERS])
    return f"{learner.name} needs all rows in memory. These learners do not: {names}."


class Rounds:
    """A fit that can go on after it has settled, with more of the rows."""

    def __init__(
        self, workers: Workers, rows: Chunked, learner: Learner, totals: LabelTotals, seed: int
    ) -> None:
        chunks, shape = rows.chunks, rows.shape
        method = method_for(learner, shape, totals.support, int(totals.weight))
        self._workers, self._chunks, self._shape, self._method = workers, chunks, shape, method
        self._folder, self._seed = Path(mkdtemp(dir=chunks[0].folder)), seed
        self._table = padded(method.size)[: method.size]
        self._ways = min(workers.machines or 1, len(chunks))
        self._gained, self.done = 0.0, 0

    def fit(self, with_held: bool, visits: int | None = None) -> Head:
        """After `visits` to rows by each worker it ends with the round, settled or not.

        The weights then still swing from chunk to chunk, so their mean over the second half of
        that round is taken.
        """
        most = self._method.most_rounds
        if visits is not None:
            rows = round(sum(chunk.rows for chunk in self._chunks))
            most = min(most, math.ceil(visits * self._ways / rows))
        for left in reversed(range(most)):
            totals, table = self._round(with_held, averaged=visits is not None and not left)
            self._gained += totals[GAINED]
            if self._method.settled(totals, self._gained):
                break
        return self._method.head(table, totals)

    def _round(self, with_held: bool, averaged: bool) -> tuple[Doubles, Floats]:
        chunks, table, method, ways = self._chunks, self._table, self._method, self._ways
        method.prepare(table, None if self.done else chunks[0].problem(self._shape, with_held))
        self.done += 1
        folder = self._folder / str(self.done)
        folder.mkdir()
        order = np.random.default_rng([self._seed, self.done]).permutation(len(chunks))
        settings = folder, self.done, self._shape, method, with_held, averaged, ways, self._seed
        shares = [
            _Share(way, [chunks[at] for at in order[way::ways]], *settings) for way in range(ways)
        ]
        if not self._workers.machines:  # here Ctrl-C reaches it, and all threads can serve it
            totals, answer = shares[0].run(table)
        else:
            report(f"Fitting, round {self.done}")
            spill.save_array(folder / "start", table)
            totals = np.sum(list(self._workers.map(_Share.run_apart, shares)), axis=0)
            answer = self._mean(table, folder / "end")
            answer = self._mean(np.empty_like(table), folder / "mean") if averaged else answer
        shutil.rmtree(self._folder / str(self.done - 1), ignore_errors=True)
        return totals, answer

    def _mean(self, out: Floats, stem: Path) -> Floats:
        """Of the workers' tables."""
        out[:], own = 0, np.empty_like(out)
        for way in range(self._ways):
            out += spill.read_into(own, Path(f"{stem}{way}"))
        out /= self._ways
        return out


@dataclass(frozen=True, eq=False)
class _Share:
    """One worker's share of a round. It changes no file that it reads, so it can run twice."""

    way: int
    chunks: list[Chunk]
    folder: Path
    round: int
    shape: Shape
    method: Method
    with_held: bool
    averaged: bool
    ways: int
    seed: int

    def run(self, table: Floats) -> tuple[Doubles, Floats]:
        """Moves `table`. Gives the totals, and the table or its mean in the second half."""
        totals: list[Doubles] = []
        mean = np.zeros_like(table) if self.averaged else table
        half = len(self.chunks) // 2
        for chunk, problem, order, duals in read_ahead(self._read, self.chunks):
            report(f"Fitting, round {self.round} ({len(totals) + 1:,} of {len(self.chunks):,})")
            totals.append(self.method.visit(problem, order, table, duals, self.ways))
            spill.save_array(self.folder / f"duals{chunk.number}", duals)
            if self.averaged and len(totals) > half:
                mean += table
        summed, late = np.sum(totals, axis=0), np.sum(totals[half:], axis=0)
        if self.averaged:
            mean /= len(totals) - half
            summed[BIAS:] = late[BIAS:] * summed[WEIGHT] / max(late[WEIGHT], 1e-30)
        return summed, mean

    def run_apart(self) -> Doubles:
        size = self.method.size
        table = spill.read_into(padded(size)[:size], self.folder / "start")
        totals, mean = self.run(table)
        spill.save_array(self.folder / f"end{self.way}", table)
        if self.averaged:
            spill.save_array(self.folder / f"mean{self.way}", mean)
        return totals

    def _read(self, chunk: Chunk) -> tuple[Chunk, Problem, Offsets, Floats]:
        problem = chunk.problem(self.shape, self.with_held, self.round)
        duals, at = np.zeros((len(problem.matrix), self.method.duals_a_row), np.float32), 0
        before = self.folder.with_name(str(self.round - 1))
        for number, first, rows in chunk.earlier(self.round) if self.round > 1 else ():
            spill.read_into(duals[at : (at := at + rows)], before / f"duals{number}", first)
        random = np.random.default_rng([self.seed, self.round, chunk.number])
        return chunk, problem, random.permutation(len(problem.matrix)), duals
