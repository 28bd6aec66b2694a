"""Lets long work report its progress to a listener, such as the command line."""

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
    """Tells the listener the status. The work may also be cancelled here."""
    checkpoint()
    if listener := _listener.get():
        listener(status)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Sends progress to `listener`. None silences it, for a caller that reports larger steps."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
