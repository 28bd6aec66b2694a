"""Takes a node's rows out of a matrix, and puts its fitted weights among those of a tree."""

from __future__ import annotations

import threading
from typing import NamedTuple

import numpy as np

from sortal.features.matrix import Matrix
from sortal.runtime.arrays import Array, Floats, Ids, Offsets
from sortal.runtime.kernels import kernel

STEP = 1 / 32  # of a saved weight, which can then reach 4
_scratch = threading.local()  # filling a table of all terms for each small node would dominate


class NodeFit(NamedTuple):
    """The weights of a node's children that are worth keeping, term by term."""

    terms: Ids
    children: Array
    weights: Array
    bias: Floats


def compact(whole: Matrix, rows: Array) -> tuple[Matrix, Ids]:
    """Returns the rows on their own terms alone, whose weights then stay in the cache."""
    if len(getattr(_scratch, "numbers", ())) < whole.width + 1:
        _scratch.numbers = np.full(whole.width + 1, -1, np.int32)
    offsets = np.append(0, (whole.offsets[rows + 1] - whole.offsets[rows]).cumsum())
    columns, values = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    terms, source = (
        np.empty(min(offsets[-1], whole.width), np.int32),
        (whole.offsets, whole.columns, whole.values),
    )
    width = _renumber(*source, rows.astype(np.int32), _scratch.numbers, columns, values, terms)
    return Matrix(offsets, columns, values, width), terms[:width]


def child_weights(support: Array, rarity: float, weighed: Array | None) -> Floats | None:
    """Returns what each child's rows weigh. `weighed` is their `support` under label weights."""
    if weighed is not None:
        return np.asarray(weighed / support, np.float32)
    return np.asarray((support.mean() / support) ** rarity, np.float32) if rarity else None


def pruned(weights: Floats, bias: Floats, terms: Ids, least: float) -> NodeFit:
    """Takes weights that are `terms` by children."""
    least = max(least, STEP / 2)
    places = np.flatnonzero((weights >= least) | (weights <= -least))
    whole = np.rint(weights.ravel()[places] / STEP).clip(-127, 127).astype(np.int8)
    rows, children = np.divmod(places, len(bias))
    return NodeFit(terms[rows], children.astype(np.uint16), whole, bias)


def assembled(
    fits: list[NodeFit], firsts: Array, nodes: int, width: int
) -> tuple[Floats, Ids, Ids, Array]:
    """Returns a head's bias, sizes, nodes and weights. It empties `fits`, to free their memory."""
    bias, sizes = np.zeros(nodes, np.float32), np.zeros(width, np.int32)
    for fit in fits:
        _count(fit.terms, sizes)
    ends = sizes.cumsum(dtype=np.int64)
    owners, weights = np.empty(sizes.sum(), np.int32), np.empty(sizes.sum(), np.int8)
    for first in firsts[::-1].tolist():
        fit = fits.pop()
        bias[first : first + len(fit.bias)] = fit.bias
        _place(fit.terms, fit.children, fit.weights, first, ends, owners, weights)
    return bias, sizes, owners, weights


@kernel
def _renumber(
    offsets: Offsets,
    columns: Ids,
    values: Floats,
    rows: Ids,
    numbers: Ids,
    own: Ids,
    copied: Floats,
    terms: Ids,
) -> int:
    width = total = 0
    for row in rows:
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            column = np.uint32(columns[at])
            if numbers[column] < 0:
                numbers[column], terms[width] = width, column
                width += 1
            own[total], copied[total] = numbers[column], values[at]
            total += 1
    for term in terms[:width]:
        numbers[term] = -1
    return width


@kernel
def _count(terms: Ids, sizes: Ids) -> None:
    for term in terms:
        sizes[term] += 1


@kernel
def _place(
    terms: Ids, children: Array, whole: Array, first: int, ends: Offsets, nodes: Ids, weights: Array
) -> None:
    for at in range(len(terms) - 1, -1, -1):
        ends[terms[at]] -= 1
        nodes[ends[terms[at]]], weights[ends[terms[at]]] = first + children[at], whole[at]
