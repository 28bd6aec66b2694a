from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import sortal
from sortal.cli.command import DATA, JSON, MODEL, Flag, command, flags
from sortal.cli.console import complain, print_result, working


@command(
    *(MODEL, DATA),
    Flag("-o --output FILE", "Write the texts of the new topics as a sheet to label.", type=Path),
    Flag("--fail-on-drift", "Exit with status 1 if the traffic has changed."),
    *(*flags("drift"), JSON),
)
def drift(
    model: Path,
    data: list[str],
    output: Path | None = None,
    report: str | None = None,
    fail_on_drift: bool = False,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Say whether the traffic has changed, and name new topics.

    DATA holds recent texts, as for predict. They need no labels.
    """
    from sortal.api.outputs import Outputs
    from sortal.report.drift_text import headline, next_step
    from sortal.tables.atomic import check_output
    from sortal.tables.output.writing import check_sheet

    if output:
        check_output(output, [model, *data])
        check_sheet(output)
    outputs = Outputs(report=report).checked(data, None, model, output)
    with working("Reading"):
        found = outputs.write(sortal.load(model).drift(list(map(Path, data)), **options))
    print_result(found, as_json)  # first, so that a failure below does not lose the findings
    if output:
        with working("Writing the sheet"):
            found.save(output)
    if not as_json and (step := next_step(found, model, output)):
        print_result(f"\n{step}", as_json)
    if fail_on_drift and found.drifted is None:
        raise sortal.SortalError("--fail-on-drift cannot pass traffic that was not compared.")
    if fail_on_drift and found.drifted:
        complain(f"{headline(found)}.")
        sys.exit(1)
