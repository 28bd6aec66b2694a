from __future__ import annotations

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Argument, IntRange

import sortal
from sortal.cli.command import JSON, MODEL, Flag, command, flags
from sortal.cli.console import complain, print_result, working
from sortal.options import options_of

if TYPE_CHECKING:
    from sortal.tables.dataset import Inputs


@command(
    MODEL,
    Argument(["data"], nargs=-1),
    Flag("-o --output FILE", "A .csv, .tsv, .jsonl, .parquet or .xlsx to write.", type=Path),
    Flag("--top K", options_of("predict_columns")["top"].help, type=IntRange(1)),
    *flags("predict_columns", without=("top", "label", "label_separator")),
    *(*flags("train", "cluster"), JSON),
)
def predict(
    model: Path,
    data: list[str] | None = None,
    output: Path | None = None,
    top: int = 1,
    probabilities: bool = False,
    explain: bool = False,
    cluster: str | None = None,
    threads: int | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Label new texts.

    Each row of DATA comes out with the columns predicted, confidence and accepted. Without DATA,
    each line of standard input is a text; - reads a table from there.
    """
    from sortal.api.options import reading_from
    from sortal.model.ranking import check_every_probability
    from sortal.runtime.threads import limit_threads
    from sortal.tables.atomic import check_output
    from sortal.tables.output.streaming import rewrite
    from sortal.tables.wording import counted

    classifier = sortal.load(model)
    columns = partial(_columns, {"top": top, "probabilities": probabilities, "explain": explain})
    if probabilities:
        check_every_probability(classifier.fitted)
    if output:
        check_output(output, [model])
    if cluster is not None and not data:
        raise sortal.SortalError("--cluster shares out files. Name one after the model.")
    if not data and sys.stdin.isatty():
        complain("Type a text and press Enter. Ctrl-D ends.")

    status = "Predicting" if data and (output or not sys.stdout.isatty()) else ""
    with working(status), limit_threads(threads), ExitStack() as stack:
        schema, reading = classifier.fitted.schema, reading_from(options)
        add: Any = partial(columns, classifier)
        mapper = None
        if cluster is not None:
            from sortal.api.sharded import predicting

            add, mapper = stack.enter_context(predicting(classifier, columns, cluster))
        how: dict[str, Any] = {"as_json": as_json, "notify": complain, "mapper": mapper}
        how["width"] = len(classifier.labels) if probabilities else 1
        done = rewrite(data or [], output, schema, reading, add, model.stem, **how)
    if output:
        complain(f"Wrote {counted(done, 'row')} to {output}.")
        if as_json:
            print_result({"rows": done, "output": str(output)}, as_json)


def _columns(wanted: dict[str, Any], model: sortal.Model, inputs: Inputs) -> dict[str, Any]:
    columns = model.predict_columns(inputs, **wanted)
    return {k: v.round(6) if k.startswith(("confidence", "p_")) else v for k, v in columns.items()}
