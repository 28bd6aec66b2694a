"""Updates a label tree. Each node that the new rows reach moves as a linear head does."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.base import LinearHead, Problem
from sortal.learners.svm import Svm
from sortal.learners.tree.clustering import label_centres
from sortal.learners.tree.growing import OpenForest
from sortal.learners.tree.head import TreeHead
from sortal.learners.tree.learner import LabelTree
from sortal.learners.tree.nodes import STEP, NodeFit, child_weights, compact, pruned
from sortal.model.recipe import label_names
from sortal.runtime.arrays import Array, Doubles, Floats, Offsets
from sortal.runtime.progress import listening
from sortal.runtime.threads import checkpoint, parallel_map
from sortal.tables.dataset import Targets
from sortal.task import MULTI_LABEL
from sortal.training.updates.growth import Growth
from sortal.training.updates.linear import moved_head
from sortal.training.updates.rehearsal import TrainingStatistics

_LEAF_GROWTH = 2  # a leaf may hold so many times the labels that training gives it
# The n-grams of a word go together, so stand-ins must vary more, or a new label soon beats them.
_PIECES_OF_CHARACTERS = 32
_PULL_BELOW_ROOT = 0.5  # of a row's pull in training, since the old rows there are mostly guesswork
_DEEPEST = 4  # when a term's rows are shared out, the levels from this one down count as one
_LEAST_VOTE = np.float32(0.1)  # in steps; a weight against a child still shows that a term came


def update_tree(
    head: TreeHead, learner: LabelTree, growth: Growth, problem: Problem, label_rows: Doubles
) -> TreeHead:
    """Returns the new head."""
    matrix, weights, rows, labels = _with_names(problem, growth, learner.names)
    forest, count = OpenForest(head, growth.places, matrix.width), len(problem.targets.labels)
    if count > head.labels:
        bounds = np.append(0, np.bincount(labels, minlength=count).cumsum())[head.labels :]
        centres = label_centres(matrix, bounds, rows[np.argsort(labels)].astype(np.int32))
        forest.add_labels(centres, _LEAF_GROWTH * learner.leaf, problem.seed)
    whole = TrainingStatistics.of(growth, label_rows)
    if any(block.ngrams.unit != "words" for block in growth.after.blocks):
        whole = replace(whole, pieces=max(whole.pieces, _PIECES_OF_CHARACTERS))
    past = _OldRows(forest, whole, label_rows)
    all_rows = np.bincount(labels, minlength=count) + np.pad(label_rows, (0, count - head.labels))
    support, weighed = np.maximum(forest.totals(all_rows), 1), None
    if problem.label_weights is not None:
        weighed = forest.totals(problem.label_weights * all_rows)

    def refit(node: int) -> NodeFit:
        checkpoint()
        (pairs, places), children = reached[node], forest.children[node]
        # A root also learns from the rows that have no label.
        own = np.arange(len(matrix)) if node in forest.roots else np.unique(rows[pairs])
        marks = np.zeros((len(own), len(children)), np.bool_)
        marks[np.searchsorted(own, rows[pairs]), places] = True
        targets = Targets(tuple(range(len(children))), marks, MULTI_LABEL)
        balance = child_weights(
            support[children], learner.rarity, None if weighed is None else weighed[children]
        )
        new = Problem(matrix.take(own), targets, weights[own], balance, seed=problem.seed + node)
        with listening(None):
            return _refitted(node, forest.fits.get(node), new, learner, past)

    reached = forest.paths(labels)
    forest.fits.update(zip(reached, parallel_map(refit, list(reached)), strict=True))
    return forest.closed(head.outputs and problem.outputs)


def _with_names(
    problem: Problem, growth: Growth, weight: float
) -> tuple[Matrix, Floats, Offsets, Array]:
    """Returns the rows, their weights, and the pairs of a row and a label.

    Each label that the rows have gets its name as one more row. An old label's name is worth
    learning again: its words may be new, and it is the one old row that can still be had.
    """
    matrix, targets = problem.matrix, problem.targets
    rows, labels = targets.task.pairs(targets.values)
    used = np.unique(labels)
    names = label_names(tuple(targets.labels[n] for n in used.tolist()), growth.after)
    if not weight or names is None:
        return matrix, problem.row_weights(), rows, labels
    named = np.flatnonzero(np.diff(names.offsets))
    return (
        Matrix.stacked([matrix, names.take(named)]),
        np.append(problem.row_weights(), np.full(len(named), weight, np.float32)),
        np.append(rows, len(matrix) + np.arange(len(named))),
        np.append(labels, used[named]),
    )


def _refitted(
    node: int, old: NodeFit | None, problem: Problem, learner: LabelTree, past: _OldRows
) -> NodeFit:
    """Returns the weights of a node's children, once they have learned from `problem`."""
    new = problem.matrix
    if old is None:
        matrix, terms = compact(new, np.arange(len(new)))
        head = Svm(learner.c, learner.tolerance).fit(replace(problem, matrix=matrix))
        return pruned(head.weights, head.bias, terms, learner.least)
    # As one more row, the terms of the old weights are numbered along with the new rows' own.
    as_row = Matrix(np.array([0, len(old.terms)]), old.terms, _votes(old), new.width)
    both, terms = compact(Matrix.stacked([new, as_row]), np.arange(len(new) + 1))
    columns = both.columns[len(new.columns) :]
    table = np.zeros((len(terms), problem.outputs), np.float32)
    table[columns, old.children] = old.weights * np.float32(STEP)
    statistics = past.of(node, terms, np.bincount(columns, as_row.values, len(terms)))
    problem = replace(problem, matrix=both.take(np.arange(len(new))))
    svm = Svm(learner.c * (_PULL_BELOW_ROOT if past.depths[node] else 1))
    sparing = statistics.pieces >= _PIECES_OF_CHARACTERS
    head = moved_head(LinearHead.of(table, old.bias), svm, statistics, problem, sparing)[0]
    # An old weight may be just under `least` from rounding alone, so only new ones must reach it.
    kept = head.weights[columns, old.children]
    head.weights[(head.weights < learner.least) & (head.weights > -learner.least)] = 0
    head.weights[columns, old.children] = kept
    return pruned(head.weights, head.bias, terms, 0)


class _OldRows:
    """Estimates what the old rows of each node were like.

    A term that has a weight in a node was in at least one of its rows. Beyond that, the term's
    rows are shared among a level's nodes by how strongly it speaks for their children.
    """

    def __init__(self, forest: OpenForest, whole: TrainingStatistics, label_rows: Doubles) -> None:
        self._forest, self._whole, self._rows = forest, whole, forest.totals(label_rows)
        self.depths = np.zeros(len(self._rows), np.int64)
        self._votes = np.zeros((_DEEPEST + 1, len(whole.frequencies)), np.float32)
        for root in forest.roots:
            for depth, level in enumerate(forest.levels(root)[1:], 1):
                for node in forest.fits.keys() & level:
                    fit, self.depths[node] = forest.fits[node], min(depth, _DEEPEST)
                    np.add.at(self._votes[self.depths[node]], fit.terms, _votes(fit))

    def of(self, node: int, terms: Array, votes: Array) -> TrainingStatistics:
        """Returns a node's statistics on its `terms`, for which its children have these `votes`."""
        forest, depth = self._forest, self.depths[node]
        sizes = np.maximum(self._rows[forest.children[node][: len(forest.fits[node].bias)]], 1e-3)
        whole = replace(self._whole.take(terms), label_shares=sizes / sizes.sum())
        if not depth:
            return whole
        rows = max(min(round(sizes.sum()), whole.rows), 1)
        shares = len(forest.roots) * votes / np.maximum(self._votes[depth, terms], _LEAST_VOTE)
        frequencies = np.clip(whole.frequencies * shares, votes > 0, rows).astype(np.float32)
        return replace(whole, rows=rows, frequencies=frequencies)


def _votes(fit: NodeFit) -> Floats:
    return np.maximum(fit.weights, _LEAST_VOTE, dtype=np.float32)
