from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import sortal
from sortal.cli import flags
from sortal.cli.console import complain, print_result, working

if TYPE_CHECKING:
    from sortal.tables.dataset import Inputs


@flags.with_flags(flags.TEXT, flags.FILE_FORM)
def predict(
    model: flags.ModelFile,
    data: Annotated[
        list[str] | None,
        Argument(
            metavar="[DATA]...",
            help="Tables; - is one on standard input. Without any, a text a line from there.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="A .csv, .tsv, .jsonl, .parquet or .xlsx."),
    ] = None,
    top: Annotated[int, Option(metavar="K", min=1, help="Add runners-up, to K labels in all.")] = 1,
    explain: Annotated[
        bool, Option("--explain", help="Add the words that spoke most for each prediction.")
    ] = False,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Write every row with predicted, confidence and accepted."""
    from sortal.api.options import reading_from
    from sortal.runtime.progress import report
    from sortal.tables.atomic import check_output
    from sortal.tables.streaming import rewrite
    from sortal.tables.wording import counted

    classifier, done = sortal.load(model), 0
    if output:
        check_output(output, [model])
    if not data and sys.stdin.isatty():
        complain("Type a text and press Enter. Ctrl-D ends.")

    def add(inputs: Inputs) -> dict[str, Any]:
        nonlocal done
        columns = classifier.predict_columns(inputs, top=top, explain=explain, threads=threads)
        report(f"Predicted {counted(done := done + len(inputs), 'row')}")
        return {k: v.round(6) if k.startswith("confidence") else v for k, v in columns.items()}

    with working("Predicting" if data and (output or not sys.stdout.isatty()) else ""):
        schema, reading = classifier.fitted.schema, reading_from(options)  # type: ignore[arg-type]
        rewrite(
            data or [], output, schema, reading, add, model.stem, as_json=as_json, notify=complain
        )
    if output:
        complain(f"Wrote {counted(done, 'row')} to {output}.")
        if as_json:
            print_result({"rows": done, "output": str(output)}, as_json)
