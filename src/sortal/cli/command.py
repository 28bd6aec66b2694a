"""Declares a command on click: its flags reach it as keywords, and its help has sections."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from sortal.options import options_of


class Flag(click.Option):
    """A flag's `spec` reads as the help does: "-o --output FILE" takes a value, "--json" none."""

    def __init__(self, spec: str, purpose: str, section: str = "Options", **more: Any) -> None:
        names = spec.split()
        if names[-1].startswith("-"):
            more["is_flag"] = True
        else:
            more["metavar"] = names.pop()
        super().__init__(names, help=purpose, **more)
        self.section = section

    def get_help_extra(self, ctx: click.Context) -> Any:
        return {}  # no notes such as [x>=1]


MODEL = click.Argument(["model"], type=Path)
DATA = click.Argument(["data"], nargs=-1, required=True)
JSON = Flag("as_json --json", "Print one JSON object.")


def flags(function: str, *only: str, without: tuple[str, ...] = ()) -> list[Flag]:
    """Returns a flag for each option of a Python function, or for `only` some of them."""
    return [
        Flag(
            option.flag,
            option.help + " Repeatable." * (option.repeatable and name != "vary"),
            option.section,
            multiple=option.repeatable,
            type=option.type if option.type in (int, float) else None,
        )
        for name, option in options_of(function).items()
        if name in (only or [name]) and name not in without
    ]


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> None:
        """Passes on only what was given, so that the Python functions alone hold the defaults."""
        ctx.params = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in ctx.params.items()
            if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
        }
        try:
            with _second_core(self.name, ctx.params):
                super().invoke(ctx)
        except KeyboardInterrupt:  # polars raises it from a handler of its own; click would exit 1
            ctx.exit(130)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (row := flag.get_help_record(ctx)):
                sections.setdefault(getattr(flag, "section", "Options"), []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=26)


def _second_core(name: str | None, given: dict[str, Any]) -> AbstractContextManager[None]:
    if name not in ("train", "compile") or "memory" in given or given.get("threads") == 1:
        return nullcontext()
    from sortal.runtime.ahead import compiling_ahead

    return compiling_ahead()


def command(*params: click.Parameter, name: str = "") -> Callable[[Callable[..., None]], Command]:
    def declare(run: Callable[..., None]) -> Command:
        return Command(name or run.__name__, callback=run, params=list(params), help=run.__doc__)

    return declare
