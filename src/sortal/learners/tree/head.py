"""A forest of label trees with sparse weights, and the beam search that scores it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sortal.errors import require
from sortal.features.matrix import Matrix
from sortal.runtime.arrays import Array, Floats, Ids, Offsets, Scalar, chunks
from sortal.runtime.kernels import allocating_kernel, allocating_subroutine, subroutine
from sortal.runtime.lanes import prefetch
from sortal.runtime.threads import checkpoint, parallel_map
from sortal.task.shortlists import LISTED, UNLISTED, shortlist, spread_out

SHARPNESS = 3.0  # turns a node's margin into the log-odds of going there
_REACH = 7.0  # a node whose log-probability is this far below the best is not opened
_ENTRIES_A_CALL = 1 << 14
# A search of one term's weights, in one place of the beam, takes as long as adding so many of them,
# or as clearing the sums of so many nodes.
_ADDED_A_SEARCH, _CLEARED_A_SEARCH = 64, 64


@dataclass(frozen=True, eq=False)
class TreeHead:
    """A label's score is the log of its mean probability over the trees.

    In a tree, that is the product of a yes or no at each node on its path. Nodes are numbered
    level by level, one tree after another, so a node's children are neighbours.
    """

    roots: Ids
    firsts: Ids  # of each node, its first child or, without children, its label
    children: Ids  # how many
    bias: Floats
    sizes: Ids  # how many weights each term has
    nodes: Ids  # of each weight; rising within a term
    weights: NDArray[np.int8]  # whole multiples of `step`
    step: float
    labels: int
    beam: int  # nodes that are opened at each level
    outputs: int  # of a table of log-odds, with a column for each label; 0 gives a shortlist

    @cached_property
    def offsets(self) -> Offsets:
        return np.append(0, self.sizes.cumsum(dtype=np.int64))

    @cached_property
    def arguments(self) -> tuple[Any, ...]:
        """The forest as `search` takes it."""
        shape = self.roots, self.firsts, self.children, self.bias
        widest = int(self.children.max())
        return (
            *shape,
            self.offsets,
            self.nodes,
            self.weights,
            np.float32(self.step),
            self.beam,
            widest,
        )

    def scores(self, matrix: Matrix) -> Array:
        labels, scores = (
            np.empty((len(matrix), LISTED), np.int32),
            np.empty((len(matrix), LISTED), np.float32),
        )

        def run(bounds: tuple[int, int]) -> None:
            checkpoint()
            rows, offsets = slice(*bounds), matrix.offsets[bounds[0] : bounds[1] + 1]
            _search_rows(
                self.arguments, offsets, matrix.columns, matrix.values, labels[rows], scores[rows]
            )

        parallel_map(run, chunks(matrix.offsets, _ENTRIES_A_CALL))
        if not self.outputs:
            return shortlist(labels, scores)
        scores -= np.log(-np.expm1(np.minimum(scores, np.float32(-1e-4))))  # to log-odds
        least = scores.min(axis=1, where=labels >= 0, initial=0, keepdims=True)
        table = spread_out(labels, scores, self.labels, least - 1)
        return np.diff(table) if self.outputs < self.labels else table

    def linear(self) -> None:
        return None

    def squares(self) -> Array:
        """Returns the sum of each feature's squared weights."""
        totals = np.append(0, np.square(self.weights, dtype=np.int64).cumsum())
        return np.diff(totals[self.offsets]) * self.step**2

    def for_saving(self) -> TreeHead:
        return self

    def check_shape(self, features: int, outputs: int) -> None:
        count, inner = len(self.bias), self.children > 0
        require(self.firsts.shape == self.children.shape == self.bias.shape == (count,))
        require(self.sizes.shape == (features,) and self.sizes.min(initial=0) >= 0)
        require(self.nodes.shape == self.weights.shape == (self.offsets[-1],))
        require(self.roots.ndim == 1 and 0 < len(self.roots) <= 100 and 0 < self.beam <= 1000)
        require(np.all((self.roots >= 0) & (self.roots < count)) and inner[self.roots].all())
        require(self.children.min() >= 0 and self.firsts.min() >= 0 and self.step > 0)
        ends = self.firsts.astype(np.int64) + self.children
        require(
            np.all(
                np.where(
                    inner, (self.firsts > np.arange(count)) & (ends <= count), ends < self.labels
                )
            )
        )
        require(self.nodes.min(initial=0) >= 0 and self.nodes.max(initial=0) < count)
        require(
            outputs == (self.outputs or 1) and self.outputs in (0, self.labels, self.labels == 2)
        )


@subroutine
def _keep(items: Ids, scores: Floats, held: Scalar, item: Scalar, score: Scalar) -> Scalar:
    """Adds an item to a list of the best, which is in falling order; returns its new length."""
    if held == len(items) and score <= scores[held - 1]:
        return held
    place = min(held, len(items) - 1)
    while place and scores[place - 1] < score:
        items[place], scores[place] = items[place - 1], scores[place - 1]
        place -= 1
    items[place], scores[place] = item, score
    return min(held + 1, len(items))


@subroutine
def _add_weights(
    nodes: Ids,
    weights: Array,
    at: Scalar,
    end: Scalar,
    first: Scalar,
    count: Scalar,
    value: Scalar,
    sums: Floats,
) -> Scalar:
    """Adds a term's weights for `count` nodes from `first`; returns where its later ones start."""
    if nodes[at] < first:
        size = end - at
        while size > 1:  # a binary search with no branch to mispredict
            half = size >> 1
            at += half * (nodes[at + half] < first)
            size -= half
        at += 1
    while at < end and np.uint32(nodes[at] - first) < count:
        sums[np.uint32(nodes[at] - first)] += value * weights[at]
        at += 1
    return at


@allocating_subroutine
def search(forest: Any, columns: Ids, values: Floats, labels: Ids, scores: Floats) -> None:
    """Lists one row's best labels, with their scores."""
    roots, firsts, children, bias, offsets, nodes, weights, step, beam, widest = forest
    places, ends = np.empty(len(columns), np.int64), np.empty(len(columns), np.int64)
    for entry in range(len(columns)):
        places[entry], ends[entry] = offsets[columns[entry]], offsets[columns[entry] + 1]
        prefetch(nodes, places[entry])
        prefetch(weights, places[entry])
    # A term with few weights is added to all its nodes at once. Only the others are searched.
    searches, factors, left = beam * len(roots), np.empty(len(columns), np.float32), 0
    is_small = len(bias) < _CLEARED_A_SEARCH * searches * len(columns)
    totals = np.zeros(len(bias) if is_small else 0, np.float32)
    for entry in range(len(columns)):
        start, end, factor = places[entry], ends[entry], values[entry] * step
        if is_small and end - start < _ADDED_A_SEARCH * searches:
            for weight in range(np.uint64(start), np.uint64(end)):
                totals[np.uint32(nodes[weight])] += factor * weights[weight]
        else:
            places[left], ends[left], factors[left], left = start, end, factor, left + 1
    sums, listed = np.empty(widest, np.float32), len(labels)
    opened, lengths = np.empty((2, beam), np.int32), np.empty((2, beam), np.float32)
    found, chances = (
        np.empty(len(roots) * listed, np.int32),
        np.empty(len(roots) * listed, np.float32),
    )
    total: Scalar = 0
    coming: Scalar
    at: Scalar
    for root in roots:
        opened[1, 0], lengths[1, 0], coming, reached = root, 0, 1, np.int64(0)
        while coming:
            count = np.int64(0)
            for place in range(coming):  # by number, so that each term's weights are read in order
                if lengths[1, place] > lengths[1, 0] - _REACH:
                    at = count
                    while at and opened[0, at - 1] > opened[1, place]:
                        opened[0, at], lengths[0, at] = opened[0, at - 1], lengths[0, at - 1]
                        at -= 1
                    opened[0, at], lengths[0, at], count = (
                        opened[1, place],
                        lengths[1, place],
                        count + 1,
                    )
            coming = np.int64(0)
            for place in range(count):
                first, many, length = (
                    firsts[opened[0, place]],
                    children[opened[0, place]],
                    lengths[0, place],
                )
                for child in range(many):
                    sums[child] = bias[first + child] + (totals[first + child] if is_small else 0)
                for entry in range(left):
                    if places[entry] < ends[entry]:
                        places[entry] = _add_weights(
                            nodes, weights, places[entry], ends[entry], first, many,
                            factors[entry], sums,
                        )  # fmt: skip
                for child in range(many):
                    odds, node = np.float32(SHARPNESS) * sums[child], first + child
                    score = length + min(odds, np.float32(0))  # the most that it can be
                    if children[node]:
                        if coming < beam or score > lengths[1, beam - 1]:
                            score -= np.log1p(np.exp(-abs(odds)))
                            coming = _keep(opened[1], lengths[1], coming, node, score)
                    elif reached < listed or score > scores[listed - 1]:
                        score -= np.log1p(np.exp(-abs(odds)))
                        reached = _keep(labels, scores, reached, firsts[node], score)
        for place in range(reached):
            at = 0
            while at < total and found[at] != labels[place]:
                at += 1
            if at == total:
                found[at], chances[at], total = labels[place], 1e-35, total + 1
            chances[at] += np.exp(scores[place]) / len(roots)
    reached = np.int64(0)
    for at in range(total):
        reached = _keep(labels, scores, reached, found[at], np.log(chances[at]))
    for place in range(reached, listed):
        labels[place], scores[place] = -1, UNLISTED


@allocating_kernel
def _search_rows(
    forest: Any, offsets: Offsets, columns: Ids, values: Floats, labels: Ids, scores: Floats
) -> None:
    for row in range(len(labels)):
        own = slice(offsets[row], offsets[row + 1])
        search(forest, columns[own], values[own], labels[row], scores[row])
