"""Keeps a forked child from waiting on threads that only its parent has."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sortal.errors import SortalError

_FORKED_WITHOUT_EXEC = 0x40  # among Linux's flags for a process
_PROBE_SECONDS = 5  # it takes milliseconds where polars works

_generation = 0
_inherited: frozenset[str] = frozenset()
_first_to_use_polars = functools.cache(os.getpid)


def after_fork(action: Callable[[], object]) -> None:
    """Has an action run in each child that this process forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def generation() -> int:
    """Returns a number that is higher in a forked child than in its parent."""
    return _generation


def is_inherited(module: str) -> bool:
    """Returns whether a module may have started threads in a process that forked this one."""
    return module in _inherited


class ProcessLock:
    """A process lock is a lock between threads, which starts out free in a forked child."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def __enter__(self) -> None:
        self._locks.setdefault(_generation, threading.Lock()).acquire()

    def __exit__(self, *_: object) -> None:
        self._locks[max(self._locks)].release()

    def was_held_at_fork(self) -> bool:
        return any(lock.locked() for own, lock in list(self._locks.items()) if own != _generation)


def check_polars_usable() -> None:
    """Refuses to go on where polars would hang: in the child of a process that has used it."""
    if _first_to_use_polars() != os.getpid() or (is_inherited("polars") and _probe().is_alive()):
        raise SortalError(
            "This process was forked after polars was used, and polars cannot run in it. "
            'Pass texts as a list or a pandas series, or start processes with "spawn".'
        )


@functools.cache
def _probe() -> threading.Thread:
    """Returns a thread that is stuck if polars is, which does not say whether it has been used."""

    def use_each_pool() -> None:
        import polars as pl

        table = pl.read_csv(b"a\n1\n")
        table.lazy().group_by("a").len().collect(engine="in-memory")
        table.lazy().group_by("a").len().collect(engine="streaming")

    thread = threading.Thread(target=use_each_pool, daemon=True)
    thread.start()
    thread.join(_PROBE_SECONDS)
    return thread


def _start_child() -> None:
    global _generation, _inherited
    _generation, _inherited = _generation + 1, frozenset(sys.modules)
    if sys.version_info < (3, 12):  # there, all instances share the lock of a cached property
        own = [sys.modules[name] for name in _inherited if name.startswith("sortal.")]
        kinds = {kind for module in own for kind in vars(module).values() if type(kind) is type}
        for value in (value for kind in kinds for value in vars(kind).values()):
            if isinstance(value, functools.cached_property):
                vars(value)["lock"] = threading.RLock()


after_fork(_start_child)
with suppress(OSError, ValueError, IndexError):  # the fork may have come before this import
    if (
        int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        & _FORKED_WITHOUT_EXEC
    ):
        _inherited = frozenset(sys.modules)
