from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sortal
from sortal.cli.command import DATA, JSON, MODEL, Flag, command, flags
from sortal.cli.console import complain, print_result, working

_GATES = "Exit with status 1 if a score is lower"


@command(
    *(MODEL, DATA, *flags("evaluate"), JSON),
    Flag("--min-accuracy P", "Such as 0.9.", _GATES, type=float),
    Flag("--min-macro-f1 P", "The mean of the labels' F1 scores.", _GATES, type=float),
    Flag("--min-micro-f1 P", "For texts with several labels.", _GATES, type=float),
    Flag("--min-accept-precision P", "The precision of accepted answers.", _GATES, type=float),
    Flag("--min-recall LABEL=R", "The recall of one label. Repeatable.", _GATES, multiple=True),
    Flag(
        "--max-drop D",
        "With --against, a significant drop fails. So does any over D, such as 0.01.",
        _GATES,
        type=float,
    ),
)
def evaluate(
    model: Path,
    data: list[str],
    errors: str | None = None,
    report: str | None = None,
    as_json: bool = False,
    min_recall: Sequence[str] = (),
    max_drop: float | None = None,
    **options: Any,
) -> None:
    """Score a model on labelled rows.

    DATA is as for train, and should hold rows that the model has not learned from.
    """
    from sortal.api.gates import NEEDS_AGAINST
    from sortal.api.outputs import Outputs

    gates = {name: options.pop(name) for name in list(options) if name.startswith("min_")}
    gates |= {"min_recall": _by_label(min_recall), "max_drop": max_drop}
    if max_drop is not None and "against" not in options:
        raise sortal.SortalError(NEEDS_AGAINST)
    outputs = Outputs(errors, report).checked(data, None, model, options.get("against"))
    with working("Scoring"):
        evaluation = outputs.write(sortal.load(model).evaluate(data, **options))
        _ = evaluation.patterns  # found while progress shows
    failures = evaluation.failed_gates(**gates)
    print_result(evaluation, as_json)
    if failures:
        complain("\n".join(failures))
        sys.exit(1)


def _by_label(minimums: Sequence[str]) -> dict[str, float]:
    from sortal.tables.label_values import label_and_number

    found: dict[str, float] = {}
    for minimum in minimums:
        label, share = label_and_number(minimum, "--min-recall as LABEL=R, such as fraud=0.9")
        found[label] = max(share, found.get(label, share))
    return found
