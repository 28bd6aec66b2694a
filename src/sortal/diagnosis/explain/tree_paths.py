"""Reads a label tree as a linear model: a label's weights are the sum of those on its path."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.features.corpus import Corpus
from sortal.learners.base import LinearHead
from sortal.learners.tree.head import SHARPNESS, TreeHead
from sortal.model.recipe import Member
from sortal.runtime.arrays import Array, Floats, Ids, Offsets
from sortal.runtime.kernels import kernel
from sortal.tables.dataset import Inputs


class TreePaths:
    def __init__(self, member: Member) -> None:
        head = member.head
        assert isinstance(head, TreeHead)
        self._member, self._head = member, head
        inner, leaves = np.flatnonzero(head.children), np.flatnonzero(head.children == 0)
        sizes = head.children[inner]
        below = np.repeat(head.firsts[inner] - sizes.cumsum() + sizes, sizes)
        self._parents = np.full(len(head.bias), -1, np.int32)
        self._parents[below + np.arange(len(below))] = np.repeat(inner, sizes)
        self._leaves = leaves[np.argsort(head.firsts[leaves], kind="stable")]
        self._bounds = np.searchsorted(head.firsts[self._leaves], np.arange(head.labels + 1))

    def linear(self, inputs: Inputs, labels: Ids) -> Member:
        """Returns a member whose output `row` is `labels[row, 0]` less `labels[row, 1]`.

        It has only the terms of these rows, so it is small where the rows are few.
        """
        head, featurizer = self._head, self._member.featurizer
        matrix = featurizer.transform(Corpus(inputs).rows())
        blocks, start, kept = [], 0, []
        for block in featurizer.blocks:
            own = matrix.columns[(matrix.columns >= start) & (matrix.columns < start + len(block))]
            kept.append(np.unique(own))
            blocks.append(replace(block, vocabulary=block.vocabulary.unspelled(kept[-1] - start)))
            start += len(block)
        columns = np.concatenate([*kept, np.arange(start, featurizer.width)])
        sums = np.zeros((len(columns), len(inputs)), np.float32)
        tree = self._bounds, self._leaves, self._parents, head.offsets, head.nodes, head.weights
        places = np.searchsorted(columns, matrix.columns)
        _sum_paths(*tree, matrix.offsets, matrix.columns, places, labels, sums)
        sums *= SHARPNESS * head.step / len(head.roots)
        linear = LinearHead.of(sums, np.zeros(len(inputs)))
        return Member(self._member.recipe, replace(featurizer, blocks=tuple(blocks)), linear)


def has_paths(member: Member) -> bool:
    """Returns whether it is a tree on terms alone, or on terms and extra columns."""
    plain = member.featurizer.projection is None and member.featurizer.dense is None
    return plain and isinstance(member.head, TreeHead)


@kernel
def _sum_paths(
    bounds: Offsets,
    leaves: Offsets,
    parents: Ids,
    offsets: Offsets,
    nodes: Ids,
    weights: Array,
    rows: Offsets,
    columns: Ids,
    places: Offsets,
    labels: Ids,
    sums: Floats,
) -> None:
    """Writes, for each term of each row, its weights for one label's nodes less the other's."""
    for row in range(len(labels)):
        for entry in range(rows[row], rows[row + 1]):
            start, stop, total = offsets[columns[entry]], offsets[columns[entry] + 1], 0
            for side in range(2):
                label = labels[row, side]
                for node in leaves[bounds[max(label, 0)] : bounds[label + 1]]:
                    while node >= 0:
                        at = start + np.searchsorted(nodes[start:stop], node)
                        if at < stop and nodes[at] == node:
                            total += (1 - 2 * side) * weights[at]
                        node = parents[node]
            sums[places[entry], row] = total
