"""Estimates the memory that a fit's weights need, and says how much can be used."""

from __future__ import annotations

import functools
import itertools

from sortal.runtime.limits import memory_bytes
from sortal.runtime.threads import thread_count

_COPIES = 4  # a solver's state, or its temporaries, are about three more tables of that size
_USABLE = 0.8


def table_bytes(*widths: int) -> int:
    """Returns the bytes needed to fit a float32 table between each width and the next."""
    return 4 * _COPIES * sum(a * b for a, b in itertools.pairwise(widths))


def fits_at_once(bytes_each: int) -> int:
    """Returns how many fits can run together: one for each thread, unless memory would run out."""
    return max(1, min(thread_count(), usable_bytes() // max(bytes_each, 1)))


@functools.cache
def usable_bytes() -> int:
    return int(_USABLE * memory_bytes())
