"""Estimates the memory that a fit's weights need, and finds how much the computer has."""

from __future__ import annotations

import functools
import itertools
import os
from contextlib import suppress
from pathlib import Path

from sortal.runtime.threads import thread_count

_COPIES = 4  # a solver's state, or its temporaries, are about three more tables of that size
_USABLE = 0.8
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def table_bytes(*widths: int) -> int:
    """Returns the bytes needed to fit a float32 table between each width and the next."""
    return 4 * _COPIES * sum(a * b for a, b in itertools.pairwise(widths))


def fits_at_once(bytes_each: int) -> int:
    """Returns how many fits can run together: one for each thread, unless memory would run out."""
    return max(1, min(thread_count(), usable_bytes() // max(bytes_each, 1)))


@functools.cache
def usable_bytes() -> int:
    sizes = [1 << 40]  # where the system does not say
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(path).read_text()))
    return int(_USABLE * min(size for size in sizes if size > 0))
