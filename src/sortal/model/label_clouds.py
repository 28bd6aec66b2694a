"""Summarises where each label's rows lie among a member's embeddings, for updates to rehearse."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sortal.errors import require
from sortal.learners.centroids import CentroidHead, grouped
from sortal.runtime.arrays import Array, Floats, Offsets
from sortal.runtime.threads import blas_threads
from sortal.tables.dataset import Targets

_MOST_AXES, _ROWS_AN_AXIS = 64, 20
_MOST_ROWS = 4_000  # that the axes are found from


@dataclass(frozen=True, eq=False)
class LabelClouds:
    """A row is its group's centroid, plus a normal amount of each axis and of each column's noise.

    Group 0 is of the rows without a label, and the labels follow.
    """

    counts: Offsets  # of the different texts in each centroid; 0 where there were too few
    centroids: NDArray[np.float16]
    axes: NDArray[np.float16]
    noise: Floats  # the variance of each column that the axes leave

    @classmethod
    def empty(cls, labels: int, width: int) -> LabelClouds:
        centroids, noise = np.zeros((labels + 1, width), np.float16), np.zeros(width, np.float32)
        return cls(np.zeros(labels + 1, np.int64), centroids, centroids[:0], noise)

    def plus(self, vectors: Floats, targets: Targets) -> LabelClouds:
        """Returns the summary with these rows in it. `targets` lists the old labels first."""
        rows, groups = grouped(vectors, targets)
        means = CentroidHead(self.counts, self.centroids)
        means = means.moved(vectors[rows], groups, len(targets.labels))
        counts, centroids = means.counts, means.centroids
        rows, groups = rows[counts[groups] > 0], groups[counts[groups] > 0]
        moved = replace(self, counts=counts, centroids=centroids)
        if len(np.unique(rows)) < _ROWS_AN_AXIS:
            return moved
        random = np.random.default_rng(0)
        some = random.permutation(len(rows))[:_MOST_ROWS]
        share = len(rows) / counts.sum() if self.noise.any() else 1.0
        texts = len(self.axes) * _ROWS_AN_AXIS + len(np.unique(rows))
        gaps = vectors[rows[some]] - centroids[groups[some]]
        return moved._spread_like(gaps, share, min(texts // _ROWS_AN_AXIS, _MOST_AXES), random)

    def _spread_like(
        self, gaps: Floats, share: float, rank: int, random: np.random.Generator
    ) -> LabelClouds:
        """Gives `share` of the covariance to these rows, and keeps its main axes."""
        old = self.axes.astype(np.float32) * (1 - share) ** 0.5
        both = np.vstack([old, gaps * (share / len(gaps)) ** 0.5], dtype=np.float32)
        basis: Array = random.standard_normal((both.shape[1], rank + 8), np.float32)
        with blas_threads(1):  # so that the model is the same on any number of threads
            for _ in range(3):
                basis = np.linalg.qr(both.T @ (both @ basis))[0]
            squares, turn = np.linalg.eigh((small := both @ basis).T @ small)
            axes = (basis @ (turn * np.sqrt(np.maximum(squares, 0)))[:, -rank:]).T
        left = np.maximum(np.square(both).sum(axis=0) - np.square(axes).sum(axis=0), 0)
        noise = ((1 - share) * self.noise + left).astype(np.float32)
        return replace(self, axes=axes.astype(np.float16), noise=noise)

    def check(self) -> None:
        require(self.counts.ndim == self.noise.ndim == 1)
        require(self.centroids.shape == (len(self.counts), len(self.noise)))
        require(self.axes.shape[1:] == self.noise.shape)
        require(self.counts.min(initial=0) >= 0 and self.noise.min(initial=0) >= 0)
