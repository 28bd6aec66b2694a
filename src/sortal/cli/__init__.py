"""The command line. Each command imports its work when it runs, so that `--help` is quick."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from sortal.cli import (
    audit,
    compare,
    compiling,
    evaluate,
    explain,
    info,
    predict,
    recipes,
    serve,
    train,
    update,
)
from sortal.cli.console import complain, show_notices
from sortal.errors import SortalError
from sortal.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    train.train,
    predict.predict,
    evaluate.evaluate,
    compare.compare,
    explain.explain,
    audit.audit,
    update.update,
    serve.serve,
    recipes.recipes,
    info.info,
):
    app.command()(command)
app.command("compile")(compiling.compile_)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sortal {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn a file of labelled text into a classifier. Start with: sortal train DATA.csv"""


def main() -> None:
    """Exit status: 0, 1 for a failed quality gate, 2 for bad input or usage."""
    # Looking for garbage among what imports create is a quarter of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    show_notices()
    try:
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
