from __future__ import annotations

from pathlib import Path
from typing import Any

from sortal.cli.command import DATA, JSON, MODEL, Flag, command, flags
from sortal.cli.console import print_result, working
from sortal.cli.train import saved_line, shell_name

_FEW_ROWS = 100  # so few are often mistakes, which the user expects to see mended


@command(
    MODEL,
    DATA,
    Flag("-o --output MODEL", "Save a new file, and leave the old one as it is.", type=Path),
    *flags("update"),
    JSON,
)
def update(
    model: Path, data: list[str], output: Path | None = None, as_json: bool = False, **options: Any
) -> None:
    """Teach a model new rows, without the old ones.

    DATA has the model's columns, and may bring new words and labels. MODEL is changed in place,
    and the model as it was trained is kept beside it, as NAME.as-trained.sortal.
    """
    from sortal.api.backups import backup_path, is_as_trained
    from sortal.api.saving import editing
    from sortal.model.file import check_destination

    if output:
        check_destination(output, [*data, *options.get("holdout", ())])
    with working("Reading"), editing(model, output) as loaded:
        result = loaded.update(data, **options)
    lines = [str(result), saved_line(output or model)]
    if result.missed is None and result.rows <= _FEW_ROWS:
        lines.insert(1, "These rows may still get other labels. To make sure, pass --corrections.")
    backup = backup_path(output or model)
    if is_as_trained(backup, loaded.fitted.card):
        lines.insert(-1, f"To undo every update, copy {shell_name(backup)} over the model.")
    print_result(result if as_json else "\n".join(lines), as_json)
