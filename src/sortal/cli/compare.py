from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sortal
from sortal.cli import flags
from sortal.cli.console import complain, print_result, working
from sortal.cli.train import saved_line


@flags.with_flags(flags.TEXT, flags.LABELS, flags.TRAINING_COLUMNS, flags.FILE_FORM)
def compare(
    data: flags.Data,
    recipe: Annotated[
        list[str] | None, Option("--recipe", metavar="RECIPE", help=f"Repeatable. {flags.RECIPE}")
    ] = None,
    features: Annotated[
        list[str] | None,
        Option(metavar="WORDS", help="A row of the grid, such as lemmas+tfidf. Repeatable."),
    ] = None,
    learner: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A column of the grid, such as logistic. Repeatable."),
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option(metavar="SETTING=A,B,C", help="Try each value, for a bias and variance curve."),
    ] = None,
    vectors: flags.Vectors = None,
    encoder: flags.Encoder = None,
    bundle: flags.Bundle = False,
    folds: Annotated[
        int | None, Option(metavar="K", help="[default: 5, or 12 for textbook]")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The score to sort by.  [default: weighted_f1]")
    ] = None,
    balance: flags.Balance = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL", help="Fit the best on all rows and save it."),
    ] = None,
    report: flags.Report = None,
    memory: flags.Memory = None,
    cluster: flags.Cluster = None,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Cross-validate several recipes on the same folds."""
    from sortal.api.large import sharding
    from sortal.api.outputs import Outputs
    from sortal.tables.atomic import check_output

    if vary and len(vary) > 1:
        raise sortal.SortalError(
            "--vary takes one setting at a time. To fix another, add it to the recipe, "
            "as in --recipe tfidf:svm,min_df=2."
        )
    if output:
        check_output(output, [*data, *(recipe or []), *filter(None, [vectors])])
    outputs = Outputs(report=report).checked(data, None, recipe, output)
    if plan := sharding(data, None, memory, cluster):
        plan.refuse(report=report)
    with working("Reading"):
        comparison = sortal.compare(
            data,
            recipe=recipe,
            features=features,
            learner=learner,
            vary=vary[0] if vary else None,
            vectors=vectors,
            encoder=encoder,
            bundle=bundle,
            folds=folds,
            metric=metric,
            balance=balance,
            memory=memory,
            cluster=cluster,
            seed=seed,
            threads=threads,
            **options,
        )
    print_result(comparison, as_json)  # first, so that a failed refit does not lose the table
    with working("Writing the report" if report else ""):
        outputs.write(comparison)
    if output:
        _save_best(comparison, output, threads, as_json)


def _save_best(found: sortal.Comparison, output: Path, threads: int | None, as_json: bool) -> None:
    from sortal.report.layout import shown

    with working("Fitting the best"):
        found.refit(threads=threads).save(output)
    line = f"Fitted {shown(found.best.recipe, 100)} on all rows. {saved_line(output)}"
    if as_json:
        complain(line)
    else:
        print(f"\n{line}")
