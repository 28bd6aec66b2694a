from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sortal
from sortal.cli import flags
from sortal.cli.command import Flag, command
from sortal.cli.console import complain, print_result, working

if TYPE_CHECKING:
    from sortal.api.outputs import Outputs


@command(
    flags.DATA,
    Flag("-o --output MODEL", "Where to save. Default: DATA's name, ending .sortal.", type=Path),
    Flag(
        "--effort quick|auto|best",
        "quick fits one model and does not measure it. auto, the default, tries several. "
        "best also downloads a sentence encoder and tries that.",
    ),
    Flag("--recipe RECIPE", f"Fit only this: {flags.RECIPE_FORMS}."),
    Flag("--test DATA", "Also score the finished model on these rows.", multiple=True),
    Flag(
        "--accept-precision P",
        "Mark as accepted only the answers that are right this often, such as 0.95.",
        type=float,
    ),
    Flag("--metric NAME", "The score to aim at, such as accuracy or macro_f1."),
    flags.BALANCE,
    Flag("--time-limit SECONDS", "Try fewer models, so as to end in about this time.", type=float),
    Flag("--max-size SIZE", "Shrink the model's file to this size, such as 1MB."),
    *(flags.ERRORS, flags.REPORT, flags.SEED, flags.THREADS, flags.JSON),
    *(*flags.TRAINING_COLUMNS, *flags.PRETRAINED, *flags.LARGE, *flags.FILE_FORM),
)
def train(
    data: list[str],
    output: Path | None = None,
    errors: str | None = None,
    report: str | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Choose, fit, measure and save a classifier.

    DATA is a table of texts and labels (CSV, Excel, JSON Lines, Parquet and others), or a folder
    with a subfolder for each label. - reads standard input.
    """
    from sortal.api.serving.journal import FEEDBACK_ENDING
    from sortal.api.updating import refuse_to_replace_updated, save_trained

    named, output = output is not None, output or _default_output(data[0])
    if not named:
        refuse_to_replace_updated(output)
    outputs = checked_outputs(data, output, errors, report, options)
    with working("Reading"):
        model = sortal.train(data, **options)
        save_trained(model, output, named=named)
        outputs.write(model)  # after saving, so that a failure here does not lose the model
    if (journal := output.with_name(output.stem + FEEDBACK_ENDING)).is_file():
        complain(
            f"  A server will teach this model the corrections in {journal}. "
            "Move that file away if the training data holds them, or they no longer apply."
        )
    print_result(model if as_json else f"{model.summary()}\n{saved_line(output)}", as_json)


def _default_output(source: str) -> Path:
    name = "model" if source == "-" else Path(source).resolve().name.removesuffix(".gz")
    return Path(f"{Path(name).stem}.sortal")


def checked_outputs(
    data: list[str],
    model: Path | None,
    errors: str | None,
    report: str | None,
    options: dict[str, Any],
) -> Outputs:
    """Refuses, before the work of `train` or `compare`, a file that it could not write."""
    from sortal.api.large import sharding
    from sortal.api.outputs import Outputs, paths_in
    from sortal.model.file import check_destination

    inputs = data, *map(options.get, ("test", "recipe", "vectors", "encoder"))
    if model is not None:
        check_destination(model, paths_in(*inputs))
    outputs = Outputs(errors, report).for_effort(options.get("effort"))
    outputs.checked(paths_in(*inputs, model))
    if plan := sharding(data, None, options.get("memory"), options.get("cluster")):
        plan.refuse(errors=errors, report=report)
    return outputs


def saved_line(output: Path) -> str:
    from sortal.report.layout import file_size, shown

    size, name = file_size(output.stat().st_size), shown(shlex.quote(str(output)), 400)
    return f"Saved {name} ({size}). Next: sortal predict {name} NEW.csv"
