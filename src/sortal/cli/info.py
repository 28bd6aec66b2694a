from __future__ import annotations

import sortal
from sortal.cli import flags
from sortal.cli.console import print_result


def info(model: flags.ModelFile, as_json: flags.Json = False) -> None:
    """Show a model's recipe, labels, estimate and build date."""
    print_result(sortal.load(model), as_json)
