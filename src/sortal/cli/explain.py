from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Argument

import sortal
from sortal.cli.command import JSON, MODEL, Flag, command, flags
from sortal.cli.console import print_result, working

if TYPE_CHECKING:
    from sortal.tables.dataset import Schema


@command(
    MODEL,
    Argument(["text"], required=False),
    Flag("--extra COLUMN=VALUE", "A column that goes with TEXT. Repeatable.", multiple=True),
    *flags("explain"),
    *flags("predict", "threads"),
    JSON,
)
def explain(
    model: Path,
    text: str | None = None,
    extra: list[str] | None = None,
    threads: int | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Show the words behind one prediction, or behind each label.

    With TEXT, it explains the prediction for that text. - reads the text from standard input.
    """
    from sortal.report.explanation_text import describe_reasons
    from sortal.runtime.threads import limit_threads

    classifier = sortal.load(model)
    if text is None and extra:
        raise sortal.SortalError("--extra goes with a TEXT to explain. Give one, or leave it out.")
    if text == "-":
        text = _standard_input()
    elif text and "." in text and os.path.isfile(text):  # noqa: PTH113 (a Path raises on a long text)
        raise sortal.SortalError(
            f"TEXT names a file. To explain what it holds, put this in its place: - < {text}"
        )
    with working("Explaining"), limit_threads(threads):
        if text is None:
            found: Any = classifier.explain(**options)
        else:
            found = classifier.explain(_row(text, extra, classifier.fitted.schema))
    in_colour = text is not None and not as_json and _shows_colour()
    print_result(describe_reasons(found, colour=True) if in_colour else found, as_json)


def _standard_input() -> str:
    from sortal.tables.formats.source import Source
    from sortal.tables.reading import Reading

    text = Source("standard input", Reading()).decoded(sys.stdin.buffer.read(), 1)
    return text.removeprefix("\ufeff").rstrip("\r\n")


def _row(text: str, extra: list[str] | None, schema: Schema) -> str | dict[str, Any]:
    from sortal.tables.names import folded
    from sortal.tables.wording import listed, quoted

    if not extra:
        return text
    columns = schema.categories + schema.numbers
    row = dict.fromkeys((*schema.text, *columns), "") | dict.fromkeys(schema.text[:1], text)
    for setting in extra:
        name, equals, value = setting.partition("=")
        name = {folded(column): column for column in columns}.get(folded(name), "")
        if not equals or not name:
            known = f"are {listed(columns)}" if columns else "are none"
            raise sortal.SortalError(
                f"--extra takes COLUMN=VALUE, not {quoted(setting)}. "
                f"This model's extra columns {known}."
            )
        row[name] = value
    return row


def _shows_colour() -> bool:
    wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return wanted and sys.stdout.isatty()
