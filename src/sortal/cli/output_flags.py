"""Flags that name a file to write beside a command's result."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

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
