"""Fits label trees (Prabhu and others, WWW 2018): an SVM at each node, on that node's own rows."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError
from sortal.features.matrix import Matrix
from sortal.learners.base import Problem
from sortal.learners.svm import Svm
from sortal.learners.tree.clustering import cuts, label_centres, ordered_labels
from sortal.learners.tree.head import TreeHead
from sortal.learners.tree.nodes import STEP, NodeFit, assembled, child_weights, compact, pruned
from sortal.runtime.arrays import Ids, Offsets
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
        data, labels = _Rows(problem, self.names), len(problem.targets.labels)
        halvings = max(math.ceil(math.log2(labels / self.leaf)), 0)
        depth = -(-halvings // _MOST_HALVINGS)
        levels = [cuts(labels, halvings * n // max(depth, 1)) for n in range(depth + 1)]
        levels.append(np.arange(labels + 1))
        report("Clustering the labels")
        centres = label_centres(data.matrix, data.bounds, data.rows)
        seeds = [problem.seed * self.trees + tree for tree in range(self.trees if depth else 1)]
        orders = parallel_map(lambda seed: ordered_labels(centres, halvings, seed), seeds)
        # The children of an inner node are the ranges of the next level that lie within its own.
        spans = [
            below[start : stop + 1]
            for above, below in itertools.pairwise(levels)
            for start, stop in itertools.pairwise(np.searchsorted(below, above).tolist())
        ]
        tasks = [(order, span) for order in orders for span in spans]

        def fit_node(number: int) -> NodeFit:
            checkpoint()
            report(f"Fitting the label tree: node {number + 1:,} of {len(tasks):,}")
            order, span = tasks[number]
            own, terms = data.problem(order[span[0] : span[-1]], np.diff(span), self.rarity)
            with listening(None):
                head = Svm(self.c, self.tolerance).fit(own)
            return pruned(head.weights, head.bias, terms, self.least)

        fits: list[NodeFit] = []
        for _ in orders:  # a root uses every thread itself, and two at once would double the memory
            fits.append(fit_node(len(fits)))
            fits += parallel_map(fit_node, range(len(fits), len(fits) + len(spans) - 1))
        sizes = np.array([len(span) - 1 for span in spans])
        nodes = len(spans) + labels
        roots = np.arange(len(orders), dtype=np.int32) * nodes
        inner = roots[:, None] + 1 + sizes.cumsum() - sizes
        firsts = np.hstack([inner, np.array(orders)]).ravel().astype(np.int32)
        children = np.tile(np.pad(sizes, (0, labels)), len(orders)).astype(np.int32)
        weights = assembled(fits, inner.ravel(), len(firsts), problem.matrix.width)
        outputs = 0 if problem.targets.task.shortlisted else problem.outputs
        return TreeHead(roots, firsts, children, *weights, STEP, labels, self.beam, outputs)


class _Rows:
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

    def problem(self, labels: Ids, sizes: Offsets, rarity: float) -> tuple[Problem, Ids]:
        """Returns a node's problem and its terms. Each child has the next `sizes` of `labels`."""
        counts = self.bounds[labels + 1] - self.bounds[labels]
        places = np.repeat(self.bounds[labels] - counts.cumsum() + counts, counts) + np.arange(
            counts.sum()
        )
        child_of = np.repeat(np.arange(len(sizes)), sizes)
        is_root = len(labels) == len(self.bounds) - 1
        rows = inverse = self.rows[places]
        if is_root:  # which also learns from the rows that have no label
            matrix, terms, rows = (
                self.matrix,
                np.arange(self.matrix.width, dtype=np.int32),
                np.arange(len(self.matrix)),
            )
        else:
            rows, inverse = np.unique(rows, return_inverse=True)
            matrix, terms = compact(self.matrix, rows)
        marks = np.zeros((len(rows), len(sizes)), np.bool_)
        marks[inverse, np.repeat(child_of, counts)] = True
        targets = Targets(tuple(range(len(sizes))), marks, MULTI_LABEL)
        support, weighed = np.maximum(np.bincount(child_of, counts), 1), None
        if self.label_weights is not None:
            weighed = np.bincount(child_of, self.label_weights[labels] * counts)
        balance = child_weights(support, rarity, weighed)
        return Problem(matrix, targets, self.weights[rows], balance, seed=self.seed), terms
