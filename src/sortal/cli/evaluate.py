from __future__ import annotations

from typing import Annotated, Any

from typer import Exit, Option

import sortal
from sortal.cli import flags
from sortal.cli.console import complain, print_result, working

Gate = Annotated[
    float | None, Option(metavar="SHARE", help="Exit with status 1 if the score is lower.")
]


@flags.with_flags(flags.TEXT, flags.LABELS, flags.FILE_FORM)
def evaluate(
    model: flags.ModelFile,
    data: flags.Data,
    errors: flags.Errors = None,
    report: flags.Report = None,
    min_accuracy: Gate = None,
    min_macro_f1: Gate = None,
    min_accept_precision: Gate = None,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Score a model on labelled rows."""
    from sortal.api.outputs import Outputs

    outputs = Outputs(errors, report).checked(data, None, model)
    with working("Scoring"):
        evaluation = outputs.write(sortal.load(model).evaluate(data, threads=threads, **options))
        _ = evaluation.patterns  # found while progress shows
    failures = evaluation.failed_gates(min_accuracy, min_macro_f1, min_accept_precision)
    print_result(evaluation, as_json)
    if failures:
        complain("\n".join(failures))
        raise Exit(1)
