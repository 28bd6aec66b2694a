"""Remembers results that several threads may ask for at once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Memo:
    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = compute()
            value: Value = self._values[key]
            return value

    def clear(self) -> None:
        """Frees the memory. Whatever is asked for later is worked out again."""
        self._values.clear()
        self._locks.clear()
