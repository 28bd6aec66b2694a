"""Takes a label tree apart into nodes, gives new labels a place, and puts it together again."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.tree.clustering import cuts, ordered_labels
from sortal.learners.tree.head import TreeHead
from sortal.learners.tree.nodes import NodeFit, assembled
from sortal.runtime.arrays import Array, Doubles, Ids, Offsets
from sortal.runtime.kernels import kernel

_MOST_HALVINGS = 4  # of the labels that overflow a node


class OpenForest:
    """A node keeps its number while the forest is open, and new nodes come after the old."""

    def __init__(self, head: TreeHead, places: Offsets, width: int) -> None:
        """`places` gives each of the head's terms its column among `width`."""
        self._head, self._places, self._width = head, places, width
        inner = np.flatnonzero(head.children)
        spans = zip(inner.tolist(), head.firsts[inner].tolist(), head.children[inner], strict=True)
        self.children = {node: [*range(first, first + count)] for node, first, count in spans}
        self.labels = np.where(head.children > 0, -1, head.firsts).tolist()  # of each node, or -1
        self.fits = self._fits()  # of the nodes that have been fitted
        self.roots = head.roots.tolist()

    def parents(self) -> Ids:
        """Returns each node's parent, or -1."""
        parents = np.full(len(self.labels), -1, np.int32)
        for node, children in self.children.items():
            parents[children] = node
        return parents

    def levels(self, root: int) -> list[list[int]]:
        """Returns a tree's nodes, level by level."""
        levels = [[root]]
        while below := [child for node in levels[-1] for child in self.children.get(node, ())]:
            levels.append(below)
        return levels

    def totals(self, values: Array) -> Doubles:
        """Returns, for each node, the sum of a value of each label at or below it."""
        totals = np.append(values, 0.0)[np.minimum(self.labels, len(values))]
        for node in sorted(self.children, reverse=True):  # children come after their parent
            totals[node] = totals[self.children[node]].sum()
        return np.asarray(totals)

    def paths(self, labels: Array) -> dict[int, Array]:
        """Returns the roots, and the nodes above these labels.

        Each has two rows: the places in `labels` that it leads to, and by which of its children.
        """
        parents, steps = self.parents(), [np.empty((3, 0), np.int64)]
        places = np.zeros(len(parents), np.int64)  # of each node among its siblings
        for children in self.children.values():
            places[children] = np.arange(len(children))
        for root in self.roots:
            numbers, nodes = np.arange(len(labels)), self._label_nodes(root)[labels]
            while (going := parents[nodes] >= 0).any():
                numbers, below = numbers[going], nodes[going]
                nodes = parents[below].astype(np.int64)
                steps.append(np.stack([nodes, numbers, places[below]]))
        table = np.hstack(steps)
        table = table[:, np.argsort(table[0], kind="stable")]
        reached = np.union1d(self.roots, table[0])
        parts = np.hsplit(table[1:], np.searchsorted(table[0], reached[1:]))
        return dict(zip(reached.tolist(), parts, strict=True))

    def add_labels(self, centres: Matrix, room: int, seed: int) -> None:
        """Puts each new label in the leaf where the old labels like its centre most."""
        head, parents = self._head, self.parents()
        columns = np.full(self._width, len(self._places), np.int32)  # new terms share an empty one
        columns[self._places] = np.arange(len(self._places))
        searched = replace(head, sizes=np.append(head.sizes, np.int32(0)), outputs=0)
        used = centres.columns[: centres.offsets[-1]]
        listed = searched.scores(replace(centres, columns=columns[used]))
        labels, chances = np.maximum(listed["label"], 0), np.exp(listed["score"])
        for root in self.roots:
            leaves = parents[self._label_nodes(root)[labels]]
            votes = [(chances * (leaves == own[:, None])).sum(axis=1) for own in leaves.T]
            best = leaves[np.arange(len(leaves)), np.argmax(votes, axis=0)]
            for leaf in np.unique(best).tolist():
                self._attach(leaf, np.flatnonzero(best == leaf), centres, room, seed)

    def closed(self, outputs: int) -> TreeHead:
        """Returns the head. Every node with children must have been fitted."""
        order = np.concatenate([level for root in self.roots for level in self.levels(root)])
        numbers, firsts = np.argsort(order).astype(np.int32), np.array(self.labels, np.int32)[order]
        inner, children = order[firsts < 0].tolist(), np.zeros(len(order), np.int32)
        children[numbers[inner]] = [len(self.children[node]) for node in inner]
        firsts[numbers[inner]] = numbers[[self.children[node][0] for node in inner]]
        fits = [self.fits.pop(node) for node in inner]
        bias, sizes, nodes, weights = assembled(fits, firsts[children > 0], len(order), self._width)
        return replace(
            self._head,
            roots=numbers[self.roots],
            firsts=firsts,
            children=children,
            bias=bias,
            sizes=sizes,
            nodes=nodes,
            weights=weights,
            labels=max(self.labels) + 1,
            outputs=outputs,
        )

    def _label_nodes(self, root: int) -> Offsets:
        """Returns each label's node in one tree."""
        nodes = np.concatenate(self.levels(root))
        labels, found = np.array(self.labels)[nodes], np.full(max(self.labels) + 1, root)
        found[labels[labels >= 0]] = nodes[labels >= 0]
        return found

    def _attach(self, node: int, new: Offsets, centres: Matrix, room: int, seed: int) -> None:
        """Labels that would give the node over `room` children go into nodes below it."""
        children = self.children[node]
        if len(children) + len(new) <= room:
            for label in new.tolist():
                self._add(node, self._head.labels + label)
        elif len(children) > room and (inner := [n for n in children if n in self.children]):
            emptiest = min(inner, key=lambda child: len(self.children[child]))
            self._attach(emptiest, new, centres, room, seed)
        else:
            halvings = min(max(math.ceil(math.log2(2 * len(new) / room)), 0), _MOST_HALVINGS)
            order = new[ordered_labels(centres.take(new), halvings, seed)]
            for start, stop in itertools.pairwise(cuts(len(new), halvings)):
                self._attach(self._add(node, -1), order[start:stop], centres, room, seed)

    def _add(self, parent: int, label: int) -> int:
        self.children[parent].append(node := len(self.labels))
        self.labels.append(label)
        if label < 0:
            self.children[node] = []
        return node

    def _fits(self) -> dict[int, NodeFit]:
        head, parents = self._head, self.parents()
        ends = np.zeros(len(parents) + 1, np.int64)
        _count(head.nodes, parents, ends[1:])
        bounds, size = ends.cumsum(out=ends).copy(), len(head.nodes)
        parts = np.empty(size, np.int32), np.empty(size, np.uint16), np.empty(size, np.int8)
        source = head.offsets, head.nodes, head.weights, self._places
        _sort_by_parent(*source, parents, head.firsts, ends, *parts)
        terms, children, weights = parts
        spans = ((node, slice(bounds[node], bounds[node + 1])) for node in self.children)
        return {
            node: NodeFit(terms[own], children[own], weights[own], head.bias[self.children[node]])
            for node, own in spans
        }


@kernel
def _count(nodes: Ids, parents: Ids, counts: Offsets) -> None:
    for node in nodes:
        if parents[node] >= 0:
            counts[parents[node]] += 1


@kernel
def _sort_by_parent(
    offsets: Offsets,
    nodes: Ids,
    weights: Array,
    places: Offsets,
    parents: Ids,
    firsts: Ids,
    ends: Offsets,
    terms: Ids,
    children: Array,
    moved: Array,
) -> None:
    for term in range(len(places)):
        for at in range(offsets[term], offsets[term + 1]):
            parent = parents[nodes[at]]
            if parent >= 0:
                place = ends[parent]
                terms[place], moved[place] = places[term], weights[at]
                children[place] = nodes[at] - firsts[parent]
                ends[parent] += 1
