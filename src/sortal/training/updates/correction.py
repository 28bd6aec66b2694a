"""Pushes the linear members on, until a corrected text gets its label."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.base import LinearHead
from sortal.model.decisions import DecisionRule
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Examples
from sortal.runtime.arrays import Array, Floats, Offsets
from sortal.training.updates.linear import with_change

_LEAD = 1.0  # in logits, so that the next small update does not undo the correction
_MOST_ROUNDS = 20


def apply_corrections(
    model: FittedModel, examples: Examples, ease: dict[int, Floats]
) -> FittedModel:
    """Returns the model with every row right. The tables of the members in `ease` change in place.

    `ease` says how freely each feature of those members moves.
    Each step is the smallest that gives a row its lead. Rows can undo each other, hence rounds.
    """
    members, blend = list(model.members), model.blend
    matrices = [member.featurizer.transform(examples.rows) for member in members]
    for _ in range(_MOST_ROUNDS if ease else 0):
        settled = True
        for row, truth in enumerate(examples.targets.values):
            entries = [_entries(matrix, row) for matrix in matrices]
            logits = model.bias + sum(
                weight * _scores(member.linear(), *own)
                for member, weight, own in zip(members, blend, entries, strict=True)
            )
            lack = _shortfall(logits, model.rule, truth)
            ways = {at: blend[at] * ease[at][entries[at][0]] * entries[at][1] for at in ease}
            reach = sum(blend[at] * way @ entries[at][1] for at, way in ways.items())
            if np.abs(lack).max() < _LEAD / 10 or not reach:
                continue
            settled = False
            for at, way in ways.items():
                head = members[at].head
                assert isinstance(head, LinearHead)
                head = with_change(head, entries[at][0], np.outer(way / reach, lack))
                members[at] = replace(members[at], head=head)
        if settled:
            break
    return replace(model, members=tuple(members))


def _entries(matrix: Matrix, row: int) -> tuple[Offsets, Floats]:
    own = slice(matrix.offsets[row], matrix.offsets[row + 1])
    return matrix.columns[own].astype(np.int64), matrix.values[own]


def _scores(head: LinearHead | None, columns: Offsets, values: Floats) -> Floats:
    assert head is not None
    scores: Floats = values @ head.weights[columns] * head.steps + head.bias
    return scores


def _shortfall(logits: Floats, rule: DecisionRule, truth: Array) -> Array:
    """Returns what to add to each logit for the true answer to lead."""
    standing = rule.shifted(logits)
    if not rule.task.exclusive:
        signs = np.where(truth, 1, -1)
        each: Array = signs * np.maximum(_LEAD - signs * standing, 0)
        return each
    behind = standing - standing[truth] + _LEAD
    behind[truth] = 0
    rise = behind.max() / 2
    lack: Array = -np.maximum(behind - rise, 0)
    lack[truth] = rise
    return np.diff(lack) if len(logits) == 1 else lack
