"""Arguments and flags that several commands share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Data = Annotated[
    list[str],
    Argument(metavar="DATA...", help="Files or folders of labelled text; - is standard input."),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that train saved.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Balance = Annotated[bool, Option("--balance", help="Weigh rare labels up.")]
Seed = Annotated[int, Option(metavar="N", help="Seed for shuffling.")]
Threads = Annotated[int | None, Option(metavar="N", help="Threads to use.  [default: all cores]")]
Errors = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write the mistakes, surest first, with the words that misled."),
]
Report = Annotated[
    Path | None,
    Option(
        metavar="FILE.html", help="Write a page to read or send. It holds samples of the texts."
    ),
]
Vectors = Annotated[
    str | None,
    Option(metavar="FILE", help="Word vectors to try: GloVe, word2vec, fastText or Model2Vec."),
]
Encoder = Annotated[
    str | None,
    Option(metavar="NAME|FOLDER", help="A sentence encoder to try. A hub name is downloaded."),
]
Bundle = Annotated[bool, Option("--bundle", help="Put the encoder inside the model file.")]
Memory = Annotated[
    str | None,
    Option(
        metavar="SIZE", help="Read in shards and stay under this, such as 2GB; all reads whole."
    ),
]
Cluster = Annotated[
    str | None, Option(metavar="local|ADDRESS", help="Share the work among Dask's workers.")
]
RECIPE = "A name, a TOML file, or features:learner such as ngrams:svm. See: sortal recipes"


def _columns(purpose: str) -> Any:
    return Annotated[list[str] | None, Option(metavar="COLUMN", help=purpose)]


def _column(purpose: str) -> Any:
    return Annotated[str | None, Option(metavar="COLUMN", help=purpose)]


def _switch(names: str, purpose: str) -> Any:
    return Annotated[bool | None, Option(names, help=purpose, show_default=False)]


TEXT = {"text": _columns("The text column. Repeat it for several.")}
LABELS = {
    "label": _columns("The label column. Repeat it for several 0/1 columns."),
    "label_separator": Annotated[
        str | None, Option(metavar="MARK", help="What separates several labels in one cell.")
    ],
}
TRAINING_COLUMNS = {
    "extra": _columns("A category or number to learn from too. Repeatable."),
    "weight": _column("How much each row counts."),
    "group": _column("Keep rows of one customer or thread together when validating."),
    "date": _column("Validate on the newest rows."),
}
FILE_FORM = {
    "sheet": Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")],
    "encoding": Annotated[str | None, Option(metavar="NAME", help="If it is misjudged.")],
    "header": _switch("--header/--no-header", "Whether the first row names the columns."),
    "day_first": _switch("--day-first/--month-first", "How to read 01/02/2024."),
    "decimal_comma": _switch("--decimal-comma/--decimal-point", "How to read 1,234."),
}


def with_flags(*groups: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these flags, which reach it as its `**options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command, eval_str=True).parameters.values()
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for group in groups
            for name, hint in group.items()
        ]
        parameters = [*(p for p in own if p.kind is not p.VAR_KEYWORD), *shared]

        @functools.wraps(command)
        def wrapper(**given: Any) -> None:
            command(**given)

        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate
