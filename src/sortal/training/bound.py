"""Finds the lowest confidence from which a precision holds, by the exact binomial bound."""

from __future__ import annotations

import math

import numpy as np

from sortal.runtime.arrays import Array, Bools, Doubles, Ids
from sortal.training.estimate import effective_rows

RISK = 0.05
_RESTART_RISK = 0.001  # a threshold that passes at this level needs no stricter one to pass first
_RISK_A_LOG = 0.0022  # what restarts add to the risk for each e-fold of the rows, by simulation
_SUREST_SHARE = 0.2
_SURER_HALF = 0.5
_STEPS = 100


def lowest_passing(
    precision: float,
    confidence: Doubles,
    answers: Array,
    errors: Array,
    worth: float,
    ways: int = 1,
    few: bool = False,
) -> float | None:
    """Returns the lowest threshold that keeps the precision, with 95% confidence.

    At each `confidence`, so many `answers` and `errors` are added. Where the best of several such
    searches will be taken, `ways` divides the risk among them.

    Thresholds are tested from strict to lenient and the first failure ends the search, so that the
    tests share one risk. A few confident errors would end it at once. So it starts from the most
    lenient threshold that passes at a far smaller risk, if that is past the usual start.

    The usual start tolerates one error. Where rows may be `few`, as for one label, that can lie
    among the doubtful ones, and the search then starts from the fewest that tolerate none.
    """
    if not len(confidence):
        return None
    order = np.argsort(-confidence, kind="stable")
    confidence, answers, errors = confidence[order], answers[order].cumsum(), errors[order].cumsum()
    # A threshold cannot fall between rows of equal confidence.
    sizes, rows = np.searchsorted(-confidence, -confidence, side="right"), int(answers[-1])
    chances = ways * fluke(precision, answers[sizes - 1] * worth, errors[sizes - 1] * worth)
    restart = int(sizes[chances <= _RESTART_RISK].max(initial=0))

    span = rows * worth / rows_needed(precision, _RESTART_RISK)
    risk = RISK - _RISK_A_LOG * np.log(max(span, 1))
    counts = np.arange(1, rows + 1)
    tolerant = counts[ways * fluke(precision, counts * worth, worth) <= risk]  # of one error
    if few and not np.any(tolerant <= _SURER_HALF * rows):
        tolerant = counts[ways * fluke(precision, counts * worth, 0) <= risk]
    fewest = max(tolerant.min(initial=rows), _SUREST_SHARE * rows)
    first = fewest + np.searchsorted(answers, int(fewest)) + 1 - int(fewest)
    steps = np.linspace(max(first, restart), len(confidence), _STEPS).astype(int)
    last = steps[np.logical_and.accumulate(chances[steps - 1] <= risk)].max(initial=restart)
    return float(confidence[last - 1]) if last else None


def lowest_among(
    precision: float, confidence: Doubles, right: Bools, units: Ids, few: bool = False
) -> float | None:
    """Returns the lowest confidence from which rows are right this often."""
    each, worth = np.ones(len(right), np.int64), worth_of_a_row(right, units)
    return lowest_passing(precision, confidence, each, ~right, worth, few=few)


def worth_of_a_row(right: Bools, units: Ids) -> float:
    """Returns less than 1 where the rows of one customer or thread err together."""
    if len(np.unique(units)) == (rows := len(right)):
        return 1.0
    return effective_rows(right, np.ones(rows), units) / rows


def rows_needed(precision: float, risk: float = RISK) -> int:
    """Returns the fewest held-out rows, all right, that could show this precision."""
    return int(np.ceil(np.log(risk) / np.log(precision)))


def lower_precisions(asked: float) -> list[float]:
    """Returns the whole per cents to offer where this one cannot be shown, highest first."""
    return [cents / 100 for cents in range(math.ceil(asked * 100 - 1e-9) - 1, 49, -1)]


def fluke(precision: float, rows: Array, errors: Array | float) -> Doubles:
    """Returns the exact binomial chance of so few errors, were the precision no better."""
    from scipy.special import betainc

    chances: Doubles = betainc(np.maximum(rows - errors, 1e-9), errors + 1, precision)
    return chances
