from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sortal
from sortal.cli.command import DATA, JSON, Flag, command, flags
from sortal.cli.console import complain, print_after_saving, print_result, working

if TYPE_CHECKING:
    from sortal.api.outputs import Outputs


@command(
    DATA,
    Flag("-o --output MODEL", "Where to save. Default: DATA's name, ending .sortal.", type=Path),
    *flags("train"),
    JSON,
)
def train(
    data: list[str], output: Path | None = None, as_json: bool = False, **options: Any
) -> None:
    """Choose, fit, measure and save a classifier.

    DATA is a table of texts and labels (CSV, Excel, JSON Lines, Parquet and others), or a folder
    with a subfolder for each label. - reads standard input. The exit status is 1 if no threshold
    can be shown to keep --accept-precision.
    """
    from sortal.api.saving import has_empty_promise, refuse_to_lose_model, save_trained
    from sortal.api.serving.journal import FEEDBACK_ENDING

    named, output = output is not None, output or _default_output(data[0])
    if not named:
        refuse_to_lose_model(output)
    outputs = checked_outputs("train", data, output, options)
    with working("Reading"):
        if "unlabelled" in options:  # or a mistyped name could be taken for a text
            options["unlabelled"] = list(map(Path, options["unlabelled"]))
        pooled = options.keys() & {"names", "unlabelled"}
        model = sortal.train(list(map(Path, data)) if pooled else data, **options)
        if not named:
            refuse_to_lose_model(output, model)
        outputs.write(model)
    print_result(model if as_json else model.summary(), as_json)
    with working("Saving"):  # last, so that a run which fails has replaced no model
        saved = save_trained(model, output, named=named)
    if saved and (journal := output.with_name(output.stem + FEEDBACK_ENDING)).is_file():
        complain(
            f"  A server will not teach this model the earlier corrections in {journal}. If the "
            f"training data lacks them, run: sortal update {shell_name(output)} "
            f"{shell_name(journal)} --corrections"
        )
    if saved and not as_json:
        print_after_saving(saved_line(output))
    if has_empty_promise(model):
        promise = model.fitted.promise
        nothing = "nothing" + " under it" * bool(promise and promise.precision is None)
        complain(
            f"The promised precision cannot be shown, so the saved model accepts {nothing}."
            if saved
            else f"Not saved: this model would accept {nothing}, and {shell_name(output)} has a "
            "promise that works. To keep the new model anyway, name another file with -o."
        )
        sys.exit(1)


def _default_output(source: str) -> Path:
    from sortal.tables.names import uncompressed_name

    name = "model" if source == "-" else uncompressed_name(Path(source).resolve().name)
    is_model = name.endswith(".sortal")  # by a slip, which reading it will name
    return Path(f"{name if is_model else Path(name).stem}.sortal")


def checked_outputs(
    function: str, data: list[str], model: Path | None, options: dict[str, Any]
) -> Outputs:
    """Takes the files to write out of `options`, and refuses any that could not be written."""
    from sortal.api.outputs import Outputs, paths_in
    from sortal.api.paths import choose_path
    from sortal.model.file import check_destination

    inputs = (
        data,
        *map(options.get, ("test", "recipe", "vectors", "encoder", "names", "unlabelled")),
    )
    if model is not None:
        check_destination(model, paths_in(*inputs))
    choose_path(function, data, None, options)
    outputs = Outputs(options.pop("errors", None), options.pop("report", None))
    return outputs.checked(paths_in(*inputs, model))


def shell_name(path: Path) -> str:
    """Returns the whole path, since one that is cut short names no file."""
    from sortal.tables.wording import printable

    return printable(shlex.quote(str(path)))


def saved_line(output: Path) -> str:
    from sortal.report.layout import file_size

    size, name = file_size(output.stat().st_size), shell_name(output)
    return f"Saved {name} ({size}). Next: sortal predict {name} NEW.csv"
