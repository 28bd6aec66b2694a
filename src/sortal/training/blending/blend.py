"""Weighs members by their held-out log-loss, which also calibrates them, and drops idle ones.

The problem has a dozen convex parameters and is solved several times a run, so it is Newton's
method on a compiled objective. Importing SciPy's optimisers would take longer than all of it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sortal.runtime.arrays import Array, Bools, Doubles, Floats
from sortal.task.shortlists import weighted_sum
from sortal.training.blending.objective import BIAS_TERMS, BlendObjective

_PRIOR_WEIGHT = 2.0  # of members in all, whose scores are scaled to a spread of 1
_PRIOR_ROWS = 2.0  # how hard the weights are drawn to even shares of that
_LEAST_WEIGHT, _FEW_ROWS = 0.02, 5
_TIE_BREAK = 1e-3  # so that, with nothing to choose between members, the first stays
_LEAST_PRICE = 0.4  # of the summed loss; less is noise even on a few rows

Price = Callable[[int, list[int]], float]
"""A price is the share of the loss that a member must save to be kept beside the others."""


@dataclass(frozen=True, eq=False)
class Blend:
    weights: Floats  # of the members' own scores; 0 for those dropped
    bias: Floats
    unpruned: Doubles  # the parameters with every member in, from which a like fit can start

    def logits(self, scores: list[Floats], rows: Array | slice = slice(None)) -> Floats:
        kept = np.flatnonzero(self.weights)
        return weighted_sum(self.weights[kept], (scores[at][rows] for at in kept), self.bias)


def fit_blend(objective: BlendObjective, price: Price, start: Blend | None = None) -> Blend:
    """Fits the weights, and drops one by one the members that save less loss than their price."""
    members = list(range(len(objective.spreads)))
    first = _prior(objective) if start is None else start.unpruned
    unpruned, loss, hessian = _minimise(objective, members, first)
    parameters = unpruned
    while len(members := [at for at in members if parameters[at] > 0] or [0]) > 1:
        # Near the optimum the loss is quadratic, which tells what each removal would cost.
        free = [*members, *range(-BIAS_TERMS, 0)]
        inverse = np.linalg.inv(hessian[np.ix_(free, free)])
        loss_saved = (parameters[free] ** 2 / (2 * inverse.diagonal()))[: len(members)]
        shares = np.array([price(at, [m for m in members if m != at]) for at in members])
        profit = loss_saved - loss * shares - _LEAST_PRICE - _TIE_BREAK * np.array(members)
        if profit[worst := profit.argmin()] >= 0:
            break
        parameters = parameters.copy()
        parameters[free] -= inverse[worst] * parameters[members[worst]] / inverse[worst, worst]
        parameters[members[worst]] = 0
    if parameters is not unpruned:
        parameters = _minimise(objective, members, parameters)[0]
    weights = np.zeros(len(objective.spreads))
    weights[members] = parameters[members]
    # Held-out rows may show no skill, above all when few, but the training rows are still a guide.
    least = np.clip(_FEW_ROWS / max(len(objective.rows), 1), _LEAST_WEIGHT, 1)
    weights[members] += max(least - weights.sum(), 0) / len(members)
    bias = (parameters[-BIAS_TERMS:] @ objective.terms).astype(np.float32)
    return Blend((weights / objective.spreads).astype(np.float32), bias, unpruned)


def _prior(objective: BlendObjective) -> Doubles:
    members = len(objective.spreads)
    return np.where(np.arange(objective.size) < members, _PRIOR_WEIGHT / members, 0)


def _minimise(
    objective: BlendObjective, members: list[int], start: Doubles
) -> tuple[Doubles, float, Doubles]:
    """Minimises the loss by Newton's method, keeping the members' weights at 0 or above."""
    prior = _prior(objective)

    def penalised(point: Doubles) -> tuple[float, Doubles, Doubles]:
        loss, gradient, hessian = objective.loss(point)
        pull = _PRIOR_ROWS * (point - prior)
        penalty = float(pull @ (point - prior)) / 2
        return loss + penalty, gradient + pull, hessian + _PRIOR_ROWS * np.eye(len(point))

    allowed = np.zeros(objective.size, np.bool_)
    allowed[members] = allowed[-BIAS_TERMS:] = True
    floor = np.where(np.arange(objective.size) < objective.size - BIAS_TERMS, 0, -np.inf)
    point = np.maximum(start, floor) * allowed
    loss, gradient, hessian = penalised(point)
    for _ in range(50):
        step = _bounded_step(gradient, hessian, floor - point, allowed)
        if -gradient @ step < 1e-4 * loss + 1e-3:
            return point + step, loss, hessian
        while (trial := penalised(point + step))[0] > loss and step @ step > 1e-12:
            step /= 3
        point, (loss, gradient, hessian) = point + step, trial
    return point, loss, hessian


def _bounded_step(gradient: Doubles, hessian: Doubles, least: Doubles, allowed: Bools) -> Doubles:
    """Minimises the quadratic model over steps of at least `least`, by an active-set search."""
    step, free = np.zeros(len(gradient)), allowed & ((least < 0) | (gradient < 0))
    for _ in range(4 * len(gradient)):
        move = np.zeros(len(gradient))
        move[free] = -np.linalg.solve(hessian[free][:, free], (gradient + hessian @ step)[free])
        room = np.where(move < 0, (least - step) / np.minimum(move, -1e-300), np.inf)
        if room.min() < 1:
            blocked = room.argmin()
            step += room[blocked] * move
            step[blocked], free[blocked] = least[blocked], False
            continue
        step += move
        pull = np.where(allowed & ~free, gradient + hessian @ step, 0)
        if pull.min() > -1e-9:
            break
        free[pull.argmin()] = True
    return step
