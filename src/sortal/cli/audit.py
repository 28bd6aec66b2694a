from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import sortal
from sortal.cli.command import DATA, JSON, Flag, command, flags
from sortal.cli.console import print_result, working


@command(
    DATA,
    Flag("-o --output FILE", "Write the rows as a table to correct, worst first.", type=Path),
    *flags("audit"),
    JSON,
)
def audit(
    data: list[str],
    output: Path | None = None,
    report: str | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Find doubtful labels, duplicates, conflicts and shortcuts.

    DATA is as for train.
    """
    from sortal.api.outputs import Outputs, paths_in
    from sortal.tables.atomic import check_output
    from sortal.tables.output.writing import writer_for

    if "test" in options:  # or a name with a slip in it would be taken for a text
        options["test"] = list(map(Path, options["test"]))
    inputs = paths_in(data, options.get("test"), options.get("vectors"))
    if output:
        check_output(output, inputs)
        writer_for(output)
    outputs = Outputs(report=report).checked(inputs, None, output)
    with working("Reading"):
        found = outputs.write(sortal.audit(data, **options))
    print_result(found, as_json)  # first, so that a failure below does not lose the findings
    if output:
        with working("Writing the sheet"):
            found.save(output)
    if not as_json and (step := _next_step(found, output, options)):
        print_result(f"\n{step}", as_json)


def _next_step(found: sortal.Audit, output: Path | None, options: dict[str, Any]) -> str:
    from sortal.report.audit_text import sheet_suffix
    from sortal.report.commands import command_line
    from sortal.report.layout import shown

    if output is None:
        worth_it = found.disputed or found.conflicts
        step = f"Next: add -o SHEET{sheet_suffix(found)}, correct the labels there and train on it."
        return step if worth_it else ""
    schema, name = found.dataset.schema, shlex.quote(str(output))
    # The sheet has a format of its own, and an audit's test rows need no labels.
    own = {key: options[key] for key in options.keys() - {"sheet", "encoding", "header", "test"}}
    own |= {"text": schema.text, "label": schema.label}
    if not found.dataset.targets.task.exclusive and len(schema.label) == 1:
        own["label_separator"] = schema.label_separator or "|"
    line = command_line("train:search", [output], own)
    return shown(f"Wrote {name}, worst first. Correct its labels, then: {line}", 2000)
