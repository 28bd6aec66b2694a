from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sortal.cli import flags
from sortal.cli.console import print_result, working
from sortal.cli.train import saved_line


@flags.with_flags(flags.TEXT, flags.LABELS, flags.FILE_FORM)
def update(
    model: flags.ModelFile,
    data: flags.Data,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="[default: in place]")
    ] = None,
    holdout: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="Rows, never learned from, to measure the model again."),
    ] = None,
    drop_promise: Annotated[
        bool, Option("--drop-promise", help="Give up a promised precision, and its threshold.")
    ] = False,
    corrections: Annotated[
        bool, Option("--corrections", help="Make every row get its label, as a lone row does.")
    ] = False,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Teach a model new rows, words and labels, without the old rows."""
    from sortal.api.updating import editing
    from sortal.tables.atomic import check_output

    if output:
        check_output(output, [*data, *(holdout or [])])
    with working("Reading"), editing(model, output) as loaded:
        result = loaded.update(
            data,
            holdout=holdout or None,
            drop_promise=drop_promise,
            corrections=corrections or None,
            seed=seed,
            threads=threads,
            **options,
        )
    print_result(result if as_json else f"{result}\n{saved_line(output or model)}", as_json)
