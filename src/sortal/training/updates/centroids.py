"""Holds the mean scores of the old rows, which a few stand-ins cannot do.

Retraining with one more row hardly moves those means, since every old row resists. Stand-ins resist
only as a few rows do, however much they weigh: the solver gets round each by its rare terms. Rows
of one label all pull the same way, so without this step a run of them would take every text.
"""

from __future__ import annotations

import numpy as np

from sortal.learners.base import LinearHead, Problem
from sortal.runtime.arrays import Doubles, Floats
from sortal.training.updates.growth import Growth
from sortal.training.updates.rehearsal import TrainingStatistics

# The stand-ins hold the means as well as so many old rows would: for each new row, and at least.
_HELD_A_ROW, _FEWEST_HELD = 5, 50
_GIVE = 0.1  # how far the gap between two centroids yields, where 1 is as their rows' loss would


def hold_centroids(
    change: LinearHead,
    gains: Floats,
    cost: float,
    past: TrainingStatistics,
    shares: Floats,
    new: Problem,
) -> None:
    """Takes back, in place, the part of a change that the old rows without a stand-in would undo.

    Each old output has two centroids: of its label's rows, and of all the others. The bias takes
    back what they move together, and the terms that tell them apart take back the rest.
    `shares` says how each term's rows were divided among the old outputs. `gains` are the solver's,
    and `cost` is how hard a row pulls on them for each unit of its error.
    """
    rows, old = len(new.matrix), shares.shape[1]
    unheld = 1 - max(_HELD_A_ROW * rows, _FEWEST_HELD) / past.rows
    if unheld <= 0:
        return
    weights, bias = change.weights[:, :old], change.bias[:old]
    label_shares = past.label_shares[-old:]
    own_rows = (past.rows * label_shares).astype(np.float32)
    other_rows = np.maximum(past.rows - own_rows, 1)
    totals, looseness = past.frequencies * past.values, 1 / own_rows + 1 / other_rows
    apart = shares * looseness  # a label's centroid less that of the others
    apart -= 1 / other_rows
    apart *= totals[:, None]

    mean = np.einsum("i,ij->j", totals, weights) / past.rows + bias
    gap, arrived = np.einsum("ij,ij->j", apart, weights), new.positives(0, old).sum(axis=0)
    # Where the new rows outnumber the old, it is they that set the mean.
    own_excess = (mean + (1 - label_shares) * gap) * unheld * own_rows / (own_rows + arrived)
    other_excess = (mean - label_shares * gap) * unheld * other_rows / (other_rows + rows - arrived)

    way = apart * gains[:, :old]
    reach = np.einsum("ij,ij->j", way, apart) + _GIVE * looseness / cost
    way *= ((own_excess - other_excess) / reach).astype(np.float32)
    weights -= way
    bias += np.einsum("i,ij->j", totals, way) / past.rows
    bias -= label_shares * own_excess + (1 - label_shares) * other_excess


def bias_correction(
    old: LinearHead,
    new: LinearHead,
    growth: Growth,
    label_rows: Doubles,
    rows: Problem,
    unit: float,
) -> Floats:
    """Returns what to add to the new bias of a head for two labels.

    A free bias makes the errors of all rows cancel, exactly so under squared loss. So the old rows'
    mean score may rise only by what the new `rows` still lack of their target, `unit` or `-unit`.
    """

    def mean_score(head: LinearHead, features: Growth) -> Floats:
        means = TrainingStatistics.of(features, label_rows).means
        return np.asarray(np.einsum("i,ij->j", means, head.weights) * head.steps + head.bias)

    same = Growth(growth.before, growth.before, np.arange(growth.before.width))
    rise, old_rows = mean_score(new, growth) - mean_score(old, same), label_rows.sum()
    lack = np.where(rows.positives(), unit, -unit) - new.scores(rows.matrix)
    owed = len(lack) * np.average(lack, axis=0, weights=rows.costs()[:, 0])  # weighed for balance
    return np.asarray((owed - old_rows * rise) / (old_rows + len(lack)), np.float32)
