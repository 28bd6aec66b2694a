from __future__ import annotations

from typing import Annotated

from typer import Argument

from sortal.cli import flags
from sortal.cli.console import print_result, working


def recipes(
    recipe: Annotated[
        str | None, Argument(metavar="[RECIPE]", help="A name, a file or features:learner.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """List the recipes, or print one as TOML to edit."""
    from sortal.model.recipe_names import recipes_named
    from sortal.report.recipes_text import Catalogue, Definitions

    with working(""):
        print_result(Catalogue() if recipe is None else Definitions(recipes_named(recipe)), as_json)
