"""Moves a linear head towards new rows, and holds it to the old ones.

The SVM's descent resumes from the old weights. Rehearsed rows take the place of the old support
vectors, and each weight is as hard to move as the evidence that set it.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.base import Learner, LinearHead, Problem
from sortal.learners.nbsvm import NbSvm
from sortal.learners.svm import Svm, resume
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids, Offsets
from sortal.tables.dataset import Targets
from sortal.training.updates.growth import Growth
from sortal.training.updates.rehearsal import Past, rehearse

P = dict(
    ratio=10,
    kappa=0.3,
    rest=0.5,
    weight=1.0,
    new=1.0,
    pos=0.5,
    neg=-1.0,
    c=0.7,
    bias=0.02,
    tol=0.05,
    newdiag=1.0,
)
_FEWEST_REHEARSED = 300
_HEADROOM = 1.25  # when whole-number weights outgrow their step, so that it seldom happens


@dataclass(frozen=True, eq=False)
class Moved:
    head: LinearHead
    ease: Floats  # how freely each feature's weights move


def move(
    head: LinearHead, learner: Learner, growth: Growth, problem: Problem, label_shares: Doubles
) -> Moved:
    """`head` has a column for each old label, or one for two labels that stay two."""
    old, outputs = len(head.bias), problem.outputs
    past, random = Past.of(growth, label_shares), np.random.default_rng(problem.seed)
    wanted = min(past.rows, max(P["ratio"] * len(problem.matrix), _FEWEST_REHEARSED))
    terms = past.draw_terms(wanted, random)

    # Only the columns that some row holds can move, so the fit sees no others.
    used = np.zeros(growth.after.width, np.bool_)
    used[terms] = used[problem.matrix.columns] = True
    columns, renumbered = np.flatnonzero(used), used.cumsum(dtype=np.int32) - 1
    stored = growth.moved(head.weights, outputs - old)
    steps = np.pad(head.steps, (0, outputs - old), "maximum")
    weights = stored[columns] * steps

    paired = old == 1 and len(label_shares) == 2
    shares = past.term_shares(
        columns, np.hstack([-weights, weights]) if paired else weights[:, :old]
    )
    label_rows = np.ceil(wanted * label_shares / label_shares.sum()).astype(np.int64)
    drawn, labels = rehearse(
        renumbered[terms].astype(np.int64), shares, past.values[columns], label_rows, random
    )
    said = labels[:, None] == np.arange(paired, paired + outputs)
    bias = np.pad(head.bias, (0, outputs - old))
    unit, zero = _margins(learner, (drawn @ weights + bias)[:, :old], said[:, :old])
    bias[old:] = zero - unit

    new = Matrix(
        problem.matrix.offsets,
        renumbered[problem.matrix.columns],
        problem.matrix.values,
        len(columns),
    )
    c = (
        learner.c
        if isinstance(learner, Svm)
        else P["c"] / float(np.mean(drawn.values**2) * len(drawn.values) / len(drawn))
    )
    active = min(1, 2 / len(label_shares)) ** 0.5
    evidence = (
        2
        * c
        * past.frequencies
        * past.values**2
        * active
        * (P["kappa"] + P["rest"] * (1 - wanted / past.rows))
    )
    gains = np.ones_like(weights)
    if isinstance(learner, NbSvm):
        gains = _ratios(learner.alpha, past, columns, shares, new, problem, paired) ** 2
    scale = np.ones(outputs, np.float32)
    scale[old:] = P["newdiag"]
    gains /= 1 + gains * (evidence[columns, None] * scale).astype(np.float32)

    costs = np.full((len(new) + len(drawn), outputs), c, np.float32)
    costs[len(new) :, :old] *= P["weight"]
    costs[len(new) :, old:] *= P["new"]
    settled = np.zeros(costs.shape, np.bool_)
    settled[len(new) :, :old] = True
    table = np.vstack([weights, bias - zero]) / unit
    change = resume(
        _stacked(new, drawn),
        np.vstack([problem.positives(), said]),
        costs,
        table,
        gains,
        P["bias"],
        settled,
        P["tol"],
        problem.seed,
    ) * unit - np.vstack([weights, bias - zero])
    moved = LinearHead(stored, steps, (bias + change[-1]).astype(np.float32))
    return Moved(with_change(moved, columns, change[:-1]), (1 / (1 + evidence)).astype(np.float32))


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


def _margins(learner: Learner, scores: Floats, said: Bools) -> tuple[float, float]:
    if isinstance(learner, Svm) and getattr(learner, "beta", 1) == 1:
        return 1.0, 0.0
    yes, no = float(scores[said].mean()), float(scores[~said].mean())
    if scores.shape[1] == 1:
        return max((yes - no) / (P["pos"] - P["neg"]), 1e-3), 0.0
    unit = max((yes - no) / (P["pos"] - P["neg"]), 1e-3)
    return unit, no - P["neg"] * unit


def _ratios(alpha, past, columns, shares, new, problem, paired):
    presence = new.with_values(np.ones_like(new.values))
    counts = presence.label_totals(problem.positives().astype(np.float32))
    counts[:, : shares.shape[1] - paired] += (shares * past.frequencies[columns, None])[:, paired:]
    totals = past.frequencies[columns] + np.bincount(new.columns, minlength=new.width).astype(
        np.float32
    )
    width = len(past.frequencies)
    whole = past.frequencies.sum() + len(new.columns)
    own = (problem.positives() * np.diff(new.offsets)[:, None]).sum(axis=0).astype(np.float32)
    own[: shares.shape[1] - paired] += (
        past.frequencies.sum() * past.label_shares / past.label_shares.sum()
    )[paired:]
    base = (whole - own + alpha * width) / (own + alpha * width)
    return np.log(
        (counts + alpha) / (np.maximum(totals[:, None] - counts, 0) + alpha) * base
    ).astype(np.float32)


def _stacked(top: Matrix, bottom: Matrix) -> Matrix:
    offsets = np.append(top.offsets, bottom.offsets[1:] + top.offsets[-1])
    columns, values = np.append(top.columns, bottom.columns), np.append(top.values, bottom.values)
    return Matrix(offsets, columns, values, top.width)
