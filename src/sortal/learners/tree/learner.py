"""Fits label trees (Prabhu and others, WWW 2018): an SVM at each node, on that node's own rows."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from sortal.errors import SortalError
from sortal.features.matrix import Matrix
from sortal.learners.base import Problem
from sortal.learners.svm import Svm
from sortal.learners.tree.clustering import cuts, label_centres, ordered_labels
from sortal.learners.tree.head import TreeHead
from sortal.learners.tree.nodes import STEP, NodeFit, assembled, child_weights, compact, pruned
from sortal.runtime.arrays import Array, Floats, Ids, Offsets
from sortal.runtime.progress import listening, report
from sortal.runtime.threads import checkpoint, parallel_map
from sortal.tables.dataset import Targets
from sortal.task import MULTI_LABEL

_MOST_HALVINGS = 5  # between one level and the next


@dataclass(frozen=True)
class LabelTree:
    name: ClassVar[str] = "tree"
    needs_counts: ClassVar[bool] = False

    c: float = 1.0
    trees: int = 1
    leaf: int = 64  # labels, at most
    beam: int = 6  # nodes that prediction opens at each level
    least: float = 0.1  # smaller weights are dropped
    names: float = 2.0  # how many rows each label's own name counts as
    tolerance: float = 0.2
    rarity: float = 0.0  # a child's rows weigh its rarity among its siblings to this power

    def __post_init__(self) -> None:
        if not (
            self.c > 0 and self.tolerance > 0 and min(self.least, self.names, self.rarity) >= 0
        ):
            raise SortalError("tree needs c and tolerance above 0, and its other settings from 0.")
        if not (0 < self.trees <= 100 and 0 < self.beam <= 1000 and 2 <= self.leaf <= 10_000):
            raise SortalError(
                "tree takes 1 to 100 trees, a beam to 1000, and a leaf of 2 to 10000."
            )

    def bytes_needed(self, terms: int, entries: int, labels: int) -> int:
        """Estimates the peak of a fit: the root's tables, the rows, and each tree's weights."""
        root = terms * 3 * 4 * min(labels, max(self.leaf, 1 << _MOST_HALVINGS))
        return root + 32 * entries + self.trees * (12 * entries + 500 * labels)

    def fit(self, problem: Problem) -> TreeHead:
        data = LabelRows(problem, self.names)
        report("Clustering the labels")
        plan = self.plan(data.centres(), problem.seed)
        tasks = [node for order in plan.orders for level in plan.nodes(order) for node in level]

        def fit_node(number: int) -> NodeFit:
            checkpoint()
            report(f"Fitting the label tree: node {number + 1:,} of {len(tasks):,}")
            return self.fit_node(*data.problem(tasks[number], self.rarity))

        fits: list[NodeFit] = []
        each = len(tasks) // len(plan.orders)
        for _ in plan.orders:  # a root uses every thread, and two at once would double the memory
            fits.append(fit_node(len(fits)))
            fits += parallel_map(fit_node, range(len(fits), len(fits) + each - 1))
        outputs = 0 if problem.targets.task.shortlisted else problem.outputs
        return self.head(plan, fits, problem.matrix.width, outputs)

    def plan(self, centres: Matrix, seed: int) -> TreePlan:
        """Clusters the labels by their centres."""
        labels = len(centres)
        halvings = max(math.ceil(math.log2(labels / self.leaf)), 0)
        depth = -(-halvings // _MOST_HALVINGS)
        levels = [cuts(labels, halvings * n // max(depth, 1)) for n in range(depth + 1)]
        seeds = [seed * self.trees + tree for tree in range(self.trees if depth else 1)]
        orders = parallel_map(lambda own: ordered_labels(centres, halvings, own), seeds)
        return TreePlan(orders, [*levels, np.arange(labels + 1)])

    def fit_node(self, problem: Problem, terms: Ids) -> NodeFit:
        with listening(None):
            head = Svm(self.c, self.tolerance).fit(problem)
        return pruned(head.weights, head.bias, terms, self.least)

    def head(self, plan: TreePlan, fits: list[NodeFit], width: int, outputs: int) -> TreeHead:
        """Takes a fit for each node, tree by tree and level by level, and empties the list."""
        orders, labels = plan.orders, len(plan.orders[0])
        sizes = np.array([len(node.sizes) for level in plan.nodes(orders[0]) for node in level])
        roots = np.arange(len(orders), dtype=np.int32) * (len(sizes) + labels)
        inner = roots[:, None] + 1 + sizes.cumsum() - sizes
        firsts = np.hstack([inner, np.array(orders)]).ravel().astype(np.int32)
        children = np.tile(np.pad(sizes, (0, labels)), len(orders)).astype(np.int32)
        weights = assembled(fits, inner.ravel(), len(firsts), width)
        return TreeHead(roots, firsts, children, *weights, STEP, labels, self.beam, outputs)


class Node(NamedTuple):
    """Each child of a node has the next `sizes` of its `labels`."""

    labels: Ids
    sizes: Offsets

    def child_weights(
        self, counts: Array, label_weights: Floats | None, rarity: float
    ) -> Floats | None:
        """Returns what each child's rows weigh, given the `counts` of rows of `labels`."""
        child_of = np.repeat(np.arange(len(self.sizes)), self.sizes)
        support, weighed = np.maximum(np.bincount(child_of, counts), 1), None
        if label_weights is not None:
            weighed = np.bincount(child_of, label_weights[self.labels] * counts)
        return child_weights(support, rarity, weighed)


class TreePlan(NamedTuple):
    """Each tree has its own order of the labels, which each level cuts into ranges."""

    orders: list[Ids]
    levels: list[Offsets]

    def nodes(self, order: Ids) -> list[list[Node]]:
        """Returns a tree's nodes by level. Children are the next level's ranges within a node's."""
        return [
            [
                Node(order[below[start] : below[stop]], np.diff(below[start : stop + 1]))
                for start, stop in itertools.pairwise(np.searchsorted(below, above).tolist())
            ]
            for above, below in itertools.pairwise(self.levels)
        ]


class LabelRows:
    """The training rows by label, with one more row for each label's name."""

    def __init__(self, problem: Problem, name_weight: float) -> None:
        targets, labels = problem.targets, len(problem.targets.labels)
        rows, numbers = targets.task.pairs(targets.values)
        self.matrix, self.weights, self.seed = problem.matrix, problem.row_weights(), problem.seed
        if name_weight and (names := problem.names) is not None:
            named = np.flatnonzero(np.diff(names.offsets))
            rows, numbers = np.append(rows, len(targets) + named), np.append(numbers, named)
            self.matrix = Matrix.stacked([problem.matrix, names])
            self.weights = np.append(self.weights, np.full(labels, name_weight, np.float32))
        self.rows = rows[np.argsort(numbers, kind="stable")].astype(np.int32)
        self.bounds = np.append(0, np.bincount(numbers, minlength=labels).cumsum())
        self.label_weights = problem.label_weights

    def centres(self) -> Matrix:
        return label_centres(self.matrix, self.bounds, self.rows)

    def rows_of(self, labels: Ids) -> Array:
        """Returns the rows of one label after another's."""
        counts = self.bounds[labels + 1] - self.bounds[labels]
        starts = np.repeat(self.bounds[labels] - counts.cumsum() + counts, counts)
        return np.asarray(self.rows[starts + np.arange(counts.sum())])

    def problem(self, node: Node, rarity: float) -> tuple[Problem, Ids]:
        """Returns a node's problem and its terms."""
        labels, sizes = node
        counts = self.bounds[labels + 1] - self.bounds[labels]
        rows = inverse = self.rows_of(labels)
        if len(labels) == len(self.bounds) - 1:  # the root also learns from rows with no label
            matrix, rows = self.matrix, np.arange(len(self.matrix))
            terms = np.arange(matrix.width, dtype=np.int32)
        else:
            rows, inverse = np.unique(rows, return_inverse=True)
            matrix, terms = compact(self.matrix, rows)
        marks = np.zeros((len(rows), len(sizes)), np.bool_)
        marks[inverse, np.repeat(np.repeat(np.arange(len(sizes)), sizes), counts)] = True
        targets = Targets(tuple(range(len(sizes))), marks, MULTI_LABEL)
        balance = node.child_weights(counts, self.label_weights, rarity)
        return Problem(matrix, targets, self.weights[rows], balance, seed=self.seed), terms
