"""Labels that are paths in a tree: adding up their probabilities, and how deep to answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sortal.errors import require
from sortal.runtime.arrays import Array, Doubles, Floats, Ids
from sortal.runtime.kernels import kernel
from sortal.tables.dataset import Label
from sortal.tables.names import folded
from sortal.task import Task


@dataclass(frozen=True, eq=False)
class Taxonomy:
    """A node is a whole path from the top, so two parents may each have a child called Other."""

    paths: Ids  # labels by levels: the number of each node on the way down, then -1

    @classmethod
    def of(cls, labels: Sequence[Label], separator: str) -> Taxonomy:
        names = [str(label).split(separator) for label in labels]
        paths = np.full((len(names), max(map(len, names))), -1, np.int32)
        numbers: dict[tuple[int, str], int] = {}
        for path, parts in zip(paths, names, strict=True):
            node = -1
            for level, part in enumerate(parts):
                path[level] = node = numbers.setdefault((node, folded(part)), len(numbers))
        return cls(paths)

    def check(self) -> None:
        require(self.paths.ndim == 2 and self.levels > 0 and np.all(self.paths[:, 0] >= 0))

    @property
    def levels(self) -> int:
        return int(self.paths.shape[1])

    @cached_property
    def lengths(self) -> Ids:
        lengths: Ids = (self.paths >= 0).sum(axis=1, dtype=np.int32)
        return lengths

    def first(self, labels: int) -> Taxonomy:
        """Returns the tree of the first labels alone."""
        return Taxonomy(self.paths[:labels, : self.lengths[:labels].max()].copy())

    def nodes(self, level: int) -> Ids:
        """Returns each label's node at a level, counted from 1, or its last if it ends sooner."""
        nodes: Ids = self.paths[np.arange(len(self.paths)), np.minimum(self.lengths, level) - 1]
        return nodes

    def shared_levels(self, truth: Array, predicted: Array) -> Ids:
        """Returns how many levels agree. An answer that is no deeper than that is right."""
        path = self.paths[predicted]
        shared: Ids = ((path == self.paths[truth]) & (path >= 0)).sum(axis=1, dtype=np.int32)
        return shared

    def masses(self, task: Task, logits: Floats, chosen: Array) -> Doubles:
        """Returns, as rows by levels, the probability of each node above the chosen label."""
        masses = np.empty((len(logits), self.levels))
        add_up(task.probabilities(logits), task.column_labels(logits), chosen, self.paths, masses)
        return self.past_the_trunk(masses)

    def past_the_trunk(self, masses: Doubles) -> Doubles:
        """A parent of every label says nothing, so it is made as hard to reach as its children."""
        level_trunk(masses, self.trunk)
        return masses

    @cached_property
    def trunk(self) -> int:
        """Returns how many levels are above every label."""
        shared = (self.paths == self.paths[0]).all(axis=0)
        return int(min(shared.sum(), self.lengths.min() - 1))


def first_levels(label: Label, separator: str, depth: int) -> str:
    return separator.join(str(label).split(separator)[:depth])


def depths_of(masses: Doubles, thresholds: Sequence[float]) -> Ids:
    """Returns how many levels of each row's path can be given."""
    depths = np.empty(len(masses), np.int32)
    choose_depths(masses, np.array(thresholds, np.float64), depths)
    return depths


def mass_at(masses: Doubles, depths: Ids) -> Doubles:
    """Returns the probability of each row's answer, which means nothing at a depth of 0."""
    own: Doubles = masses[np.arange(len(masses)), depths - 1]
    return own


@kernel
def add_up(chances: Doubles, labels: Ids, chosen: Ids, paths: Ids, masses: Doubles) -> None:
    """Sums the chances of the labels under each node of the chosen path. Past its end is -1."""
    for row in range(len(chances)):
        best = chosen[row]
        for level in range(paths.shape[1]):
            node, mass = paths[best, level], 0.0
            for column in range(chances.shape[1] if node >= 0 else 0):
                label = labels[row, column]
                if label >= 0 and paths[label, level] == node:
                    mass += chances[row, column]
            masses[row, level] = min(mass, 1.0) if node >= 0 else -1.0


@kernel
def level_trunk(masses: Doubles, trunk: int) -> None:
    for row in range(len(masses)):
        for level in range(trunk):
            masses[row, level] = masses[row, trunk]


@kernel
def choose_depths(masses: Doubles, thresholds: Doubles, depths: Ids) -> None:
    """Goes down from the top for as long as each level reaches its threshold."""
    levels = min(masses.shape[1], len(thresholds))
    for row in range(len(masses)):
        depth = 0
        while depth < levels and masses[row, depth] >= thresholds[depth]:
            depth += 1
        depths[row] = depth
