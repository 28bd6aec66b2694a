"""Finds the cores and the memory that this process may use, within a container's limits.

joblib and Dask read only the topmost control group, which misses the limits of systemd and Slurm,
and importing either would slow every command.
"""

from __future__ import annotations

import functools
import importlib
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    """Returns the number of cores that the process may run on and has the time for."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min((count or 1, *_cpu_quotas()))


def memory_bytes() -> int:
    """Returns the computer's memory, or the lowest limit that is set on the process's."""
    limits = *_settings("", "memory.max"), *_settings("memory", "memory.limit_in_bytes")
    return min((_physical_bytes(), *(size for size, *_ in limits)))


def _physical_bytes() -> int:
    with suppress(AttributeError, ValueError, OSError):
        if (pages := os.sysconf("SC_PHYS_PAGES")) > 0:
            return pages * os.sysconf("SC_PAGE_SIZE")
    psutil = importlib.import_module("psutil")  # only here, since it takes as long as a small job
    return int(psutil.virtual_memory().total)


@functools.cache
def _cpu_quotas() -> tuple[int, ...]:
    quotas = *_settings("", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return tuple(math.ceil(time / period) for time, period in quotas)


def _settings(controller: str, *files: str) -> Iterator[list[int]]:
    """Yields the numbers in the files of each group that limits the process.

    Version 1 of Linux's control groups has a tree for each controller. Version 2 has one, named "".
    """
    own = Path()
    with suppress(OSError, ValueError):
        for _, controllers, path in (s.split(":", 2) for s in _OWN_GROUPS.read_text().splitlines()):
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
    for group in own, *own.parents:
        with suppress(OSError, ValueError):  # no limit is written as "max", or as -1
            texts = [(_GROUPS / controller / group / file).read_text() for file in files]
            if min(numbers := list(map(int, " ".join(texts).split()))) > 0:
                yield numbers
