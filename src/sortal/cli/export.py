from __future__ import annotations

from pathlib import Path

import sortal
from sortal.cli.command import MODEL, Flag, command
from sortal.cli.console import complain, working


@command(MODEL, Flag("-o --output FOLDER", "Where to write the package.", required=True))
def export(model: Path, output: str) -> None:
    """Write a model as WebAssembly, to run without Python.

    FOLDER gets model.wasm, and a loader for Node, browsers and edge runtimes.
    """
    from sortal.export.package import MODULE
    from sortal.report.layout import file_size

    with working("Exporting"):
        sortal.load(model).export(output)
    size = file_size(Path(output, MODULE).stat().st_size)
    complain(f"Exported to {output} ({size}). In JavaScript, import load from its index.mjs.")
