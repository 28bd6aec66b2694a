"""Builds the phrases that messages share, and makes users' text safe to show."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `sortal --help` imports this file, and must not wait for numpy
    from sortal.runtime.arrays import Array
    from sortal.tables.dataset import Origins

# Control codes, line separators, direction overrides and, since they cannot be encoded, surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PATH = re.compile(r"^[\w.~:-]*[/\\]|\S > \S")  # of a file or a label: its end tells it from others


def printable(text: str, keep: str = "", as_json: bool = False) -> str:
    r"""Spells out control codes and direction overrides (`\x1b`, `\n`), except those in `keep`."""
    spell = json.dumps if as_json else ascii
    return _ACTIVE.sub(lambda code: code[0] if code[0] in keep else spell(code[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(value: object) -> str:
    """Returns a value as a message shows it: short, and with control codes spelled out."""
    if not isinstance(value, str) or len(value) <= 60:
        return repr(value)
    return repr("..." + value[-57:] if _PATH.search(value[:200]) else value[:57] + "...")


def listed(items: Sequence[object], most: int = 12) -> str:
    return ", ".join(map(str, items[:most])) + (", ..." if len(items) > most else "")


def some_of(items: Sequence[object], most: int = 12, width: int = 240) -> str:
    """Lists those of the first `most` that fit the width, and counts the rest."""
    names = list(map(str, items[:most]))
    while len(names) > 1 and len(", ".join(names)) > width:
        names.pop()
    rest = len(items) - len(names)
    return ", ".join(names) + f" and {rest:,} more" * bool(rest)


def flags(flag: str, columns: Iterable[str], joint: str = " ") -> str:
    return joint.join(f"{flag} {shlex.quote(column)}" for column in columns)


def numbered(noun: str, numbers: Sequence[int]) -> str:
    return f"{noun}{'' if len(numbers) == 1 else 's'} {listed(numbers, 5)}"


def places(origins: Origins, rows: Array | Sequence[int]) -> str:
    """Returns where to find the first few of `rows`, such as "lines 14, 90"."""
    shown = list(rows[:6])
    if origins.file_of_row is not None and len(origins.files) > 1:
        names = [origins.files[file] for file in origins.file_of_row[shown]]
        lines = [0] * len(shown) if origins.lines is None else origins.lines[shown].tolist()
        return listed([f"{n} line {i}" if i else n for n, i in zip(names, lines, strict=True)], 5)
    if origins.lines is not None:
        return numbered("line", origins.lines[shown].tolist())
    return numbered("row", origins.rows[shown].tolist()) + ", counting from 0"


def spelled_out(label: object) -> str:
    """Returns the words of a name such as card_arrival, Sci/Tech or LostCard."""
    return re.sub(r"[_./]+|(?<=[a-z])(?=[A-Z][a-z])", " ", str(label))
