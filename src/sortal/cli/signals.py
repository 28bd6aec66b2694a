"""Ctrl-C and SIGTERM always end a command, and tidily where they can."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SECONDS_TO_TIDY = 3


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """An exception unwinds the work, so that temporary files go and old outputs stay.

    It can strike inside numba, which may then keep a lock that another thread waits for, or in a
    callback, where Python would ignore it.
    """

    def stop(number: int, frame: object) -> None:
        watchdog = threading.Timer(_SECONDS_TO_TIDY, os._exit, [128 + number])
        watchdog.daemon = True
        watchdog.start()
        raise SystemExit(128 + number)

    def unraisable(lost: Any) -> None:
        if isinstance(lost.exc_value, SystemExit):
            os._exit(lost.exc_value.code)  # type: ignore[arg-type]
        usual_hook(lost)

    usual_hook, sys.unraisablehook = sys.unraisablehook, unraisable
    heeded = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    usual = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
        for number, handler in usual.items():
            signal.signal(number, handler)
