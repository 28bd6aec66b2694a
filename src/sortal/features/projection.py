"""Reduces many term columns to a few dense ones, by truncated singular value decomposition."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sortal.errors import SortalError, require
from sortal.features.matrix import Matrix
from sortal.runtime.arrays import Array, Floats, Ids, Offsets, chunks
from sortal.runtime.kernels import kernel
from sortal.runtime.progress import report
from sortal.runtime.threads import blas_threads, checkpoint, parallel_map, thread_count

_MOST_CELLS = 1 << 28  # of the components, or of the training rows in their terms
_ALWAYS_EXACT, _LARGEST_EXACT = 1000, 12_000  # sides of the Gram matrix
_NOISE = 1e-5  # of the largest singular value; anything smaller lies beyond the rank
_BLOCK = 128
_CHUNK_PRODUCTS = 1 << 26


@dataclass(frozen=True, eq=False)
class Projection:
    """Holds the right singular vectors, largest value first, as whole multiples of `steps`.

    The training rows times a small matrix would take less room, but would give those rows away.
    """

    components: NDArray[np.int16]  # terms by components
    steps: Floats

    @classmethod
    def fit(cls, matrix: Matrix, wanted: int) -> Projection:
        smaller, larger = sorted((len(matrix), matrix.width))
        count = min(wanted, smaller)
        if count * larger > _MOST_CELLS:
            raise SortalError(
                f"svd = {wanted} is too large for {len(matrix):,} rows and {matrix.width:,} terms. "
                f"Ask for at most {_MOST_CELLS // larger:,} components (100 to 300 is usual), "
                "or keep fewer terms with min_df or top_k."
            )
        if not count:
            return cls(np.zeros((matrix.width, 0), np.int16), np.zeros(0, np.float32))
        report(f"Finding {count:,} SVD components")
        rows = matrix.to_scipy()
        exact = smaller <= _ALWAYS_EXACT or (smaller <= _LARGEST_EXACT and 8 * count >= smaller)
        if not exact:
            return cls._of(_randomised_vectors(rows, count))
        if matrix.width <= len(matrix):
            return cls._of(_left_vectors(rows.T, count)[0])
        left, singular = _left_vectors(rows, count)
        return cls._of(left / singular, rows.T.tocsr())

    @classmethod
    def _of(cls, vectors: Array, factor: Any = None) -> Projection:
        """Quantises `vectors`, or `factor @ vectors`, a block at a time to save memory."""
        count = vectors.shape[1]
        components = np.empty(
            (len(vectors) if factor is None else factor.shape[0], count), np.int16
        )
        steps = np.empty(count, np.float32)

        def fill(start: int) -> None:
            checkpoint()
            block = slice(start, start + _BLOCK)
            part = vectors[:, block].astype(np.float32)
            part = part if factor is None else factor @ part
            high, low = part.max(axis=0), part.min(axis=0)
            # A vector's sign is arbitrary: its largest entry is made positive.
            part *= np.iinfo(np.int16).max / np.where(high >= -low, high, low)
            components[:, block] = np.rint(part, out=part)
            steps[block] = np.maximum(high, -low) / np.iinfo(np.int16).max

        parallel_map(fill, range(0, count, _BLOCK))
        return cls(components, steps)

    def __len__(self) -> int:
        return len(self.steps)

    def project(self, matrix: Matrix) -> Floats:
        """Returns the projected matrix, which is rows by components."""
        sums = np.zeros((len(matrix), len(self)), np.float32)

        def fill(rows: tuple[int, int]) -> None:
            checkpoint()
            offsets = matrix.offsets[rows[0] : rows[1] + 1]
            _project(offsets, matrix.columns, matrix.values, self.components, sums[slice(*rows)])

        parallel_map(fill, chunks(matrix.offsets, _CHUNK_PRODUCTS // (len(self) + 1) + 1))
        sums *= self.steps
        return sums

    def check_terms(self, terms: int) -> None:
        require(self.steps.ndim == 1 and self.components.shape == (terms, len(self)))


def _left_vectors(rows: Any, count: int) -> tuple[Array, Array]:
    """Returns the exact left singular vectors and their values, from the Gram matrix."""
    rows = rows.astype(np.float64).tocsr()
    with blas_threads(thread_count() if rows.shape[0] > _ALWAYS_EXACT else 1):
        squares, vectors = np.linalg.eigh((rows @ rows.T).toarray())
    singular = np.sqrt(np.maximum(squares[::-1][:count], 0))
    rank = np.count_nonzero(singular > _NOISE * singular[0])
    return vectors[:, ::-1][:, :rank], singular[:rank]


def _randomised_vectors(rows: Any, count: int) -> Array:
    from sklearn.utils.extmath import randomized_svd

    with blas_threads(thread_count() if count > _BLOCK else 1):  # thin tables gain nothing by more
        _, singular, right = randomized_svd(rows, count, n_iter=5, flip_sign=False, random_state=0)
    vectors: Array = right[singular > _NOISE * singular[0]].T
    return vectors


@kernel
def _project(
    offsets: Offsets, columns: Ids, values: Floats, components: Array, sums: Floats
) -> None:
    for row in range(len(sums)):
        for at in range(offsets[row], offsets[row + 1]):
            term, value = np.uint32(columns[at]), values[at]
            for component in range(np.uint64(sums.shape[1])):
                sums[row, component] += value * np.float32(components[term, component])
