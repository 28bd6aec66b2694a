"""Runs the command line. A command imports its work when it runs, so `--help` is quick."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from sortal.cli import (
    audit,
    compare,
    drift,
    evaluate,
    explain,
    export,
    label,
    predict,
    serve,
    train,
    update,
    utilities,
)
from sortal.cli.console import complain, show_notices
from sortal.errors import SortalError
from sortal.tables.atomic import remove_scratch
from sortal.version import __version__

_SECONDS_TO_TIDY = 3
_ENDING = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands=[
        *(train.train, predict.predict, evaluate.evaluate, compare.compare, explain.explain),
        *(label.label, audit.audit, drift.drift, update.update, serve.serve, export.export),
        *(utilities.info, utilities.recipes, utilities.compile_),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="sortal %(version)s")
def app() -> None:
    """Turn a file of labelled text into a classifier.

    Start with: sortal train DATA.csv. If it has no labels yet: sortal label --help
    """


def main() -> None:
    """Runs a command. It exits with 0, 1 for a failed quality gate, or 2 for bad input."""
    # Looking for garbage among what imports create is a quarter of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    show_notices()
    try:
        with _ending_on_signals():
            app(prog_name="sortal")
    except SortalError as error:
        complain(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        complain("Error: there is not enough memory. Try fewer rows, or --effort quick.")
        sys.exit(2)
    finally:
        _flush_output()


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except BrokenPipeError:  # or Python would complain of it again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Stop(SystemExit):
    """Unwinds the work, so that temporary files go and old outputs stay."""

    code: int
    arrived = False

    def __del__(self) -> None:
        if not self.arrived:  # a finaliser or a library swallowed it
            _end_at_once(self.code)


def _end_at_once(status: int) -> None:
    try:
        remove_scratch()
    finally:
        os._exit(status)


def _stop(number: int, frame: object) -> None:
    if signal.Signals(number).name == "SIGHUP":  # a closing terminal and its shell each send one
        signal.signal(number, signal.SIG_IGN)
    # If it strikes inside numba, that may keep a lock which another thread then waits for.
    watchdog = threading.Timer(_SECONDS_TO_TIDY, _end_at_once, [128 + number])
    watchdog.daemon = True
    watchdog.start()
    raise _Stop(128 + number)


@contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Makes Ctrl-C, SIGTERM and a closed terminal always end a command, tidily if they can."""
    heeded = [n for n in _ENDING if signal.getsignal(n) != signal.SIG_IGN]
    usual = {number: signal.signal(number, _stop) for number in heeded}
    try:
        yield
    except _Stop as stop:
        stop.arrived = True
        raise
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
