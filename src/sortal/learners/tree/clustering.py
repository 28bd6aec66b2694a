"""Orders the labels so that like ones are neighbours, by halving them again and again."""

from __future__ import annotations

import numpy as np

from sortal.features.matrix import Matrix
from sortal.runtime.arrays import Floats, Ids, Offsets
from sortal.runtime.kernels import allocating_kernel
from sortal.runtime.threads import checkpoint

_TERMS_A_LABEL = 200  # the heaviest; the rest would cost time, and hardly move a label
_ROUNDS = 6


def label_centres(matrix: Matrix, bounds: Offsets, rows: Ids) -> Matrix:
    """Returns each label's mean row at length 1. Its rows are `rows[bounds[n] : bounds[n + 1]]`."""
    sizes = np.append(0, np.diff(matrix.offsets)[rows].cumsum())[bounds]
    room = np.minimum(np.diff(sizes), _TERMS_A_LABEL).sum()
    out = np.zeros(len(bounds), np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
    _centres(matrix.offsets, matrix.columns, matrix.values, matrix.width, bounds, rows, *out)
    return Matrix(*out, matrix.width)


def ordered_labels(centres: Matrix, halvings: int, seed: int) -> Ids:
    """Returns an order in which each half, quarter and so on is a cluster, as `cuts` gives them."""
    order = np.random.default_rng(seed).permutation(len(centres)).astype(np.int32)
    for done in range(halvings):
        checkpoint()
        bounds = cuts(len(centres), done + 1)
        _halve(centres.offsets, centres.columns, centres.values, centres.width, bounds, order)
    return order


def cuts(labels: int, halvings: int) -> Offsets:
    return np.arange((1 << halvings) + 1) * labels >> halvings


@allocating_kernel
def _centres(
    offsets: Offsets,
    columns: Ids,
    values: Floats,
    width: int,
    bounds: Offsets,
    rows: Ids,
    ends: Offsets,
    terms: Ids,
    weights: Floats,
) -> None:
    sums, used = np.zeros(width, np.float32), np.empty(width + 1, np.int32)
    for label in range(len(bounds) - 1):
        count = 0
        for row in rows[bounds[label] : bounds[label + 1]]:
            for at in range(offsets[row], offsets[row + 1]):
                used[count] = column = columns[at]
                count += sums[column] == 0
                sums[column] += abs(values[at]) + np.float32(1e-12)
        own = sums[used[:count]]
        least = np.float32(0)
        if count > _TERMS_A_LABEL:
            least = np.partition(own, count - _TERMS_A_LABEL)[count - _TERMS_A_LABEL]
        start = end = ends[label]
        for tied in False, True:
            for place in range(count):
                wanted = own[place] == least if tied else own[place] > least
                if wanted and end - start < _TERMS_A_LABEL:
                    terms[end], weights[end] = used[place], own[place]
                    end += 1
                sums[used[place]] = 0
        squares = 0.0
        for at in range(start, end):
            squares += weights[at] * weights[at]
        for at in range(start, end):
            weights[at] /= np.sqrt(squares + 1e-30)
        ends[label + 1] = end


@allocating_kernel
def _halve(
    offsets: Offsets, columns: Ids, values: Floats, width: int, bounds: Offsets, order: Ids
) -> None:
    """Runs balanced spherical 2-means on each pair of neighbouring ranges in `bounds`."""
    sums, leanings = np.zeros((width, 2), np.float32), np.empty(len(order), np.float32)
    for pair in range(0, len(bounds) - 1, 2):
        start, middle, stop = bounds[pair], bounds[pair + 1], bounds[pair + 2]
        for number in range(_ROUNDS):
            squares = np.full(2, 1e-30)
            for place in range(start, stop):
                side = int(place >= middle)
                for at in range(offsets[order[place]], offsets[order[place] + 1]):
                    squares[side] += values[at] * (2 * sums[columns[at], side] + values[at])
                    sums[columns[at], side] += values[at]
            for place in range(start, stop):
                first = second = 0.0
                for at in range(offsets[order[place]], offsets[order[place] + 1]):
                    first += values[at] * sums[columns[at], 0]
                    second += values[at] * sums[columns[at], 1]
                # A label's own part in its centre would hold it wherever it began. But without
                # that part, the labels of a group that is split evenly would swap sides for ever.
                if number < _ROUNDS - 2:
                    first, second = first - (place < middle), second - (place >= middle)
                leanings[place] = second / np.sqrt(squares[1]) - first / np.sqrt(squares[0])
            for label in order[start:stop]:
                for at in range(offsets[label], offsets[label + 1]):
                    sums[columns[at], 0] = sums[columns[at], 1] = 0
            moved = order[start:stop][np.argsort(leanings[start:stop])]
            for place in range(start, stop):
                order[place] = moved[place - start]
