"""Moves a linear head towards new rows, and holds it to the old ones.

The SVM's descent resumes from the old weights. Rehearsed rows take the place of the old support
vectors, and each weight is as hard to move as the evidence that set it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.base import Learner, LinearHead, Problem
from sortal.learners.nbsvm import NbSvm
from sortal.learners.svm import Svm
from sortal.runtime.arrays import Bools, Doubles, Floats, Offsets
from sortal.training.updates.descent import resume
from sortal.training.updates.growth import Growth
from sortal.training.updates.rehearsal import PIECES, Past

_REHEARSED_A_ROW, _FEWEST_REHEARSED = 10, 100  # old texts for each new one, up to all of them
_FIRMNESS = 1.0  # the share of the old rows' curvature that holds each weight by itself
_FIRMNESS_UNREHEARSED = 0.5  # more of it, for the old rows that have no stand-in
_FIRMNESS_ALONE = 20.0  # against a lone row, whose pull no other new row balances
_BIAS_GAIN = 0.01
_TOLERANCE = 0.05
_C = 0.7  # for a learner that is not an SVM, on rows of length 1
_YES, _NO = 0.5, -1.0  # about what an SVM scores a rehearsed row, for its label and for another
_HEADROOM = 1.25  # when whole-number weights outgrow their step, so that it seldom happens


def move(
    head: LinearHead, learner: Learner, growth: Growth, problem: Problem, label_rows: Doubles
) -> tuple[LinearHead, Floats]:
    """The new head, and how freely each feature moves.

    `head` has a column for each old label, or one for two labels that stay two.
    """
    old, added = len(head.bias), problem.outputs - len(head.bias)
    whole, random = Past.of(growth, label_rows), np.random.default_rng(problem.seed)
    texts = min(whole.rows, max(_REHEARSED_A_ROW * len(problem.matrix), _FEWEST_REHEARSED))
    terms = whole.draw_terms(texts, random)
    columns, terms, problem = _narrowed(terms, problem)
    past = whole.take(columns)

    stored = growth.moved(head.weights, added)
    steps, bias = np.pad(head.steps, (0, added), "maximum"), np.pad(head.bias, (0, added))
    weights = stored[columns] * steps
    paired = old < len(label_rows)
    shares = past.term_shares(np.hstack([-weights, weights]) if paired else weights[:, :old])
    drawn, labels = past.rehearse(texts, terms, shares, random)
    said = labels[:, None] == np.arange(paired, paired + problem.outputs)

    masses = whole.frequencies * whole.values**2
    if isinstance(learner, Svm) and getattr(learner, "beta", 1) == 1:
        c, unit, zero = learner.c, 1.0, 0.0
    else:
        c = _C * whole.rows / max(float(masses.sum()), 1)
        unit, zero = _as_margins((drawn @ weights + bias)[:, :old], said[:, :old])
    bias[old:] = zero - unit  # a new label starts with a no for every text

    firmness = _FIRMNESS + _FIRMNESS_UNREHEARSED * (1 - texts / whole.rows)
    firmness += _FIRMNESS_ALONE / len(problem.matrix)
    near_the_margin = min(1, 2 / len(label_rows))  # the share of rows that bear on one label
    evidence = np.float32(2 * c * firmness * near_the_margin) * masses
    gains = np.ones((len(columns), 1), np.float32)
    if isinstance(learner, NbSvm) and learner.beta == 1:
        counts = (shares * past.frequencies[:, None])[:, paired:]
        gains = _ratios(problem, whole, past.frequencies, counts, learner.alpha) ** 2
    gains = np.broadcast_to(gains / (1 + gains * evidence[columns, None]), weights.shape)

    rehearsed = np.repeat([[False], [True]], [len(problem.matrix), len(drawn)], axis=0)
    start = np.vstack([weights, bias - zero], dtype=np.float32) / np.float32(unit)
    fitted = resume(
        _stacked(problem.matrix, drawn),
        np.vstack([problem.positives(), said]),
        np.where(rehearsed, c / PIECES, c).astype(np.float32),
        rehearsed & (np.arange(problem.outputs) < old),
        start, gains, _BIAS_GAIN, _TOLERANCE, problem.seed,
    )  # fmt: skip
    change = (fitted - start) * np.float32(unit)
    moved = with_change(LinearHead(stored, steps, bias + change[-1]), columns, change[:-1])
    return moved, 1 / (1 + evidence)


def with_change(head: LinearHead, columns: Offsets, change: Floats) -> LinearHead:
    """Adds to some features' weights, in `head`'s own table and at its precision."""
    weights, steps = head.weights, head.steps
    wanted = weights[columns] + change / steps
    if weights.dtype.kind == "i":
        excess = np.abs(wanted).max(axis=0, initial=0) / np.iinfo(weights.dtype).max
        if (over := np.flatnonzero(excess > 1)).size:
            coarser = np.where(excess > 1, excess * _HEADROOM, 1).astype(np.float32)
            weights[:, over] = np.rint(weights[:, over] / coarser[over])
            wanted, steps = wanted / coarser, steps * coarser
        wanted = np.rint(wanted)
    weights[columns] = wanted
    return LinearHead(weights, steps, head.bias)


def _narrowed(terms: Offsets, problem: Problem) -> tuple[Offsets, Offsets, Problem]:
    """Only the columns that some row holds can move: those, and the two numbered by them."""
    matrix = problem.matrix
    used = np.zeros(matrix.width, np.bool_)
    used[terms] = used[matrix.columns] = True
    columns, numbers = np.flatnonzero(used), np.empty(matrix.width, np.int32)
    numbers[columns] = np.arange(len(columns))
    narrow = Matrix(matrix.offsets, numbers[matrix.columns], matrix.values, len(columns))
    return columns, numbers[terms].astype(np.int64), replace(problem, matrix=narrow)


def _as_margins(scores: Floats, said: Bools) -> tuple[float, float]:
    """The unit and the zero on which another learner's scores look like an SVM's."""
    yes, no = float(scores[said].mean()), float(scores[~said].mean()) if not said.all() else 0.0
    unit = max((yes - no) / (_YES - _NO), 0.1)
    return unit, 0.0 if scores.shape[1] == 1 else no - _NO * unit


def _ratios(
    problem: Problem, whole: Past, frequencies: Floats, old_counts: Floats, alpha: float
) -> Floats:
    """NB-SVM's log-count ratios over old and new rows, for the narrowed columns."""
    matrix, positives = problem.matrix, problem.positives().astype(np.float32)
    old, old_total = old_counts.shape[1], whole.frequencies.sum()
    counts = matrix.with_values(np.ones_like(matrix.values)).label_totals(positives)
    counts[:, :old] += old_counts
    totals = frequencies + np.bincount(matrix.columns, minlength=matrix.width).astype(np.float32)
    sums = np.einsum("r,ro->o", np.diff(matrix.offsets), positives)
    sums[:old] += old_total * whole.label_shares[-old:]
    rest, smoothing = old_total + len(matrix.columns) - sums, alpha * len(whole.frequencies) + 1
    odds = (counts + alpha) / (np.maximum(totals[:, None] - counts, 0) + alpha)
    ratios: Floats = np.log(odds * ((rest + smoothing) / (sums + smoothing)).astype(np.float32))
    return ratios


def _stacked(top: Matrix, bottom: Matrix) -> Matrix:
    offsets = np.append(top.offsets, bottom.offsets[1:] + top.offsets[-1])
    columns, values = np.append(top.columns, bottom.columns), np.append(top.values, bottom.values)
    return Matrix(offsets, columns, values, top.width)
