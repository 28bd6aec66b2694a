"""Fits label trees to the parts on disk, a level at a time.

One pass deals each row to the nodes that it belongs to. Small nodes are then fitted in memory, a
few at a time, and a node with too many rows for that is fitted in rounds.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.base import Head, Problem, balancing_weights
from sortal.learners.passes import label_blocks
from sortal.learners.svm import Svm
from sortal.learners.tree.clustering import label_centres
from sortal.learners.tree.learner import LabelRows, LabelTree, Node
from sortal.learners.tree.nodes import NodeFit, pruned
from sortal.model.recipe import label_names
from sortal.runtime.arrays import Array, Doubles, Floats
from sortal.tables.dataset import Targets, taken
from sortal.task import MULTI_LABEL
from sortal.training.settings import Settings
from sortal.training.shards import spill
from sortal.training.shards.chunks import Shape, dealt, mixed, save_rows
from sortal.training.shards.features import Featurized, weighed
from sortal.training.shards.intake import Part, ShardedDataset
from sortal.training.shards.rounds import Rounds
from sortal.training.shards.workers import Workers

TREE_OUTPUTS = 32  # a node is fitted 16 children at a time, beside the weights that are kept
_BYTES_AN_ENTRY, _BYTES_A_USE, _BYTES_A_TERM = 32, 500, 180  # to fit nodes in memory


class _Batch(NamedTuple):
    """A batch is neighbouring nodes that fit in memory together, or one that does not fit."""

    nodes: list[Node]
    large: bool


@dataclass(frozen=True, eq=False)
class _Level:
    """A level holds what its tasks share. They write to `folder`."""

    tree: LabelTree
    batches: list[_Batch]
    names: Matrix | None
    label_weights: Floats | None
    parts: list[Part]
    source: Path  # the folder with the parts' weighted rows
    folder: Path
    seed: int

    def file(self, part: Part, batch: int) -> Path:
        return part.file(f"batch{batch}", self.folder)

    def rounds_folder(self, batch: int, first_child: int) -> Path:
        return self.folder / f"{batch}-{first_child}"

    def by_label(self, problem: Problem, named: bool) -> LabelRows:
        names = self.names if named else None
        problem = replace(problem, names=names, label_weights=self.label_weights, seed=self.seed)
        return LabelRows(problem, self.tree.names)


class Forest:
    done = 0  # rounds, of which the trees as a whole have none

    def __init__(
        self,
        workers: Workers,
        data: ShardedDataset,
        featurized: Featurized,
        tree: LabelTree,
        settings: Settings,
    ) -> None:
        self._workers, self._data, self._tree, self._seed = workers, data, tree, settings.seed
        self._folder, self._width = featurized.folder, featurized.featurizer.width
        self._names = label_names(data.labelling.labels, featurized.featurizer)
        support = data.labelling.totals.support
        self._label_weights = balancing_weights(support) if settings.balance else None
        self.cut_weights = 0  # that the memory has no room for

    def fit(self, with_held: bool, visits: int | None = None) -> Head:
        """Grows the trees afresh. Each node settles, whatever the `visits`."""
        labelling, fits, self.cut_weights = self._data.labelling, list[NodeFit](), 0
        centres, uses, entries = self._survey(self._data.held is not None and not with_held)
        plan, least, found = self._tree.plan(centres, self._seed), 0, 0
        del centres
        for nodes in (level for order in plan.orders for level in plan.nodes(order)):
            for fit in self._fit_level(nodes, uses, entries):
                fits.append(self._above(least, fit))
                found += len(fit.weights)
                while found - self.cut_weights > self._workers.budget.tree_weights:
                    least += 1
                    for at, own in enumerate(fits):
                        fits[at] = self._above(least, own)
        task = labelling.task
        outputs = 0 if task.shortlisted else task.outputs(len(labelling.labels))
        return self._tree.head(plan, fits, self._width, outputs)

    def _above(self, least: int, fit: NodeFit) -> NodeFit:
        """Keeps the weights of over `least` steps."""
        kept = np.flatnonzero(np.abs(fit.weights) > least)
        self.cut_weights += len(fit.weights) - len(kept)
        return NodeFit(fit.terms[kept], fit.children[kept], fit.weights[kept], fit.bias)

    def _survey(self, holding_out: bool) -> tuple[Matrix, Doubles, Doubles]:
        """Weighs the rows. Returns each label's centre, its number of rows, and their entries."""
        labels, parts = len(self._data.labelling.labels), self._data.parts
        survey = partial(_survey, self._folder, holding_out)
        uses, entries, centres = np.zeros(labels), np.zeros(labels), None
        if self._tree.names and self._names is not None:
            entries += np.diff(self._names.offsets)
            uses, centres = uses + (entries > 0), self._names
        pairs = np.arange(2 * labels, dtype=np.int32).reshape(2, -1).T.ravel()
        for own, counts, sizes in self._workers.each("Clustering the labels", survey, parts):
            if centres is not None:
                both = Matrix.stacked([_scaled(centres, uses), _scaled(own, counts)])
                own = label_centres(both, 2 * np.arange(labels + 1), pairs)
            centres, uses, entries = own, uses + counts, entries + sizes
        assert centres is not None
        return centres, uses, entries

    def _fit_level(self, nodes: list[Node], uses: Doubles, entries: Doubles) -> Iterator[NodeFit]:
        workers, parts, folder = self._workers, self._data.parts, Path(mkdtemp(dir=self._folder))
        batches = list(self._batches(nodes, uses, entries))
        shared = self._names, self._label_weights, parts, self._folder, folder, self._seed
        spill.share(path := folder / "level", level := _Level(self._tree, batches, *shared))
        numbers = list(range(len(parts)))
        sizes = np.array([*workers.each("Sorting rows by label", partial(_deal, path), numbers)])
        for is_large, run in groupby(range(len(batches)), lambda at: batches[at].large):
            if is_large:
                yield from (self._in_rounds(level, at, sizes[:, at], uses) for at in run)
            else:
                found = workers.each("Fitting the label tree", partial(_fit, path), list(run))
                yield from chain.from_iterable(found)
        shutil.rmtree(folder)

    def _batches(self, nodes: list[Node], uses: Doubles, entries: Doubles) -> Iterator[_Batch]:
        room, batch, held, widest = self._workers.budget.task_bytes, list[Node](), 0.0, 0.0
        for node in nodes:
            size = entries[node.labels].sum()
            rows = _BYTES_AN_ENTRY * size + _BYTES_A_USE * uses[node.labels].sum()
            table = _BYTES_A_TERM * min(size, self._width)
            # A root learns from rows without a label too, which no label has counted.
            large = rows + table > room or len(nodes) == 1
            if batch and (large or held + rows + max(widest, table) > room):
                yield _Batch(batch, False)
                batch, held, widest = [], 0.0, 0.0
            if large:
                yield _Batch([node], True)
            else:
                batch, held, widest = [*batch, node], held + rows, max(widest, table)
        if batch:
            yield _Batch(batch, False)

    def _in_rounds(self, level: _Level, batch: int, sizes: Array, uses: Doubles) -> NodeFit:
        """`sizes` has each part's rows and entries in the node."""
        tree, [node], fits = self._tree, level.batches[batch].nodes, []
        balance = node.child_weights(uses[node.labels], self._label_weights, tree.rarity)
        parts = [replace(p, rows=int(n)) for p, n in zip(level.parts, sizes[:, 0], strict=True)]
        for start, stop in label_blocks(len(node.sizes)):
            shape = Shape(
                self._width, stop - start, MULTI_LABEL, taken(balance, np.arange(start, stop))
            )
            folder = level.rounds_folder(batch, start)
            rows = dealt(self._workers, parts, sizes[:, 1].tolist(), shape, folder)
            svm = Svm(tree.c, tree.tolerance)
            head = Rounds(self._workers, rows, svm, None, self._seed).fit(with_held=True).linear()
            assert head is not None
            terms = np.arange(self._width, dtype=np.int32)
            fits.append(pruned(head.weights, head.bias, terms, tree.least))
            del head
            shutil.rmtree(folder)
        return _side_by_side(fits)


def _scaled(centres: Matrix, factors: Doubles) -> Matrix:
    each = np.repeat(factors.astype(np.float32), np.diff(centres.offsets))
    columns, values = centres.columns[: len(each)], centres.values[: len(each)]
    return replace(centres, columns=columns, values=values * each)


def _side_by_side(fits: list[NodeFit]) -> NodeFit:
    """Joins the fits of a node's children, which have no bearing on each other."""
    firsts = np.cumsum([0, *(len(fit.bias) for fit in fits)]).tolist()
    moved = (
        fit._replace(children=fit.children + at) for fit, at in zip(fits, firsts, strict=False)
    )
    return NodeFit(*map(np.concatenate, zip(*moved, strict=True)))


def _survey(folder: Path, holding_out: bool, part: Part) -> tuple[Matrix, Array, Array]:
    problem = weighed(part, folder, np.flatnonzero(~part.withheld(holding_out)))
    targets = problem.targets  # whose labels need no names here
    targets = replace(targets, labels=range(len(targets.labels)))  # type: ignore[arg-type]
    spill.save(part.file("weighed", folder), replace(problem, targets=targets))
    centres = LabelRows(problem, 0).centres()
    return centres, targets.support(), targets.support(np.diff(problem.matrix.offsets))


def _deal(path: Path, number: int) -> list[tuple[int, int]]:
    """Writes a part's rows for each batch. Returns how many rows and entries a large one got."""
    level: _Level = spill.shared(path)
    part, sizes = level.parts[number], []
    problem: Problem = spill.load(part.file("weighed", level.source))
    plain, named = level.by_label(problem, False), level.by_label(problem, number == 0)
    for at, (nodes, large) in enumerate(level.batches):
        if not large:
            rows = np.unique(plain.rows_of(np.concatenate([node.labels for node in nodes])))
            spill.save(level.file(part, at), _taken(problem, rows))
            sizes.append((0, 0))
            continue
        own, terms = named.problem(nodes[0], 0)
        own = replace(own, matrix=replace(own.matrix, columns=terms[own.matrix.columns]))
        own = _taken(own, mixed(len(own.matrix), [level.seed, number]))
        for block in label_blocks(len(nodes[0].sizes)):
            (folder := level.rounds_folder(at, block[0])).mkdir(exist_ok=True)
            save_rows(part, folder, _children(own, *block), np.zeros(len(own.matrix), np.bool_))
        sizes.append((len(own.matrix), len(own.matrix.columns)))
    return sizes


def _fit(path: Path, batch: int) -> list[NodeFit]:
    level: _Level = spill.shared(path)
    pieces: list[Problem] = [spill.load(level.file(part, batch)) for part in level.parts]
    targets = pieces[0].targets.with_values(np.concatenate([p.targets.values for p in pieces]))
    weights = np.concatenate([piece.row_weights() for piece in pieces])
    problem = Problem(Matrix.stacked([piece.matrix for piece in pieces]), targets, weights)
    del pieces
    rows, tree, fits = level.by_label(problem, True), level.tree, []
    del problem
    for node in level.batches[batch].nodes:
        own, terms = rows.problem(node, tree.rarity)
        blocks = label_blocks(len(node.sizes))  # one at a time, to keep their tables small
        fits.append(_side_by_side([tree.fit_node(_children(own, *b), terms) for b in blocks]))
    return fits


def _taken(problem: Problem, rows: Array) -> Problem:
    weights = problem.row_weights()[rows]
    return Problem(problem.matrix.take(rows), problem.targets.take(rows), weights)


def _children(problem: Problem, start: int, stop: int) -> Problem:
    marks = np.ascontiguousarray(problem.targets.values[:, start:stop])
    targets = Targets(tuple(range(stop - start)), marks, MULTI_LABEL)
    balance = taken(problem.label_weights, np.arange(start, stop))
    return replace(problem, targets=targets, label_weights=balance)
