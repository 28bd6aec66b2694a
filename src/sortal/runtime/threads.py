"""Runs kernels in parallel on a thread pool.

numba's own `prange` kills forked children or aborts under concurrent callers; this does neither.
"""

from __future__ import annotations

import contextvars
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from sortal.errors import SortalError
from sortal.runtime.forks import ProcessLock, after_fork
from sortal.runtime.limits import cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: contextvars.ContextVar[int | None] = contextvars.ContextVar("threads", default=None)
_failures: contextvars.ContextVar[Sequence[BaseException]] = contextvars.ContextVar(
    "failures", default=()
)
_pool: ThreadPoolExecutor


def _renew_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(256, "sortal")  # threads start only when needed


_renew_pool()
after_fork(_renew_pool)  # a child inherits the pool but no threads


def thread_count() -> int:
    return _limit.get() or cores()


@contextmanager
def limit_threads(threads: int | None) -> Iterator[None]:
    """Limits the threads in a block. None keeps the current limit, at first every core."""
    if threads is not None and threads < 1:
        raise SortalError(f"threads must be 1 or more, not {threads}.")
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def checkpoint() -> None:
    """Long tasks call this between kernels, to end when a sibling fails or Ctrl-C is pressed."""
    if _failures.get():
        raise CancelledError


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Returns the results in order. Items start in order too, and the caller runs its share."""
    threads = min(thread_count(), len(items)) if len(items) > 1 else 1
    if threads == 1:
        return [task(item) for item in items]
    results: dict[int, Result] = {}
    failures: list[BaseException] = []
    counter = itertools.count()
    spare = max(1, thread_count() // threads)

    def work() -> None:
        _limit.set(spare)
        _failures.set(failures)
        try:
            while not failures and (index := next(counter)) < len(items):
                results[index] = task(items[index])
        except BaseException as error:
            failures.append(error)

    others = [_pool.submit(contextvars.copy_context().run, work) for _ in range(threads - 1)]
    try:
        contextvars.copy_context().run(work)
        started = [other for other in others if not other.cancel()]
        # After Ctrl-C they may be stuck on a lock that this thread still holds.
        if all(isinstance(failure, Exception) for failure in failures):
            wait(started)
    except BaseException as error:
        failures.append(error)
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(items))]


_lock, _limits, _users = ProcessLock(), ExitStack(), 0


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


Value = TypeVar("Value")


class Memo:
    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, ProcessLock] = {}

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._locks.setdefault(key, ProcessLock()):
            if key not in self._values:
                self._values[key] = compute()
            value: Value = self._values[key]
            return value

    def clear(self) -> None:
        """Frees the memory. Whatever is asked for later is worked out again."""
        self._values.clear()
        self._locks.clear()
