from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sortal
from sortal.cli import flags
from sortal.cli.console import print_result, working


@flags.with_flags(flags.TEXT, flags.LABELS, flags.TRAINING_COLUMNS, flags.FILE_FORM)
def train(
    data: flags.Data,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL", help="[default: DATA's name, ending .sortal]"),
    ] = None,
    effort: Annotated[
        str,
        Option(
            metavar="quick|auto|best",
            help="quick makes no estimate. best downloads a sentence encoder and tries it too.",
        ),
    ] = "auto",
    recipe: Annotated[
        str | None, Option("--recipe", metavar="RECIPE", help=f"Fit just this. {flags.RECIPE}")
    ] = None,
    vectors: flags.Vectors = None,
    encoder: flags.Encoder = None,
    bundle: flags.Bundle = False,
    test: Annotated[
        list[str] | None, Option(metavar="DATA", help="Rows to score once, after every choice.")
    ] = None,
    accept_precision: Annotated[
        float | None, Option(metavar="P", help="Accept only texts that are right this often.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The score to aim at: accuracy, macro_f1, ...")
    ] = None,
    balance: flags.Balance = False,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Cut the search short to end by then.")
    ] = None,
    max_size: Annotated[
        str | None, Option(metavar="SIZE", help="Prune the model to fit, such as 1MB.")
    ] = None,
    errors: flags.Errors = None,
    report: flags.Report = None,
    memory: flags.Memory = None,
    cluster: flags.Cluster = None,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Choose, fit, measure and save a classifier."""
    from sortal.api.large import sharding
    from sortal.api.outputs import Outputs
    from sortal.tables.atomic import check_output

    chosen, output = output is not None, output or _default_output(data[0])
    if not chosen and output.exists():
        from sortal.api.updating import refuse_to_replace_updated

        refuse_to_replace_updated(output)
    check_output(output, [*data, *(test or []), *filter(None, [recipe, vectors])])
    outputs = Outputs(errors, report).for_effort(effort)
    outputs.checked(data, None, test, recipe, vectors, encoder, output)
    if plan := sharding(data, None, memory, cluster):
        plan.refuse(errors=errors, report=report)
    with working("Reading"):
        model = sortal.train(
            data,
            effort=effort,
            recipe=recipe,
            vectors=vectors,
            encoder=encoder,
            bundle=bundle,
            test=test or None,
            accept_precision=accept_precision,
            metric=metric,
            balance=balance,
            time_limit=time_limit,
            max_size=max_size,
            memory=memory,
            cluster=cluster,
            seed=seed,
            threads=threads,
            **options,
        )
        model.save(output)
        outputs.write(model)  # after saving, so that a failure here does not lose the model
    print_result(model if as_json else f"{model.summary()}\n{saved_line(output)}", as_json)


def _default_output(source: str) -> Path:
    name = "model" if source == "-" else Path(source).resolve().name.removesuffix(".gz")
    return Path(f"{Path(name).stem}.sortal")


def saved_line(output: Path) -> str:
    from sortal.report.layout import file_size, shown

    size, name = file_size(output.stat().st_size), shown(shlex.quote(str(output)), 400)
    return f"Saved {name} ({size}). Next: sortal predict {name} NEW.csv"
