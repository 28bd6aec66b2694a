from __future__ import annotations

from pathlib import Path
from typing import Any

from click import IntRange

from sortal.cli.command import DATA, JSON, Flag, command, flags
from sortal.cli.console import print_result, working
from sortal.cli.serve import require_serve_extra
from sortal.cli.train import shell_name
from sortal.errors import SortalError


@command(
    DATA,
    Flag("-o --output OUT", "The table of answers, such as labels.csv.", type=Path, required=True),
    Flag("count --next N", "Add N rows to OUT to fill in, and open no page.", type=IntRange(0)),
    Flag("--port N", "For the page. Default: 8765, or any free one.", type=IntRange(0, 65535)),
    *flags("label"),
    JSON,
)
def label(
    data: list[str],
    output: Path,
    count: int | None = None,
    port: int | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Label the texts that teach most, on a page or in a sheet.

    DATA is a table of texts, few or none of which have a label. Every answer is saved to OUT, and
    the same command goes on from there.
    """
    if count is None and as_json:
        raise SortalError("The page prints no JSON. To read how far it has come, add --next 0.")
    if count is not None and port is not None:
        raise SortalError("--next writes a sheet and opens no page, so it takes no --port.")
    # As strings, names with a slip in them could be taken for texts.
    paths, then = list(map(Path, data)), _training_command(data, output, options)
    if count is None:
        _open_page(paths, output, port, options, then)
        return
    from sortal.api.labelling.asking import next_sheet
    from sortal.tables.wording import counted

    with working("Choosing texts"):
        labelled, added = next_sheet(paths, output, count, options)
        result = labelled.to_dict() | {"added": added} if as_json else repr(labelled)
    print_result(result, as_json)
    if as_json:
        return
    name, steps = shell_name(output), []
    if count:
        rest = "" if added == count else " No other text is left to ask about."
        steps.append(f"Added {counted(added, 'row')} to {name}.{rest}")
    if labelled.counts.waiting:
        steps.append("Fill in its label column, save it, and run this command again.")
    if len(labelled):
        steps.append(f"To train: {then}")
    print_result("\n".join(steps), as_json)


def _open_page(
    data: list[Path], output: Path, port: int | None, options: dict[str, Any], then: str
) -> None:
    require_serve_extra()
    from sortal.api.labelling.labeller import Labeller
    from sortal.report.labelling_text import counts_line
    from sortal.runtime.threads import limit_threads
    from sortal.server.labelling import run

    def announce(url: str) -> None:
        saved = f"Every answer is saved to {shell_name(output)}. Ctrl-C stops."
        print_result(f"Open {url}\n{saved} To train: {then}", as_json=False)

    with limit_threads(options.get("threads")), Labeller.open(data, output, options) as labeller:
        if any((counts := labeller.counts())._replace(pool=0)):
            print_result(counts_line(counts), as_json=False)
        with working("Reading the texts"):
            labeller.coach()  # here, so that a wrong --encoder ends the command
        run(labeller, port, announce)


def _training_command(data: list[str], output: Path, options: dict[str, Any]) -> str:
    from sortal.report.commands import command_line
    from sortal.report.layout import shown

    # The answers have a format of their own, and say which columns are the text and the label.
    kept = {name: options[name] for name in ("names", "extra", "encoder") if name in options}
    return shown(command_line("train:search", [output], kept | {"unlabelled": data}), 2000)
