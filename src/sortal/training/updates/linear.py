"""Moves a linear head towards new rows, and holds it to the old ones.

The SVM's solver resumes from the old weights. Rehearsed rows take the place of the old support
vectors, and each weight is as hard to move as the evidence that set it. No row is forced: each
pulls no harder than it would in training.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.base import Learner, LinearHead, Problem
from sortal.learners.naive_bayes import log_ratios
from sortal.learners.svm import NbSvm, Svm, WarmStart
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Offsets
from sortal.training.updates.centroids import bias_correction, hold_centroids
from sortal.training.updates.growth import Growth
from sortal.training.updates.rehearsal import TrainingStatistics

_HELD_A_ROW = 10  # old texts that hold against each new one, up to all of them
_DRAWN_A_ROW, _FEWEST_DRAWN = 2, 100  # texts that are rehearsed in their place
# Among many labels, a small batch needs more, or the labels most like its own would have none.
_DRAWN_A_LABEL, _MOST_A_ROW, _MOST_FOR_LABELS = 25, 50, 2000
_SPARED = 16  # times fewer are drawn for the labels in a sparing update
_HEAVIER = 1.5  # the power of the ratio that these weigh, since a few are easier to get round
# The old rows' curvature holds each weight, and so much more of it against a lone row, whose pull
# no other new row balances.
_FIRMNESS_ALONE = 10.0
# Two labels have no rivals to rehearse, and their bias is set afterwards, so both count for less.
_BIAS_GAIN, _BINARY_BIAS_GAIN, _BINARY_WEIGHT = 0.01, 0.001, 0.3
_TOLERANCE = 0.3
_C = 0.7  # for a learner that is not an SVM, on rows of length 1
_YES, _NO = 0.5, -1.0  # about what an SVM scores a rehearsed row, for its label and for another
_HEADROOM = 1.25  # when whole-number weights outgrow their step, so that it seldom happens


def update_head(
    head: LinearHead, learner: Learner, growth: Growth, problem: Problem, label_rows: Doubles
) -> LinearHead:
    """Returns the new head.

    `head` has a column for each old label, or one for two labels that stay two.
    """
    grown = replace(head, weights=growth.moved(head.weights, problem.outputs - len(head.bias)))
    new, unit = moved_head(grown, learner, TrainingStatistics.of(growth, label_rows), problem)
    if problem.exclusive and problem.outputs == 1:
        new.bias[:] += bias_correction(head, new, growth, label_rows, problem, unit)
    return new


def moved_head(
    head: LinearHead,
    learner: Learner,
    whole: TrainingStatistics,
    problem: Problem,
    sparing: bool = False,
) -> tuple[LinearHead, float]:
    """Returns the new head, and the score that stands for an SVM's margin of 1.

    `head.weights` has zeros for the new terms and labels already, and is changed in place.
    `sparing` rehearses fewer texts, which is enough where each comes in very many pieces.
    """
    old, added, rows = len(head.bias), problem.outputs - len(head.bias), len(problem.matrix)
    old_labels, random = len(whole.label_shares), np.random.default_rng(problem.seed)
    for_labels = min(_DRAWN_A_LABEL * old_labels, _MOST_A_ROW * rows, _MOST_FOR_LABELS)
    held, texts = (
        min(max(each * rows, for_labels, _FEWEST_DRAWN), whole.rows)
        for each in (_HELD_A_ROW, _DRAWN_A_ROW)
    )
    if sparing:
        texts = min(texts, max(rows, for_labels // _SPARED, _FEWEST_DRAWN // 2))
    counts = whole.draw_counts(texts, random)
    binary = problem.exclusive and problem.outputs == 1
    columns, problem = _narrowed((counts > 0) | binary, problem)
    narrow = whole.take(columns)

    steps, bias = np.pad(head.steps, (0, added), "maximum"), np.pad(head.bias, (0, added))
    weights = head.weights.take(columns, axis=0) * steps
    paired = old < old_labels
    by_label = np.hstack([-weights, weights]) if paired else weights[:, :old]
    shares = narrow.term_shares(by_label, counts[columns])
    drawn, labels = narrow.rehearse(texts, counts[columns], shares, random)
    said = labels[:, None] == np.arange(paired, paired + problem.outputs)

    masses = whole.frequencies * whole.values**2
    if isinstance(learner, Svm) and getattr(learner, "beta", 1) == 1:
        c, unit, zero = learner.c, 1.0, 0.0
    else:
        c = _C * whole.rows / max(float(masses.sum()), 1)
        unit, zero = as_margins((drawn @ weights + bias)[:, :old], said[:, :old])
    bias[old:] = zero - unit  # a new label starts with a no for every text

    firmness = 1 + _FIRMNESS_ALONE / rows**0.5
    near_the_margin = min(1, 2 / old_labels)  # the share of rows that bear on one label
    evidence = np.float32(2 * c * firmness * near_the_margin) * masses
    gains = np.ones((len(columns), 1), np.float32)
    if isinstance(learner, NbSvm) and learner.beta == 1:
        gains = _log_count_ratios(problem, whole, columns, shares[:, paired:], learner.alpha) ** 2
    # The solver's bias has a gain of 1, so the costs and the other gains are scaled to suit.
    bias_gain = _BINARY_BIAS_GAIN if binary else _BIAS_GAIN
    gains = gains / (1 + gains * evidence[columns, None]) / bias_gain
    gains, svm = np.broadcast_to(gains, weights.shape), Svm(c * bias_gain, _TOLERANCE)

    start = np.vstack([weights, bias - zero], dtype=np.float32) / np.float32(unit)
    weight = (held / texts) ** _HEAVIER / narrow.pieces * (_BINARY_WEIGHT if binary else 1)
    both = with_rehearsed(problem, drawn, labels if problem.exclusive else said, weight)
    # A rehearsed row only resists a change in its old scores. For a new label it is a plain no.
    fitted = np.outer(np.arange(len(both.matrix)) >= rows, np.arange(problem.outputs) < old)
    end = svm.fit_scaled(both, lambda a, b: gains[:, a:b], WarmStart(start, fitted))
    change = LinearHead.of((end.weights - start[:-1]) * unit, (end.bias - start[-1]) * unit)
    if binary:  # the pull that nothing balanced is borne by the old rows, so by their terms
        change.weights[:] -= gains * narrow.means[:, None] * change.bias
    else:
        hold_centroids(change, gains, 2 * svm.c, narrow, shares[:, paired:], problem)
    shifted = LinearHead(head.weights, steps, bias + change.bias)
    return with_change(shifted, columns, change.weights), unit


def with_change(head: LinearHead, columns: Offsets, change: Floats) -> LinearHead:
    """Adds to some features' weights, in `head`'s own table and at its precision."""
    weights, steps = head.weights, head.steps
    wanted = weights.take(columns, axis=0) + change / steps
    if weights.dtype.kind == "i":
        excess = np.abs(wanted).max(axis=0, initial=0) / np.iinfo(weights.dtype).max
        if (over := np.flatnonzero(excess > 1)).size:
            coarser = np.where(excess > 1, excess * _HEADROOM, 1).astype(np.float32)
            weights[:, over] = np.rint(weights[:, over] / coarser[over])
            wanted, steps = wanted / coarser, steps * coarser
        wanted = np.rint(wanted)
    weights[columns] = wanted
    return LinearHead(weights, steps, head.bias)


def _narrowed(used: Bools, problem: Problem) -> tuple[Offsets, Problem]:
    """Returns the columns that are `used` or in the problem, and the problem on those alone."""
    matrix = problem.matrix
    used[matrix.columns] = True
    columns, numbers = np.flatnonzero(used), np.empty(matrix.width, np.int32)
    numbers[columns] = np.arange(len(columns))
    narrow = Matrix(matrix.offsets, numbers[matrix.columns], matrix.values, len(columns))
    return columns, replace(problem, matrix=narrow)


def as_margins(scores: Floats, said: Bools) -> tuple[float, float]:
    """Returns the unit and the zero on which another learner's scores look like an SVM's."""
    yes, no = float(scores[said].mean()), float(scores[~said].mean()) if not said.all() else 0.0
    unit = max((yes - no) / (_YES - _NO), 0.1)
    return unit, 0.0 if scores.shape[1] == 1 else no - _NO * unit


def _log_count_ratios(
    problem: Problem, whole: TrainingStatistics, columns: Offsets, shares: Floats, alpha: float
) -> Floats:
    """Returns NB-SVM's log-count ratios over old and new rows, for the narrowed columns."""
    matrix, positives = problem.matrix, problem.positives().astype(np.float32)
    old, old_total, totals = shares.shape[1], whole.frequencies.sum(), whole.frequencies[columns]
    counts = matrix.with_values(np.ones_like(matrix.values)).label_totals(positives)
    counts[:, :old] += shares * totals[:, None]
    totals += np.bincount(matrix.columns, minlength=matrix.width)
    own = np.einsum("r,ro->o", np.diff(matrix.offsets), positives)
    own[:old] += old_total * whole.label_shares[-old:]
    sums = own, old_total + len(matrix.columns), len(whole.frequencies)
    return log_ratios(counts, totals, alpha, sums)


def with_rehearsed(
    problem: Problem, rows: Matrix, answers: Array, weight: float | Array
) -> Problem:
    """Returns the problem with the rehearsed rows after the new ones, each of this weight."""
    matrix, targets = Matrix.stacked([problem.matrix, rows]), problem.targets
    answers = np.concatenate([targets.values, answers], dtype=targets.values.dtype)
    weights = np.append(problem.row_weights(), np.full(len(rows), weight, np.float32))
    targets = replace(targets, values=answers)
    return replace(problem, matrix=matrix, targets=targets, weights=weights)
