"""Lets the chunks of a `parallel_map` go through a step one at a time, in order."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sortal.runtime.threads import checkpoint


class Turns:
    def __init__(self, count: int) -> None:
        self._gates = [threading.Lock() for _ in range(count + 1)]  # lighter than events
        for gate in self._gates[1:]:
            gate.acquire()

    @contextmanager
    def take(self, turn: int) -> Iterator[None]:
        while not self._gates[turn].acquire(timeout=0.1):
            checkpoint()
        yield
        self._gates[turn + 1].release()
