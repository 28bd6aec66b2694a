from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sortal
from sortal.cli import flags
from sortal.cli.console import print_result, working

_COLUMNS = {name: flags.TRAINING_COLUMNS[name] for name in ("extra", "group")}
_Test = Annotated[
    list[Path] | None, Option(metavar="DATA", help="Rows to check for repeats.", readable=False)
]
_Sheet = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Write the rows, worst first, to correct."),
]


@flags.with_flags(flags.TEXT, flags.LABELS, _COLUMNS, flags.FILE_FORM)
def audit(
    data: flags.Data,
    test: _Test = None,
    output: _Sheet = None,
    report: flags.Report = None,
    vectors: flags.Vectors = None,
    encoder: flags.Encoder = None,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Find doubtful labels, duplicates, conflicts and shortcuts."""
    from sortal.api.outputs import Outputs
    from sortal.tables.atomic import check_output
    from sortal.tables.output.writing import writer_for

    if output:
        check_output(output, [*data, *(test or [])])
        writer_for(output)
    outputs = Outputs(report=report).checked(data, None, test, output)
    with working("Reading"):
        options |= {"vectors": vectors, "encoder": encoder}
        found = sortal.audit(data, test=test or None, seed=seed, threads=threads, **options)
        if output:
            found.save(output)
        outputs.write(found)
    print_result(found if as_json else f"{found}\n\n{_next_step(found, output)}".strip(), as_json)


def _next_step(found: sortal.Audit, output: Path | None) -> str:
    from sortal.report.layout import shown
    from sortal.tables import wording

    if output is None:
        worth_it = found.flagged or found.conflicts
        return "Next: add -o SHEET.xlsx, correct the labels there and train on it." * bool(worth_it)
    schema, name = found.dataset.schema, shlex.quote(str(output))
    command = f"sortal train {name} {wording.flags('--text', schema.text)}"
    command += f" {wording.flags('--label', schema.label)}"
    if found.dataset.targets.multi_label and len(schema.label) == 1:
        command += f" {wording.flags('--label-separator', [schema.label_separator or '|'])}"
    return shown(f"Wrote {name}, worst first. Correct its labels, then: {command}", 2000)
