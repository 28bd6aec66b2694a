"""Says whether a diagnosis may fit a model again, to try something or to hide rows from it."""

from __future__ import annotations

from sortal.tables.dataset import Dataset
from sortal.training.run import Run

_TREE_BYTES = 5_000_000  # of text; a label tree fits so much in some seconds


def is_slow_tree(dataset: Dataset) -> bool:
    return dataset.targets.task.shortlisted and dataset.inputs.texts.size > _TREE_BYTES


def can_refit(run: Run) -> bool:
    costly = any(recipe.costly for recipe in run.tried)
    return not (run.traffic or is_slow_tree(run.dataset) or costly)
