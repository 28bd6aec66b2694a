"""Scores very many labels by the cosine between a text's embedding and each label's mean one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sortal.errors import require
from sortal.features.matrix import Matrix
from sortal.learners.base import Problem
from sortal.runtime.arrays import Array, Floats, Ids, Offsets
from sortal.tables.dataset import Targets
from sortal.task.shortlists import LISTED, best_listed, shortlist

_FEWEST = 5  # different texts in a centroid, or it would be too like one of them
_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Centroids:
    """Reads the first `width` columns, which must be an embedding."""

    name: ClassVar[str] = "centroids"
    needs_counts: ClassVar[bool] = False

    width: int

    def fit(self, problem: Problem) -> CentroidHead:
        empty = CentroidHead(np.zeros(1, np.int64), np.zeros((1, self.width), np.float16))
        return empty.plus(problem)


@dataclass(frozen=True, eq=False)
class CentroidHead:
    """Holds a centroid for each group that `grouped` makes, and gives shortlists."""

    counts: Offsets  # of the different texts in each centroid; 0 where there were too few
    centroids: NDArray[np.float16]

    def plus(self, problem: Problem) -> CentroidHead:
        """Returns the head with these rows in it. The problem lists the old labels first."""
        vectors = self._embeddings(problem.matrix)
        rows, groups = grouped(vectors, problem.targets)
        return self.moved(vectors[rows], groups, len(problem.targets.labels))

    def moved(self, vectors: Floats, groups: Offsets, labels: int) -> CentroidHead:
        """Adds each vector to its group's mean, unless that would then still be of too few."""
        before = np.pad(self.counts, (0, labels + 1 - len(self.counts)))
        counts = before + np.bincount(groups, minlength=len(before))
        counts[counts < _FEWEST] = 0
        sums = np.zeros((len(counts), vectors.shape[1]), np.float32)
        sums[: len(self.counts)] = self.centroids * self.counts[:, None]
        np.add.at(sums, groups, vectors)
        sums /= np.where(counts, counts, np.inf)[:, None]
        return CentroidHead(counts, sums.astype(np.float16))

    @cached_property
    def _directions(self) -> tuple[Ids, Floats]:
        """The labels that have a centroid, and those centroids at length 1, as columns."""
        labels = np.flatnonzero(self.counts[1:]).astype(np.int32)
        own = self.centroids[labels + 1].astype(np.float32)
        own /= np.linalg.norm(own, axis=1, keepdims=True) + 1e-9
        return labels, np.ascontiguousarray(own.T)

    def scores(self, matrix: Matrix) -> Array:
        (labels, directions), vectors = self._directions, self._embeddings(matrix)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        listed = shortlist(np.full((len(vectors), LISTED), -1, np.int32), np.zeros(1))
        step = _CELLS_AT_ONCE // (len(labels) + 1) + 1
        for start in range(0, len(vectors) if len(labels) else 0, step):
            cosines = Matrix.from_dense(vectors[start : start + step]) @ directions
            best = best_listed(np.broadcast_to(labels, cosines.shape), cosines)
            listed[start : start + step, : best.shape[1]] = best
        return listed

    def _embeddings(self, matrix: Matrix) -> Floats:
        width = self.centroids.shape[1]
        return np.reshape(matrix.values[matrix.columns < width], (-1, width))

    def linear(self) -> None:
        return None

    def for_saving(self) -> CentroidHead:
        return self

    def check_shape(self, features: int, outputs: int) -> None:
        require(self.centroids.ndim == 2 and self.counts.shape == self.centroids.shape[:1])
        require(0 < self.centroids.shape[1] <= features and self.counts.min(initial=0) >= 0)


def grouped(vectors: Floats, targets: Targets) -> tuple[Offsets, Offsets]:
    """Pairs the rows of different texts with groups: 0 for no label, and then each label's."""
    prints = np.einsum("ij,j->i", vectors, np.cos(np.arange(vectors.shape[1])))
    distinct = np.sort(np.unique(prints, return_index=True)[1])
    distinct = distinct[prints[distinct] != 0]  # a text that the source cannot read has zeros
    rows, labels = targets.task.pairs(targets.values[distinct])
    bare = np.setdiff1d(np.arange(len(distinct)), rows)
    return distinct[np.append(rows, bare)], np.append(labels + 1, bare * 0)
