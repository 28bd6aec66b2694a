"""Keeps slow work off the event loop, so that health checks are always answered."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import HTTPException

from sortal.runtime.threads import limit_threads

MOST_WAITING = 256


class RequestPool:
    def __init__(self, count: int, threads_each: int) -> None:
        self._pool = ThreadPoolExecutor(count, "sortal-request")
        self._threads, self._waiting = threads_each, 0

    async def run(self, work: Callable[[], bytes]) -> bytes:
        if self._waiting >= MOST_WAITING:
            raise HTTPException(503, "Too many requests are waiting.", {"retry-after": "1"})
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, self._do, work)
        finally:
            self._waiting -= 1

    def _do(self, work: Callable[[], bytes]) -> bytes:
        with limit_threads(self._threads):
            return work()
