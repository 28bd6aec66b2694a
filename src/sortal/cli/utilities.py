"""Holds the commands that read no data."""

from __future__ import annotations

from pathlib import Path

from click import Argument

import sortal
from sortal.cli.command import JSON, MODEL, command
from sortal.cli.console import complain, print_result, working


@command(MODEL, JSON)
def info(model: Path, as_json: bool = False) -> None:
    """Show a model's recipe, labels, estimate and build date."""
    print_result(sortal.load(model), as_json)


@command(Argument(["recipe"], required=False), JSON)
def recipes(recipe: str | None = None, as_json: bool = False) -> None:
    """List the recipes, or print one as TOML to edit.

    A recipe is features and a learner, for the --recipe of train and compare.
    """
    from sortal.model.recipe_names import recipes_named
    from sortal.report.recipes_text import Catalogue, Definitions

    print_result(Catalogue() if recipe is None else Definitions(recipes_named(recipe)), as_json)


@command(name="compile")
def compile_() -> None:
    """Do the first run's compiling now, as in a container build."""
    from sortal.api.compiling import compile_kernels

    with working("Compiling"):
        compile_kernels()
    complain("Compiled. Later runs start at once.")
