"""Scores a taxonomy's answers level by level."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.metrics import Tally
from sortal.model.card import LevelScore
from sortal.model.decisions import Predictions
from sortal.model.taxonomy import Taxonomy
from sortal.runtime.arrays import Array, Bools, Ids
from sortal.tables.dataset import Schema, Targets


@dataclass(frozen=True)
class LevelOutcome(LevelScore):
    share: float  # of all rows, those whose accepted answer ends at this level
    precision: float | None  # of those answers


def level_scores(
    tree: Taxonomy, schema: Schema, truth: Targets, predicted: Array, weights: Array | None = None
) -> tuple[LevelScore, ...]:
    """Scores the best whole path, with it and the true one both cut at each level."""
    names, scores = dict(enumerate(schema.levels, 1)), []
    numbers = tuple(range(tree.paths.max() + 1))
    for level in range(1, tree.levels + 1):
        nodes = tree.nodes(level)
        tally = Tally.of(Targets(numbers, nodes[truth.values]), nodes[predicted], weights)
        figures = (min(tally.score(m), 1.0) for m in ("accuracy", "macro_f1", "weighted_f1"))
        scores.append(LevelScore(level, names.get(level, f"level {level}"), *figures))
    return tuple(scores)


def level_outcomes(
    schema: Schema, truth: Targets, chosen: Predictions, right: Bools
) -> tuple[tuple[LevelOutcome, ...], Bools]:
    """Also returns which answers are right, given which labels are: a parent of the truth is."""
    if schema.level_separator is None:
        return (), right
    tree, each = Taxonomy.of(truth.labels, schema.level_separator), np.ones(len(truth))
    if (depths := chosen.depths) is None:
        depths = tree.lengths[chosen.values] * chosen.accepted
    else:
        right = tree.shared_levels(truth.values, chosen.values) >= depths
    outcomes = []
    for own in level_scores(tree, schema, truth, chosen.values):
        share, precision = ending_at(own.level, depths, right, each)
        outcomes.append(LevelOutcome(**vars(own), share=share, precision=precision))
    return tuple(outcomes), right


def ending_at(level: int, depths: Ids, right: Bools, weights: Array) -> tuple[float, float | None]:
    """Returns the share of the rows whose answers end at a level, and how often they are right."""
    own = weights * (depths == level)
    share = min(float(own.sum() / weights.sum()), 1.0)
    return share, float((own * right).sum() / own.sum()) if share else None
