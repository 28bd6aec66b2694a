"""The functions of the C library that kernels call, since a module imports nothing."""

from __future__ import annotations

import math

import numpy as np

_LOG_2 = math.log(2)


def exp(x: float) -> float:
    if not -708 < x < 709:
        return 0.0 if x < 0 else x * math.inf
    twos = np.int64(np.floor(x / _LOG_2 + 0.5))
    rest, series = x - twos * _LOG_2, 1.0
    for term in range(13, 0, -1):
        series = 1 + series * rest * (1 / term)
    return float(series * np.int64((twos + 1023) << 52).view(np.float64))


def log(x: float) -> float:
    if not 1e-300 < x < math.inf:
        return x if x > 1 else -math.inf if x >= 0 else math.nan
    twos = (np.float64(x * math.sqrt(2)).view(np.int64) >> 52) - 1023
    near = np.int64((twos + 1023) << 52).view(np.float64)
    ratio, series = (x - near) / (x + near), 0.0
    for term in range(21, 0, -2):
        series = 1 / term + series * ratio * ratio
    return float(twos * _LOG_2 + 2 * ratio * series)
