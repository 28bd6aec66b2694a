"""Gives kernels SIMD vectors of float32, so that one instruction serves several labels.

numba vectorises a short loop over labels badly, or not at all. These values live in registers,
take `+ - * /`, and work on any processor: LLVM splits a vector that is too wide.
"""

from __future__ import annotations

import math
from typing import Any

from sortal.runtime.kernels import intrinsic, subroutine

NARROW = 4
WIDE = 16  # one cache line

Lanes = Any

# `intrinsics` defines and explains these.
zeros = intrinsic("zeros")
spread = intrinsic("spread")
load = intrinsic("load")
store = intrinsic("store")
maximum = intrinsic("maximum")
differ = intrinsic("differ")
width_of = intrinsic("width_of")
prefetch = intrinsic("prefetch")
total = intrinsic("total")
above = intrinsic("above")
square_root = intrinsic("square_root")
power_of_two = intrinsic("power_of_two")
exponent_of = intrinsic("exponent_of")
eight_bytes = intrinsic("eight_bytes")
bytes_between = intrinsic("bytes_between")
lowest_bit = intrinsic("lowest_bit")
bit_length = intrinsic("bit_length")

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
