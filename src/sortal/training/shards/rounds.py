"""Fits a learner to chunks, in rounds that each visit every row once."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from sortal.features.matrix import padded
from sortal.learners.base import Head, Problem
from sortal.runtime.arrays import Doubles, Floats, Offsets
from sortal.runtime.progress import report
from sortal.training.shards import spill
from sortal.training.shards.chunks import Chunk, Shape
from sortal.training.shards.methods import GAINED, Method
from sortal.training.shards.workers import Workers, read_ahead


class Rounds:
    """A fit that can go on after it has settled, with more of the rows."""

    def __init__(
        self, workers: Workers, chunks: Sequence[Chunk], shape: Shape, method: Method, seed: int
    ) -> None:
        self._workers, self._chunks, self._shape, self._method = workers, chunks, shape, method
        self._folder, self._seed = Path(mkdtemp(dir=chunks[0].folder)), seed
        self._table = padded(method.size)[: method.size]
        self._gained, self.done = 0.0, 0

    def fit(self, with_held: bool) -> Head:
        for _ in range(self._method.most_rounds):
            totals = self._round(with_held)
            self._gained += totals[GAINED]
            if self._method.settled(totals, self._gained):
                break
        return self._method.head(self._table, totals)

    def _round(self, with_held: bool) -> Doubles:
        chunks, table, method = self._chunks, self._table, self._method
        method.prepare(table, None if self.done else chunks[0].problem(self._shape, with_held))
        self.done += 1
        folder = self._folder / str(self.done)
        folder.mkdir()
        order = np.random.default_rng([self._seed, self.done]).permutation(len(chunks))
        ways = min(self._workers.machines or 1, len(chunks))
        settings = folder, self.done, self._shape, method, with_held, ways, self._seed
        tours = [
            _Tour(way, [chunks[at] for at in order[way::ways]], *settings) for way in range(ways)
        ]
        if not self._workers.machines:  # here Ctrl-C reaches it, and all threads can serve it
            totals = tours[0].run(table)
        else:
            report(f"Fitting, round {self.done}")
            spill.save_array(folder / "weights", table)
            totals = np.sum(list(self._workers.map(_Tour.run_apart, tours)), axis=0)
            table[:], own = 0, np.empty_like(table)
            for way in range(ways):
                table += spill.read_into(own, folder / f"weights{way}")
            table /= ways
        shutil.rmtree(self._folder / str(self.done - 1), ignore_errors=True)
        return totals


@dataclass(frozen=True, eq=False)
class _Tour:
    """One worker's share of a round. It changes no file that it reads, so it can run twice."""

    way: int
    chunks: list[Chunk]
    folder: Path
    round: int
    shape: Shape
    method: Method
    with_held: bool
    ways: int
    seed: int

    def run(self, table: Floats) -> Doubles:
        totals = []
        for chunk, problem, order, duals in read_ahead(self._read, self.chunks):
            report(f"Fitting, round {self.round} ({len(totals) + 1:,} of {len(self.chunks):,})")
            totals.append(self.method.visit(problem, order, table, duals, self.ways))
            spill.save_array(self.folder / f"duals{chunk.number}", duals)
        summed: Doubles = np.sum(totals, axis=0)
        return summed

    def run_apart(self) -> Doubles:
        size = self.method.size
        table = spill.read_into(padded(size)[:size], self.folder / "weights")
        totals = self.run(table)
        spill.save_array(self.folder / f"weights{self.way}", table)
        return totals

    def _read(self, chunk: Chunk) -> tuple[Chunk, Problem, Offsets, Floats]:
        problem = chunk.problem(self.shape, self.with_held)
        duals = self.method.new_duals(len(problem.matrix))
        if self.round > 1:
            spill.read_into(
                duals, self.folder.with_name(str(self.round - 1)) / f"duals{chunk.number}"
            )
        random = np.random.default_rng([self.seed, self.round, chunk.number])
        return chunk, problem, random.permutation(len(problem.matrix)), duals
