"""Tells a real change in a share from chance, and from one too small to matter."""

from __future__ import annotations

from statistics import NormalDist
from typing import Any

import numpy as np

from sortal.diagnosis.drift.findings import Signal
from sortal.model.profile import Rate
from sortal.training.estimate import wilson

Z = 1.96
_RISK = 0.005  # of a false alarm from each signal


def is_above(share: Any, trials: Any, other: Any, other_trials: Any, risk: float) -> Any:
    """Tests shares or arrays of them, on the arcsine scale, where a rare one varies as any does."""

    def angle(value: Any, count: Any) -> Any:
        return 2 * np.arcsin(np.sqrt((value * count + 3 / 8) / (count + 3 / 4)))

    # Both are pulled towards a half as far as the smaller sample calls for, so equals stay equal.
    fewest = np.minimum(trials, other_trials)
    gap = angle(share, fewest) - angle(other, fewest)
    return gap > NormalDist().inv_cdf(1 - risk) * np.sqrt(1 / trials + 1 / other_trials)


def signal(now: Rate, before: Rate | None, least: float, *, rising: bool = True) -> Signal:
    """It has changed if it clearly moved in the harmful direction, and by `least` or more.

    The other direction is no alarm: a model does better than the fits that measured it.
    """
    low, high = wilson(now.value, now.trials, -Z), wilson(now.value, now.trials, Z)
    if before is None:
        return Signal(None, now.value, low, high, False)
    upper, lower = (now, before) if rising else (before, now)
    clear = is_above(upper.value, upper.trials, lower.value, lower.trials, _RISK)
    changed = bool(clear and upper.value - lower.value >= least)
    return Signal(before.value, now.value, low, high, changed)
