"""Results go to standard output; progress, notices and errors to standard error."""

from __future__ import annotations

import errno
import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sortal.errors import SortalError
from sortal.runtime.progress import listening


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())


def show_notices() -> None:
    logger = logging.getLogger("sortal")
    logger.handlers, logger.propagate = [_Notices()], False
    logger.setLevel(logging.INFO)
    for stream in sys.stdout, sys.stderr:  # a label must not crash a console that lacks its letters
        getattr(stream, "reconfigure", lambda **_: None)(errors="backslashreplace")


def complain(message: str) -> None:
    from sortal.tables.wording import printable

    print(printable(message, keep="\n"), file=sys.stderr, flush=True)


def print_result(result: Any, as_json: bool) -> None:
    """If nobody reads it the command goes on, so that its exit status keeps its meaning."""
    if as_json:
        result = json.dumps(result if isinstance(result, dict) else result.to_dict())
    with suppress(BrokenPipeError), _writing():
        print(result, flush=True)


@contextmanager
def working(status: str) -> Iterator[None]:
    """Shows progress on a terminal. A closed pipe ends the command quietly."""
    try:
        with _writing(), _spinner(status):
            yield
    except BrokenPipeError:
        sys.exit(0)


@contextmanager
def _writing() -> Iterator[None]:
    """Files explain their own failures, so these can only be standard output's."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        with Path(os.devnull).open("wb") as nowhere:  # or what is buffered would fail again at exit
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise SortalError(f"Cannot write to standard output: {error.strerror}.") from None


@contextmanager
def _spinner(status: str) -> Iterator[None]:
    if not status or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    from sortal.tables.wording import printable

    spinner = Spinner("dots", Text(status))
    live = Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False)
    with live, listening(lambda status: spinner.update(text=Text(printable(status)))):
        yield
