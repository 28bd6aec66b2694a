"""Holds the linear algebra library to sortal's thread limit.

It would start a thread a core in each of several fits at once, and those spin while they wait.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_lock, _limits, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def blas_threads(threads: int) -> Iterator[None]:
    """Limits BLAS in the whole process: the first caller sets it, and the last undoes it."""
    from threadpoolctl import threadpool_limits

    global _users
    with _lock:
        if not _users:
            _limits.enter_context(threadpool_limits(threads, "blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()
