"""Computes exp and log on vectors, to about float32 precision. LLVM would call libm per lane."""

from __future__ import annotations

import math

from sortal.runtime.kernels import subroutine
from sortal.runtime.lanes import Lanes, exponent_of, maximum, power_of_two, spread

_LOG_2 = math.log(2)
_ROUNDER = 1.5 * 2**23  # adding this to a float32 drops its fraction


@subroutine
def at_most(x: Lanes, limit: Lanes) -> Lanes:
    minus = spread(-1, x)
    return minus * maximum(minus * x, minus * limit)


@subroutine
def exp(x: Lanes) -> Lanes:
    """Returns exp of x clipped to ±60, so that products of the result stay normal numbers."""
    x = at_most(maximum(x, spread(-60, x)), spread(60, x))
    twos = x * spread(1 / _LOG_2, x) + spread(_ROUNDER, x) - spread(_ROUNDER, x)
    rest = x - twos * spread(_LOG_2, x)
    series = spread(1 / 120, x) + rest * spread(1 / 720, x)
    series = spread(1 / 6, x) + rest * (spread(1 / 24, x) + rest * series)
    series = spread(1, x) + rest * (spread(1, x) + rest * (spread(1 / 2, x) + rest * series))
    return series * power_of_two(twos)


@subroutine
def log(x: Lanes) -> Lanes:
    """Returns the natural logarithm of positive numbers."""
    twos = exponent_of(x * spread(math.sqrt(2), x))
    near = power_of_two(twos)
    ratio = (x - near) / (x + near)
    square = ratio * ratio
    series = spread(2 / 3, x) + square * (spread(2 / 5, x) + square * spread(2 / 7, x))
    return twos * spread(_LOG_2, x) + ratio * (spread(2, x) + square * series)
