"""Writes the parts as weighted rows, and deals them into chunks that each draw on the whole input.

So a file that is sorted by label looks shuffled, and a pass neither parses nor counts.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.base import Problem, balancing_weights
from sortal.runtime.arrays import Array, Bools, Floats, Offsets
from sortal.tables.dataset import Targets
from sortal.task import Task
from sortal.training.settings import Settings
from sortal.training.shards import spill
from sortal.training.shards.features import Featurized, as_words, paired, weighed
from sortal.training.shards.intake import Part, ShardedDataset
from sortal.training.shards.workers import Workers

_MOST_PARTS_A_CHUNK = 128  # or the reads would be too small
_RUNS_A_PART = 4_096
_CHUNKS_A_TASK = 4  # in memory's terms: one is read while another is fitted
_BYTES_AN_ENTRY, _BYTES_A_ROW, _BYTES_AN_OUTPUT = 8, 100, 24


@dataclass(frozen=True)
class Chunk:
    """A chunk is one of `among` slices from each of `parts`.

    Which slices go together changes with the round. If it did not, each chunk would fit the bias
    to itself, and the rounds would be slow to agree.
    """

    folder: Path
    number: int
    parts: tuple[Part, ...]
    place: int
    among: int

    @property
    def rows(self) -> float:
        return sum(part.rows for part in self.parts) / self.among

    def problem(self, shape: Shape, with_held: bool, round: int = 0) -> Problem:
        """Returns the chunk's rows. Withheld rows weigh nothing, unless `with_held` is set."""
        firsts, lasts = self._rows(self.place + self._turns(round))
        bounds = [
            spill.read_into(np.empty(size, np.int64), part.file("offsets", self.folder), first)
            for part, first, size in zip(self.parts, firsts, lasts - firsts + 1, strict=True)
        ]
        offsets = np.append(0, np.concatenate([np.diff(own) for own in bounds]).cumsum())
        starts, stops = np.array([own[[0, -1]] for own in bounds]).T
        columns = self._gather("columns", np.int32, starts, stops)
        if shape.as_words:
            matrix = paired(self.folder, offsets, columns)
        else:
            entries = self._gather("values", np.float32, starts, stops)
            matrix = Matrix(offsets, columns, entries, shape.width)
        labels = tuple(range(shape.labels))
        if not shape.task.exclusive:
            values = self._gather("targets", np.bool_, firsts, lasts, shape.labels)
        else:
            values = self._gather("targets", np.int32, firsts, lasts)
        weights = self._gather("weights", np.float32, firsts, lasts)
        if not with_held:
            weights *= ~self._gather("held", np.bool_, firsts, lasts)
        return Problem(matrix, Targets(labels, values, shape.task), weights, shape.label_weights)

    def earlier(self, round: int) -> Iterator[tuple[int, int, int]]:
        """Yields each slice's chunk in the round before, its first row there, and its size."""
        before = self._turns(round - 1)
        places = (self.place + self._turns(round) - before) % self.among
        firsts, lasts = self._rows(places[:, None] + before)
        sizes = lasts - firsts
        chunks, starts = self.number - self.place + places, np.tril(sizes, -1).sum(axis=1)
        return zip(chunks.tolist(), starts.tolist(), sizes.diagonal().tolist(), strict=True)

    def _turns(self, round: int) -> Array:
        return np.random.default_rng(round).integers(self.among, size=len(self.parts))

    def _rows(self, slices: Array) -> tuple[Array, Array]:
        """Returns where a slice of each part starts and ends."""
        rows, slices = np.array([part.rows for part in self.parts]), slices % self.among
        return rows * slices // self.among, rows * (slices + 1) // self.among

    def _gather(self, kind: str, dtype: type, starts: Array, stops: Array, *width: int) -> Array:
        ends = np.append(0, (stops - starts).cumsum())
        out = np.empty((ends[-1], *width), dtype)
        for part, first, start, stop in zip(self.parts, starts, ends, ends[1:], strict=False):
            spill.read_into(out[start:stop], part.file(kind, self.folder), first)
        return out


@dataclass(frozen=True, eq=False)
class Shape:
    """A shape is what all chunks have in common."""

    width: int
    labels: int
    task: Task
    label_weights: Floats | None = None
    as_words: bool = False  # the rows on disk lack their pairs and values

    @property
    def outputs(self) -> int:
        return self.task.outputs(self.labels)


@dataclass(frozen=True, eq=False)
class Chunked:
    """It holds all the rows, as one choice of features has them."""

    shape: Shape
    chunks: list[Chunk]


def write_chunks(
    workers: Workers, data: ShardedDataset, featurized: Featurized, settings: Settings
) -> Chunked:
    """Writes all rows, and marks those that are withheld."""
    labelling, parts = data.labelling, data.parts
    words = featurized.pairs is not None
    weigh = partial(_weigh, featurized.folder, words, data.held is not None, settings.seed)
    entries = list(workers.each("Weighing terms", weigh, list(enumerate(parts))))
    label_weights = balancing_weights(labelling.totals.support) if settings.balance else None
    width = featurized.featurizer.width
    shape = Shape(width, len(labelling.labels), labelling.task, label_weights, words)
    return dealt(workers, parts, entries, shape, featurized.folder)


def _weigh(
    folder: Path, words: bool, holding_out: bool, seed: int, numbered: tuple[int, Part]
) -> int:
    """Returns about how many entries the part's rows have."""
    number, part = numbered
    order = mixed(part.rows, [seed, number])
    problem = (as_words if words else weighed)(part, folder, order)
    save_rows(part, folder, problem, part.withheld(holding_out)[order])
    return len(problem.matrix.columns) * (2 if words else 1)


def mixed(rows: int, seed: list[int]) -> Offsets:
    """Short runs of rows stay together, which is quicker to read. A visit shuffles them again."""
    run, random = rows // _RUNS_A_PART + 1, np.random.default_rng(seed)
    order: Offsets = (random.permutation(-(-rows // run))[:, None] * run + np.arange(run)).ravel()
    return order[order < rows]


def save_rows(part: Part, folder: Path, problem: Problem, held: Bools) -> None:
    arrays: dict[str, Array] = {
        "offsets": problem.matrix.offsets,
        "columns": problem.matrix.columns,
        "values": problem.matrix.values,
        "targets": problem.targets.values,
        "weights": problem.row_weights(),
        "held": held,
    }
    for kind, array in arrays.items():
        spill.save_array(part.file(kind, folder), array)


def dealt(
    workers: Workers, parts: list[Part], entries: list[int], shape: Shape, folder: Path
) -> Chunked:
    """Where the parts are very many, each chunk draws on every so many of them."""
    row_bytes = _BYTES_A_ROW + _BYTES_AN_OUTPUT * shape.outputs
    sizes = np.array([part.rows for part in parts]) * row_bytes
    sizes += _BYTES_AN_ENTRY * np.array(entries)
    stride, ways = -(-len(parts) // _MOST_PARTS_A_CHUNK), workers.machines or 1
    chunks: list[Chunk] = []
    for first in range(stride):
        among = int(sizes[first::stride].sum()) * _CHUNKS_A_TASK // workers.budget.task_bytes + 1
        among = -(-among // ways) * ways if stride == 1 else among
        own, start = tuple(parts[first::stride]), len(chunks)
        chunks += [Chunk(folder, start + place, own, place, among) for place in range(among)]
    return Chunked(shape, chunks)
