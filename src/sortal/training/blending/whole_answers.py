"""Calibrates the confidence that a whole set of labels is right, by logistic regression."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.runtime.arrays import Array, Doubles, Floats
from sortal.task import MultiLabel

INDEPENDENT = (0.0, 0.0, 1.0, 0.0)  # the product of the labels' own probabilities
_PRIOR_ROWS = 3.0  # how hard the weights are drawn towards that
# Without held-out rows the labels' probabilities are rough, and their product is far too low.
# The least sure yes or no, a little damped, comes much nearer, but is too sure of empty answers.
LEAST_SURE = (0.0, 0.85, 0.0, 0.0)
MOST_ROWS = 8_000  # plenty for four weights


def fit_confidence(
    task: MultiLabel, logits: Floats, shifts: Floats, truth: Array, weights: Doubles
) -> MultiLabel:
    """Returns the task with the weights that suit these held-out rows, by Newton's method."""
    chosen, signs = task.signs_of_success(logits, shifts)
    right, prior = task.correct(truth, chosen), np.array(INDEPENDENT)

    def loss(point: Doubles) -> float:
        misfit = weights @ np.logaddexp(0, np.where(right, -1, 1) * (signs @ point))
        return float(misfit + _PRIOR_ROWS / 2 * (point - prior) @ (point - prior))

    point, least = prior, loss(prior)
    for _ in range(30):
        chances = np.exp(-np.logaddexp(0, -signs @ point))
        gradient = (weights * (chances - right)) @ signs + _PRIOR_ROWS * (point - prior)
        hessian = np.einsum("r,ri,rj->ij", weights * chances * (1 - chances), signs, signs)
        step = np.linalg.solve(hessian + _PRIOR_ROWS * np.eye(len(prior)), gradient)
        if gradient @ step < 1e-3:
            break
        while (tried := loss(point - step)) > least:
            step /= 3
        point, least = point - step, tried
    return replace(task, weights=tuple(point.tolist()))
