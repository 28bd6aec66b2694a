"""Runs tasks on this process's threads or on a Dask cluster.

Tasks pass anything large through one folder, so a worker holds nothing that its death could lose.
"""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sortal.errors import SortalError, import_extra
from sortal.runtime.progress import report
from sortal.runtime.threads import limit_threads, thread_count
from sortal.tables.wording import quoted
from sortal.training.shards.budget import Budget
from sortal.training.shards.spill import private_folder
from sortal.version import __version__

Item = TypeVar("Item")
Result = TypeVar("Result")

_NO_WORKERS = "The cluster has had no workers for {} s. Start some with: dask worker ADDRESS"
_LOOPBACK = "127.0.0.1"
_SECONDS_TO_CONNECT, _SECONDS_WITHOUT_WORKERS = 10, 60


@dataclass(frozen=True)
class Workers:
    folder: Path
    budget: Budget
    submit: Callable[..., Any]
    wait: Callable[[Any], Any]
    ahead: int  # tasks that are handed out before the first is collected
    machines: int = 0  # that fit side by side, each on its own rows; 0 without a cluster

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yields the results in order. Items are drawn only as they are needed."""
        pending: deque[Any] = deque()
        try:
            for item in items:
                pending.append(self.submit(_on_one_thread, task, item))
                if len(pending) >= self.ahead:
                    yield self.wait(pending.popleft())
            while pending:
                yield self.wait(pending.popleft())
        finally:
            for future in pending:
                future.cancel()

    def each(
        self, status: str, task: Callable[[Item], Result], items: list[Item]
    ) -> Iterator[Result]:
        """Does what `map` does, and reports progress."""
        for done, result in enumerate(self.map(task, items), 1):
            report(f"{status} ({done:,} of {len(items):,})")
            yield result


def read_ahead(read: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    """While the caller works on one item, a second thread reads the next."""
    if thread_count() == 1 or len(items) < 2:
        yield from map(read, items)
        return
    with ThreadPoolExecutor(1, "sortal") as pool:
        coming = pool.submit(read, items[0])
        for item in items[1:]:
            ready, coming = coming.result(), pool.submit(read, item)
            yield ready
        yield coming.result()


@contextmanager
def start_workers(budget: Budget, cluster: str | None) -> Iterator[Workers]:
    with ExitStack() as stack:
        folder = stack.enter_context(private_folder())
        if cluster is None:
            threads = min(thread_count(), budget.tasks)
            pool = stack.enter_context(ThreadPoolExecutor(threads, "sortal"))
            yield Workers(folder, budget, pool.submit, lambda future: future.result(), threads + 2)
            return
        client = _connect(cluster, folder, stack)
        slots = _checked_slots(client, folder)
        submit = partial(client.submit, pure=False)
        yield Workers(folder, budget, submit, partial(_wait, client), 2 * slots, slots)


def _on_one_thread(task: Callable[[Item], Result], item: Item) -> Result:
    with limit_threads(1):
        return task(item)


def _connect(cluster: str, folder: Path, stack: ExitStack) -> Any:
    if cluster != "local" and ":" not in cluster:
        raise SortalError(
            f"The cluster is local, or a Dask scheduler's address such as tcp://HOST:8786, "
            f"not {quoted(cluster)}."
        )
    import_extra("cryptography", "cluster")
    distributed = import_extra("distributed", "cluster")
    report("Waiting for the cluster")
    security = None
    if cluster == "local":
        # Otherwise any user of this machine could have the workers run code.
        security = distributed.Security.temporary()
        local = distributed.LocalCluster(
            n_workers=thread_count(),
            threads_per_worker=1,
            host=_LOOPBACK,
            security=security,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False, "local_directory": str(folder)},
            memory_limit=0,  # Dask would pause a worker for memory that it cannot spill
            local_directory=str(folder),
            silence_logs=logging.CRITICAL,
        )
        cluster = stack.enter_context(local).scheduler_address
    try:
        client = distributed.Client(
            cluster, timeout=_SECONDS_TO_CONNECT, set_as_default=False, security=security
        )
    except (OSError, ValueError) as error:
        raise SortalError(
            f"Cannot reach a Dask scheduler at {quoted(cluster)} ({error}). "
            "Check the address, or use --cluster local."
        ) from None
    stack.callback(client.close)
    return client


def _checked_slots(client: Any, folder: Path) -> int:
    try:
        client.wait_for_workers(1, timeout=_SECONDS_WITHOUT_WORKERS)
    except TimeoutError:
        raise SortalError(_NO_WORKERS.format(_SECONDS_WITHOUT_WORKERS)) from None
    for worker, found in client.run(_look_around, folder, on_error="return").items():
        if isinstance(found, OSError):
            continue  # it has just died, and the scheduler will notice
        if isinstance(found, Exception) or found[0] != __version__:
            raise SortalError(f"The worker {worker} needs sortal {__version__} installed.")
        if not found[1]:
            raise SortalError(
                f"The worker {worker} cannot use the temporary folder {folder}. Set TMPDIR to a "
                "folder that all machines share, and run the workers as the same user."
            )
    return max(1, sum(client.nthreads().values()))


def _look_around(folder: Path) -> tuple[str, bool]:
    try:
        (folder / "visited").touch()
    except OSError:
        return __version__, False
    return __version__, True


def _wait(client: Any, future: Any) -> Any:
    """Dask gives a dead worker's tasks to the others, but would wait for ever if none were left."""
    from distributed import KilledWorker

    last_seen = time.monotonic()
    try:
        while True:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if future.status == "error":
                    raise
            if client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > _SECONDS_WITHOUT_WORKERS:
                raise SortalError(_NO_WORKERS.format(_SECONDS_WITHOUT_WORKERS))
    except KilledWorker:
        raise SortalError(
            "Several workers died on the same task, probably for lack of memory. "
            "Set --memory to what one worker thread has."
        ) from None
    except (CancelledError, OSError):
        if future.status == "error":
            raise
        raise SortalError("The connection to the Dask scheduler was lost.") from None
