"""Writes the parts as weighted rows, and deals them into chunks that each draw on the whole input.

So a file that is sorted by label looks shuffled, and a pass neither parses nor counts.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sortal.features.featurizer import Features, Featurizer, TermBlock
from sortal.features.matrix import Matrix
from sortal.features.weighting import Weighting
from sortal.learners.base import Problem, balancing_weights
from sortal.runtime.arrays import Array, Floats
from sortal.tables.dataset import Targets
from sortal.task import Task
from sortal.training.settings import Settings
from sortal.training.shards import spill
from sortal.training.shards.intake import Part, ShardedDataset
from sortal.training.shards.terms import TermLimits, merged_vocabulary, saved_counts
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
        matrix = Matrix(
            offsets, columns, self._gather("values", np.float32, starts, stops), shape.width
        )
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

    @property
    def outputs(self) -> int:
        return self.task.outputs(self.labels)


@dataclass(frozen=True, eq=False)
class Chunked:
    """It holds all the rows, as one choice of features has them."""

    featurizer: Featurizer
    shape: Shape
    chunks: list[Chunk]
    cut_terms: int  # that the features asked for, but the memory has no room for


def write_chunks(
    workers: Workers, data: ShardedDataset, features: Features, folder: Path, settings: Settings
) -> Chunked:
    """Fits the features to the rows that are not withheld, and writes all rows to `folder`."""
    labelling, parts, kinds = data.labelling, data.parts, features.ngrams()
    room = workers.budget.terms(data.outputs) // len(kinds)
    most = min(features.top_k or room, room)
    weighting = Weighting(features.tf, features.idf, features.l2)
    row_bytes = _BYTES_A_ROW + _BYTES_AN_OUTPUT * data.outputs
    blocks, cut, sizes = [], 0, np.array([part.rows for part in parts]) * row_bytes
    for ngrams in kinds:
        limits = TermLimits(
            folder / ngrams.unit, ngrams, features.min_df, features.min_word_df, most
        )
        vocabulary, eligible, entries = merged_vocabulary(workers, data, limits)
        blocks.append(TermBlock(ngrams, weighting, vocabulary))
        cut += min(features.top_k or eligible, eligible) - len(vocabulary)
        sizes += _BYTES_AN_ENTRY * np.array(entries)
        vocabulary.index  # noqa: B018  (built once, and not by every thread that asks first)
    spill.save(folder / "blocks", (blocks, labelling))
    del blocks, vocabulary  # the tasks load their own
    weigh = partial(_weigh, folder, data.held is not None, settings.seed)
    weighed = workers.each("Weighing terms", weigh, list(enumerate(parts)))
    for _, part in zip(weighed, parts, strict=True):
        for ngrams in kinds:  # at once, so that the disk never holds both forms of all rows
            part.file("counts", folder / ngrams.unit).unlink()
    featurizer = Featurizer(tuple(spill.shared(folder / "blocks")[0]))
    label_weights = balancing_weights(labelling.totals.support) if settings.balance else None
    shape = Shape(featurizer.width, len(labelling.labels), labelling.task, label_weights)
    return Chunked(featurizer, shape, _deal(workers, parts, sizes, folder), cut)


def _weigh(folder: Path, holding_out: bool, seed: int, numbered: tuple[int, Part]) -> None:
    number, part = numbered
    blocks, labelling = spill.shared(folder / "blocks")
    # Short runs of rows stay together, which is quicker to read. A visit shuffles them again.
    run, random = part.rows // _RUNS_A_PART + 1, np.random.default_rng([seed, number])
    order = (random.permutation(-(-part.rows // run))[:, None] * run + np.arange(run)).ravel()
    order = order[order < part.rows]

    def weighed(block: TermBlock) -> Matrix:
        counts = saved_counts(part, folder / block.ngrams.unit)
        return block.weighting.weigh(counts, order, block.vocabulary, block.curve)

    matrix = Matrix.side_by_side(list(map(weighed, blocks)))
    label_column, weights = part.labels()
    arrays = {
        "offsets": matrix.offsets,
        "columns": matrix.columns,
        "values": matrix.values,
        "targets": labelling.targets(label_column).values[order],
        "weights": (weights[order] / labelling.mean_weight).astype(np.float32),
        "held": part.withheld(holding_out)[order],
    }
    for kind, array in arrays.items():
        spill.save_array(part.file(kind, folder), array)


def _deal(workers: Workers, parts: list[Part], sizes: Array, folder: Path) -> list[Chunk]:
    """Where the parts are very many, each chunk draws on every so many of them."""
    stride, ways = -(-len(parts) // _MOST_PARTS_A_CHUNK), workers.machines or 1
    chunks: list[Chunk] = []
    for first in range(stride):
        among = int(sizes[first::stride].sum()) * _CHUNKS_A_TASK // workers.budget.task_bytes + 1
        among = -(-among // ways) * ways if stride == 1 else among
        own, start = tuple(parts[first::stride]), len(chunks)
        chunks += [Chunk(folder, start + place, own, place, among) for place in range(among)]
    return chunks
