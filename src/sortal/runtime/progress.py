"""Long work says how far it is; a front door that cares listens."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sortal.runtime.threads import checkpoint

Listener = Callable[[str], None]

_listener: contextvars.ContextVar[Listener | None] = contextvars.ContextVar(
    "listener", default=None
)


def report(status: str) -> None:
    """Also a point at which the work may be cancelled."""
    checkpoint()
    if listener := _listener.get():
        listener(status)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """None silences the work inside, for a caller that reports in larger steps."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
