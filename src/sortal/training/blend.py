"""Weighs members by their held-out log-loss, which also calibrates them, and drops idle ones.

The problem has a dozen convex parameters and is solved several times a run, so it is Newton's
method on a compiled objective. Importing SciPy's optimisers would take longer than all of it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Offsets
from sortal.runtime.kernels import kernel
from sortal.runtime.lanes import WIDE, load, spread, store, total, zeros
from sortal.tables.dataset import Targets

MOST_MEMBERS = WIDE - 2  # one vector holds them and two terms of the bias
_CLOSEST_RIVALS, _SAMPLED_RIVALS = 8, 6
_MOST_CELLS = 160_000
_PRIOR_WEIGHT = 2.0  # of members in all, whose scores are scaled to a spread of 1
_PRIOR_ROWS = 2.0  # how hard the weights are drawn to even shares of that
_LEAST_WEIGHT = 0.02

Price = Callable[[int, list[int]], float]
"""Of keeping a member beside the others, as a share of the loss."""


@dataclass(frozen=True, eq=False)
class Blend:
    weights: Floats  # of the members' own scores; 0 for those dropped
    bias: Floats
    loss: float
    parameters: Doubles

    def logits(self, scores: list[Floats], rows: Array | slice = slice(None)) -> Floats:
        kept = np.flatnonzero(self.weights)
        logits: Floats = sum((self.weights[at] * scores[at][rows] for at in kept), self.bias)
        return logits


@dataclass(frozen=True, eq=False)
class Contests:
    """Each true answer against its rivals: a row's label, or one yes or no of a multi-label row.

    A contest's loss is `log(1 + sum(mass * exp(gaps @ parameters)))`.
    """

    gaps: Floats  # contests by rivals by parameters: the rival's score less the true one's
    mass: Floats  # how many labels each rival stands for
    weights: Doubles
    rows: Offsets
    spreads: Doubles  # of the members' scores
    terms: Floats  # the two terms of the bias, by outputs

    @classmethod
    def of(
        cls, scores: list[Floats], targets: Targets, weights: Doubles, support: Array, seed: int
    ) -> Contests:
        """`support` is each label's share of all rows. A row with no weight takes no part."""
        spreads = np.array([max(float(member[:4096].std()), 1e-6) for member in scores])
        rows, random = np.flatnonzero(weights), np.random.default_rng(seed)
        outputs, share = scores[0].shape[1], np.clip(support, 1e-6, 1 - 1e-6)
        terms = np.zeros((2, outputs), np.float32)
        if targets.multi_label or outputs == 1:
            terms[0], terms[1] = 1, np.log(share / (1 - share)) / 4 if targets.multi_label else 0
            truth = targets.values[rows].reshape(len(rows), outputs).astype(np.bool_)
            chance = np.minimum(_MOST_CELLS / 2 / np.maximum([(~truth).sum(), truth.sum()], 1), 1)
            chances = chance[truth.view(np.uint8)]
            places, own = np.nonzero(random.random(truth.shape) < chances)
            rows, weights = rows[places], weights[rows[places]] / chances[places, own]
            signs = np.where(truth[places, own], -1, 1).astype(np.float32)
            mass = np.ones(1, np.float32)

            def gap(table: Array) -> Array:
                return (signs * table[rows, own])[:, None]
        else:
            terms[0] = np.log(share) - np.log(share).mean()
            ranks, mass = _rival_ranks(outputs - 1)
            rows = np.sort(random.permutation(rows)[: _MOST_CELLS // len(ranks)])
            weights, own = weights[rows], targets.values[rows]
            order = sum(
                s[rows] / np.float32(-spread) for s, spread in zip(scores, spreads, strict=True)
            )
            order[np.arange(len(rows)), own] = np.inf  # type: ignore[index]
            rivals = np.argsort(order, axis=1)[:, ranks]

            def gap(table: Array) -> Array:
                gaps: Array = table[rows[:, None], rivals] - table[rows, own][:, None]
                return gaps

        gaps = np.zeros((len(rows), len(mass), WIDE), np.float32)
        for at, member in enumerate(scores):
            gaps[:, :, at] = gap(member) / spreads[at]
        for at, term in enumerate(terms, MOST_MEMBERS):
            gaps[:, :, at] = gap(np.broadcast_to(term, scores[0].shape))
        return cls(gaps, mass, weights, rows, spreads, terms)

    def among(self, rows: Bools) -> Contests:
        return replace(self, weights=self.weights * rows[self.rows])

    def fit(self, price: Price, start: Blend | None = None) -> Blend:
        """Drops, one at a time, the member that is furthest from paying its price."""
        members = list(range(len(self.spreads)))
        prior = np.zeros(WIDE)
        prior[members] = _PRIOR_WEIGHT / len(members)
        everything, loss, curvature = self._minimise(
            members, prior if start is None else start.parameters, prior
        )
        parameters = everything
        while len(members := [at for at in members if parameters[at] > 0] or [0]) > 1:
            # Near the optimum the loss is a bowl, which tells what each removal would cost.
            free = [*members, *range(MOST_MEMBERS, WIDE)]
            inverse = np.linalg.inv(curvature[np.ix_(free, free)])
            harm = (parameters[free] ** 2 / (2 * inverse.diagonal()))[: len(members)]
            prices = [loss * price(at, [m for m in members if m != at]) for at in members]
            worst = int(np.argmin(harm / np.maximum(prices, 1e-12)))
            if harm[worst] >= prices[worst]:
                break
            parameters = parameters.copy()
            parameters[free] -= inverse[worst] * parameters[members[worst]] / inverse[worst, worst]
            parameters[members[worst]] = 0
        if parameters is not everything:
            parameters, loss, _ = self._minimise(members, parameters, prior)
        weights = np.zeros(len(self.spreads))
        weights[members] = parameters[members]
        # Held-out rows may show no skill at all; the training rows are then still the best guide.
        weights[members] += max(_LEAST_WEIGHT - weights.sum(), 0) / len(members)
        bias = (parameters[MOST_MEMBERS:] @ self.terms).astype(np.float32)
        mean_loss = loss / max(self.weights.sum(), 1e-12)
        return Blend((weights / self.spreads).astype(np.float32), bias, mean_loss, everything)

    def _minimise(
        self, members: list[int], start: Doubles, prior: Doubles
    ) -> tuple[Doubles, float, Doubles]:
        """Newton's method, with the members' weights kept at 0 or above."""
        allowed = np.zeros(WIDE, np.bool_)
        allowed[members] = allowed[MOST_MEMBERS:] = True
        floor = np.where(np.arange(WIDE) < MOST_MEMBERS, 0, -np.inf)
        point = np.maximum(start, floor) * allowed
        loss, slope, curvature = self._objective(point, prior)
        for _ in range(50):
            step = _bounded_step(slope, curvature, floor - point, allowed)
            if -slope @ step < 1e-4 * loss + 1e-3:
                return point + step, loss, curvature
            while (trial := self._objective(point + step, prior))[0] > loss and step @ step > 1e-12:
                step /= 3
            point, (loss, slope, curvature) = point + step, trial
        return point, loss, curvature

    def _objective(self, point: Doubles, prior: Doubles) -> tuple[float, Doubles, Doubles]:
        sums, shares = np.zeros((WIDE + 1, WIDE), np.float32), np.empty(len(self.mass))
        scratch = np.empty(WIDE, np.float32)
        loss = _loss(
            self.gaps, self.mass, self.weights, point.astype(np.float32), shares, scratch, sums
        )
        away = point - prior
        curvature = sums[:WIDE] + _PRIOR_ROWS * np.eye(WIDE)
        return loss + _PRIOR_ROWS / 2 * away @ away, sums[WIDE] + _PRIOR_ROWS * away, curvature


def _rival_ranks(rivals: int) -> tuple[Offsets, Floats]:
    """The closest rivals count as themselves; of the far ones, each in a widening band for all."""
    edges = np.arange(rivals + 1)
    if rivals > _CLOSEST_RIVALS + _SAMPLED_RIVALS:
        far = np.geomspace(_CLOSEST_RIVALS, rivals, _SAMPLED_RIVALS + 1).round().astype(int)
        edges = np.unique([*range(_CLOSEST_RIVALS), *far])
    return (edges[:-1] + edges[1:] - 1) // 2, np.diff(edges).astype(np.float32)


def _bounded_step(slope: Doubles, curvature: Doubles, least: Doubles, allowed: Bools) -> Doubles:
    """The bottom of the bowl among steps of at least `least`, by an active-set search."""
    step, free = np.zeros(WIDE), allowed & ((least < 0) | (slope < 0))
    for _ in range(4 * WIDE):
        move = np.zeros(WIDE)
        move[free] = -np.linalg.solve(curvature[free][:, free], (slope + curvature @ step)[free])
        room = np.where(move < 0, (least - step) / np.minimum(move, -1e-300), np.inf)
        if room.min() < 1:
            blocked = room.argmin()
            step += room[blocked] * move
            step[blocked], free[blocked] = least[blocked], False
            continue
        step += move
        pull = np.where(allowed & ~free, slope + curvature @ step, 0)
        if pull.min() > -1e-9:
            break
        free[pull.argmin()] = True
    return step


@kernel
def _loss(
    gaps: Floats,
    mass: Floats,
    weights: Doubles,
    point: Floats,
    shares: Doubles,
    scratch: Floats,
    sums: Floats,
) -> float:
    """Adds the second derivatives to the first rows of `sums`, and the gradient to its last."""
    zero, rivals, loss = zeros(WIDE), len(mass), 0.0
    for contest in range(len(gaps)):
        weight, base = weights[contest], contest * rivals * WIDE
        if weight == 0:
            continue
        highest = 0.0
        for rival in range(rivals):
            shares[rival] = total(load(gaps, base + rival * WIDE, zero) * load(point, 0, zero))
            highest = max(highest, shares[rival])
        whole = np.exp(-highest)
        for rival in range(rivals):
            shares[rival] = mass[rival] * np.exp(np.float32(shares[rival] - highest))
            whole += shares[rival]
        loss += weight * (highest + np.log(whole))
        mean = zero
        for rival in range(rivals):
            share = shares[rival] / whole
            if share > 1e-5:
                part = spread(share, zero) * load(gaps, base + rival * WIDE, zero)
                mean = mean + part
                for at in range(WIDE):
                    factor = spread(weight * gaps[contest, rival, at], zero)
                    store(sums, at * WIDE, load(sums, at * WIDE, zero) + factor * part)
        store(scratch, 0, mean)
        mean = mean * spread(weight, zero)
        for at in range(WIDE):
            store(sums, at * WIDE, load(sums, at * WIDE, zero) - spread(scratch[at], zero) * mean)
        store(sums, WIDE * WIDE, load(sums, WIDE * WIDE, zero) + mean)
    return loss
