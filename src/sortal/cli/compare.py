from __future__ import annotations

from pathlib import Path
from typing import Any

import sortal
from sortal.cli.command import DATA, JSON, Flag, command, flags
from sortal.cli.console import complain, print_after_saving, print_result, working
from sortal.cli.train import checked_outputs, saved_line


@command(
    DATA,
    Flag("-o --output MODEL", "Train the best recipe on all rows, and save it.", type=Path),
    *flags("compare"),
    JSON,
)
def compare(
    data: list[str],
    vary: list[str] | None = None,
    output: Path | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Cross-validate several recipes on the same folds.

    A recipe is features and a learner. With none named, it tries twelve quick ones. DATA is as for
    train.
    """
    from sortal.api.saving import save_trained
    from sortal.report.commands import command_line
    from sortal.report.comparison_text import beats_guessing
    from sortal.report.layout import LONGEST_RECIPE, shown

    if vary and len(vary) > 1:
        raise sortal.SortalError(
            "--vary takes one setting at a time. To fix another, add it to the recipe, "
            "as in --recipe tfidf:svm,min_df=2."
        )
    outputs = checked_outputs("compare", data, output, options)
    with working("Reading"):
        found = sortal.compare(data, vary=vary[0] if vary else None, **options)
    print_result(found, as_json)  # first, so that a failure below does not lose the table
    with working("Writing the report" if outputs.report else ""):
        outputs.write(found)
    if output:
        with working("Fitting the best"):
            save_trained(found.refit(threads=options.get("threads")), output)
        line = (
            f"Fitted {shown(found.best.recipe, LONGEST_RECIPE)} on all rows. {saved_line(output)}"
        )
        if found.folds and beats_guessing(found):  # in shards there are no folds, and no blend
            blend = output.with_stem(f"{output.stem}-blend")
            train = shown(command_line("train:search", [*data, "-o", blend], options), 100_000)
            line += f"\nFor an ensemble, which often beats any one recipe, run: {train}"
        if as_json:
            complain(line)
        else:
            print_after_saving(f"\n{line}")
