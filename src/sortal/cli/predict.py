from __future__ import annotations

import sys
from contextlib import ExitStack
from functools import partial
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
    cluster: flags.Cluster = None,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Write every row with predicted, confidence and accepted."""
    from sortal.api.options import reading_from
    from sortal.runtime.threads import limit_threads
    from sortal.tables.atomic import check_output
    from sortal.tables.output.streaming import rewrite
    from sortal.tables.wording import counted

    classifier, columns = sortal.load(model), partial(_columns, top, explain)
    if output:
        check_output(output, [model])
    if cluster is not None and not data:
        raise sortal.SortalError("--cluster shares out files. Name one after the model.")
    if not data and sys.stdin.isatty():
        complain("Type a text and press Enter. Ctrl-D ends.")

    status = "Predicting" if data and (output or not sys.stdout.isatty()) else ""
    with working(status), limit_threads(threads), ExitStack() as stack:
        schema, reading = classifier.fitted.schema, reading_from(options)  # type: ignore[arg-type]
        add: Any = partial(columns, classifier)
        mapper = None
        if cluster is not None:
            from sortal.api.sharded import predicting

            add, mapper = stack.enter_context(predicting(classifier, columns, cluster))
        how: dict[str, Any] = {"as_json": as_json, "notify": complain, "mapper": mapper}
        done = rewrite(data or [], output, schema, reading, add, model.stem, **how)
    if output:
        complain(f"Wrote {counted(done, 'row')} to {output}.")
        if as_json:
            print_result({"rows": done, "output": str(output)}, as_json)


def _columns(top: int, explain: bool, model: sortal.Model, inputs: Inputs) -> dict[str, Any]:
    columns = model.predict_columns(inputs, top=top, explain=explain)
    return {k: v.round(6) if k.startswith("confidence") else v for k, v in columns.items()}
