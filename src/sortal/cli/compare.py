from __future__ import annotations

from pathlib import Path
from typing import Any

import sortal
from sortal.cli import flags
from sortal.cli.command import Flag, command
from sortal.cli.console import complain, print_result, working
from sortal.cli.train import checked_outputs, saved_line


@command(
    flags.DATA,
    Flag("--recipe RECIPE", f"One to try: {flags.RECIPE_FORMS}. Repeatable.", multiple=True),
    Flag(
        "--features NAME",
        "Features to try with each learner, such as tfidf or chars. Repeatable.",
        multiple=True,
    ),
    Flag("--learner NAME", "A learner to try, such as svm or logistic. Repeatable.", multiple=True),
    Flag("--vary SETTING=A,B,C", "Try each value of a setting, as in c=0.1,1,10.", multiple=True),
    Flag("--folds K", "Default: 5, or 12 for the recipe textbook.", type=int),
    Flag("--metric NAME", "The score to sort by. Default: weighted_f1."),
    flags.BALANCE,
    Flag("-o --output MODEL", "Train the best recipe on all rows, and save it.", type=Path),
    *(flags.REPORT, flags.SEED, flags.THREADS, flags.JSON),
    *(*flags.TRAINING_COLUMNS, *flags.PRETRAINED, *flags.LARGE, *flags.FILE_FORM),
)
def compare(
    data: list[str],
    vary: list[str] | None = None,
    output: Path | None = None,
    report: str | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Cross-validate several recipes on the same folds.

    A recipe is features and a learner. With none named, it tries twelve quick ones. DATA is as for
    train.
    """
    from sortal.api.updating import save_trained
    from sortal.report.layout import shown

    if vary and len(vary) > 1:
        raise sortal.SortalError(
            "--vary takes one setting at a time. To fix another, add it to the recipe, "
            "as in --recipe tfidf:svm,min_df=2."
        )
    outputs = checked_outputs(data, output, None, report, options)
    with working("Reading"):
        found = sortal.compare(data, vary=vary[0] if vary else None, **options)
    print_result(found, as_json)  # first, so that a failure below does not lose the table
    with working("Writing the report" if report else ""):
        outputs.write(found)
    if output:
        with working("Fitting the best"):
            save_trained(found.refit(threads=options.get("threads")), output)
        line = f"Fitted {shown(found.best.recipe, 100)} on all rows. {saved_line(output)}"
        line += "\nFor a blend, which is often better than any one recipe, run sortal train."
        if as_json:
            complain(line)
        else:
            print_result(f"\n{line}", as_json)
