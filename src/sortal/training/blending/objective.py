"""Computes a blend's log-loss on held-out scores, quickly however many the labels are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import WIDE, Lanes, load, spread, store, total, zeros
from sortal.tables.dataset import Targets
from sortal.task.shortlists import LISTED, joint_labels, marked, scores_of, shortlist
from sortal.training.held_out import HeldOutScores

BIAS_TERMS = 2  # the last parameters; the members' weights are the first
_CLOSEST_RIVALS, _SAMPLED_RIVALS = 8, 6
_MOST_CELLS = 160_000
_MOST_LISTS = 5_000
_COSINES = 0.2  # about their spread, which a second shortlist holds
_BIAS_UNIT = 4.0  # a shortlist needs a large bias, which the prior must not hold back

# Each case's row and weight, each rival's mass, and how to read the gaps off a table of scores.
_Pairing = tuple[Offsets, Doubles, Floats, Callable[[Array], Array]]


@dataclass(frozen=True, eq=False)
class BlendObjective:
    """A case is a true answer and its rivals: a row's label, or one yes or no of several.

    A case's loss is `log(1 + sum(mass * exp(gaps @ parameters)))`.
    """

    gaps: Floats  # cases by rivals by parameters: the rival's score less the true one's
    mass: Floats  # how many labels each rival stands for
    weights: Doubles
    rows: Offsets
    spreads: Doubles  # of the members' scores
    terms: Floats  # the two terms of the bias, by outputs

    @classmethod
    def of(cls, held: HeldOutScores, support: Array) -> BlendObjective:
        """Builds it from rows that have weight. `support` is each label's share of all rows."""
        if held.targets.task.shortlisted:
            return cls._of_shortlist(held)
        # A label that a fit never saw is an error, but says nothing about the members.
        scores, targets, weights = held.scores, held.targets, held.weights * held.learnable
        spreads = np.array([max(float(member[:4096].std()), 1e-6) for member in scores])
        scaled = [member / np.float32(size) for member, size in zip(scores, spreads, strict=True)]
        outputs, share = scores[0].shape[1], np.clip(support, 1e-6, 1 - 1e-6)
        terms = np.zeros((BIAS_TERMS, outputs), np.float32)
        random = np.random.default_rng(held.seed)
        if outputs == 1 or not targets.task.exclusive:
            terms[0], terms[1] = 1, 0 if targets.task.exclusive else np.log(share / (1 - share)) / 4
            rows, weights, mass, gap = _yes_against_no(targets, weights, random)
        else:
            terms[0] = np.log(share) - np.log(share).mean()
            rows, weights, mass, gap = _label_against_rest(targets, weights, sum(scaled), random)
        size = -(-(len(scores) + BIAS_TERMS) // WIDE) * WIDE  # whole vectors
        gaps = np.zeros((len(rows), len(mass), size), np.float32)
        tables: list[tuple[int, Array]] = [*enumerate(scaled), *enumerate(terms, -BIAS_TERMS)]
        for at, table in tables:
            gaps[:, :, at] = gap(np.broadcast_to(table, scores[0].shape))
        return cls(gaps, mass, weights, rows, spreads, terms)

    @classmethod
    def _of_shortlist(cls, held: HeldOutScores) -> BlendObjective:
        """The bias sets the listed labels against none of them, which scores 0."""
        rows = np.arange(0, len(held), len(held) // _MOST_LISTS + 1)
        (listed, *others), task = held.take(rows).scores, held.targets.task
        columns, spreads = [listed["score"]], np.ones(len(held.scores))
        if others:
            labels = joint_labels(listed, *others)
            columns, spreads[1:] = [scores_of(own, labels) for own in (listed, *others)], _COSINES
            listed = shortlist(labels, columns[0])
        real, given = listed["label"] >= 0, marked(listed, *task.pairs(held.targets.values[rows]))
        table = np.zeros((len(rows), LISTED + task.exclusive, WIDE), np.float32)
        table[:, :LISTED, : len(columns)] = np.stack(columns, axis=2) / spreads
        table[:, :LISTED, 0][~real], table[:, :LISTED, -BIAS_TERMS] = -30, _BIAS_UNIT
        if task.exclusive:
            truth = np.column_stack([given, ~given.any(axis=1)])
            gaps = (table - table[truth][:, None])[~truth].reshape(len(rows), LISTED, WIDE)
        else:
            gaps = (table * np.where(given, -1, 1).astype(np.float32)[:, :, None])[real][:, None]
            rows = rows[np.nonzero(real)[0]]
        terms = np.array([[_BIAS_UNIT], [0]], np.float32)
        return cls(
            gaps, np.ones(gaps.shape[1], np.float32), held.weights[rows], rows, spreads, terms
        )

    @property
    def size(self) -> int:
        """Returns the number of parameters, with the unused ones that fill up a vector."""
        return int(self.gaps.shape[2])

    def among(self, rows: Bools) -> BlendObjective:
        return replace(self, weights=self.weights * rows[self.rows])

    def loss(self, parameters: Doubles) -> tuple[float, Floats, Floats]:
        """Returns the loss, its gradient and its second derivatives."""
        size = self.size
        sums, point = np.zeros((size + 1, size), np.float32), parameters.astype(np.float32)
        scratch = np.empty(len(self.mass)), np.empty(size, np.float32)
        used = np.array([*range(len(self.spreads)), *range(size - BIAS_TERMS, size)], np.uint32)
        loss = _loss(self.gaps, self.mass, self.weights, point, used, *scratch, sums)
        return loss, sums[-1], sums[:-1]


def _yes_against_no(targets: Targets, weights: Doubles, random: np.random.Generator) -> _Pairing:
    """Makes a case of each yes or no. Where they are too many, a sample of each stands for all."""
    truth = targets.values.reshape(len(targets), -1).astype(np.bool_)
    chance = np.minimum(_MOST_CELLS / 2 / np.maximum([(~truth).sum(), truth.sum()], 1), 1)
    chances = chance[truth.view(np.uint8)] * (weights[:, None] > 0)
    rows, outputs = np.nonzero(random.random(truth.shape) < chances)
    signs = np.where(truth[rows, outputs], -1, 1).astype(np.float32)
    weights, mass = weights[rows] / chances[rows, outputs], np.ones(1, np.float32)
    return rows, weights, mass, lambda table: (signs * table[rows, outputs])[:, None]


def _label_against_rest(
    targets: Targets, weights: Doubles, consensus: Any, random: np.random.Generator
) -> _Pairing:
    ranks, mass = _rival_ranks(len(targets.labels) - 1)
    rows = np.sort(random.permutation(np.flatnonzero(weights))[: _MOST_CELLS // len(ranks)])
    own, distance = targets.values[rows], -consensus[rows]
    distance[np.arange(len(rows)), own] = np.inf
    rivals = np.argsort(distance, axis=1)[:, ranks]
    column = rows[:, None]
    return rows, weights[rows], mass, lambda t: t[column, rivals] - t[column, own[:, None]]


def _rival_ranks(rivals: int) -> tuple[Offsets, Floats]:
    """Returns the rivals' ranks and masses. Past the closest, one stands for each widening band."""
    edges = np.arange(rivals + 1)
    if rivals > _CLOSEST_RIVALS + _SAMPLED_RIVALS:
        far = np.geomspace(_CLOSEST_RIVALS, rivals, _SAMPLED_RIVALS + 1).round().astype(int)
        edges = np.unique([*range(_CLOSEST_RIVALS), *far])
    return (edges[:-1] + edges[1:] - 1) // 2, np.diff(edges).astype(np.float32)


@subroutine
def _add(sums: Floats, at: Scalar, factor: Scalar, vector: Lanes) -> None:
    store(sums, at, load(sums, at, vector) + spread(factor, vector) * vector)


@kernel
def _loss(
    gaps: Floats,
    mass: Floats,
    weights: Doubles,
    point: Floats,
    used: Array,
    shares: Doubles,
    scratch: Floats,
    sums: Floats,
) -> float:
    """Adds the second derivatives to the first rows of `sums`, and the gradient to its last."""
    zero, rivals, size, loss = zeros(WIDE), len(mass), len(point), 0.0
    for case in range(len(gaps)):
        weight, base = weights[case], case * rivals * size
        if weight == 0:
            continue
        highest = 0.0
        for rival in range(rivals):
            product = zero
            for lane in range(0, size, WIDE):
                gap = load(gaps, base + rival * size + lane, zero)
                product = product + gap * load(point, lane, zero)
            shares[rival] = total(product)
            highest = max(highest, shares[rival])
        whole = np.exp(-highest)
        for rival in range(rivals):
            shares[rival] = mass[rival] * np.exp(np.float32(shares[rival] - highest))
            whole += shares[rival]
        loss += weight * (highest + np.log(whole))
        for lane in range(0, size, WIDE):
            mean = zero
            for rival in range(rivals):
                share = shares[rival] / whole
                if share > 1e-5:
                    part = spread(share, zero) * load(gaps, base + rival * size + lane, zero)
                    mean = mean + part
                    for at in used:
                        _add(sums, at * size + lane, weight * gaps[case, rival, at], part)
            store(scratch, lane, mean)
        for lane in range(0, size, WIDE):
            mean = load(scratch, lane, zero)
            for at in used:
                _add(sums, at * size + lane, -weight * scratch[at], mean)
            _add(sums, size * size + lane, weight, mean)
    return loss
