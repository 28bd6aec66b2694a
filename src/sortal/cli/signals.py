"""Ctrl-C and SIGTERM always end a command, and tidily where they can."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_TO_TIDY = 3


class _Stop(SystemExit):
    """Unwinds the work, so that temporary files go and old outputs stay."""

    code: int
    arrived = False

    def __del__(self) -> None:
        if not self.arrived:  # a finaliser or a library swallowed it
            os._exit(self.code)


def _stop(number: int, frame: object) -> None:
    # If it strikes inside numba, that may keep a lock which another thread then waits for.
    watchdog = threading.Timer(_SECONDS_TO_TIDY, os._exit, [128 + number])
    watchdog.daemon = True
    watchdog.start()
    raise _Stop(128 + number)


@contextmanager
def ending_on_signals() -> Iterator[None]:
    heeded = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    usual = {number: signal.signal(number, _stop) for number in heeded}
    try:
        yield
    except _Stop as stop:
        stop.arrived = True
        raise
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
