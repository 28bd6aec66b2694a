"""Results go to standard output; progress, notices and errors to standard error."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    from sortal.tables.atomic import writing_standard_output

    if as_json:
        result = json.dumps(result if isinstance(result, dict) else result.to_dict())
    with suppress(BrokenPipeError), writing_standard_output():
        print(result, flush=True)


def print_after_saving(line: str) -> None:
    """Prints without failing, since exit status 2 promises that no model was replaced."""
    try:
        print_result(line, as_json=False)
    except SortalError:
        complain(line)


@contextmanager
def working(status: str) -> Iterator[None]:
    """Shows progress on a terminal. A closed pipe ends the command quietly."""
    from sortal.tables.atomic import explaining_full_temporary_folder

    try:
        with explaining_full_temporary_folder(), _spinner(status):
            yield
    except BrokenPipeError:
        sys.exit(0)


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
