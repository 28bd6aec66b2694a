"""Reads the names of the labels, with any descriptions, from a file or from Python."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sortal.errors import SortalError
from sortal.tables.dataset import Label
from sortal.tables.names import LABEL_NAMES, Spellings, folded
from sortal.tables.reading import Reading
from sortal.tables.texts import is_missing
from sortal.tables.values import as_column, is_path
from sortal.tables.wording import counted, quoted, some_of

Entry = tuple[Any, Any, str]  # a name, its description, and where it stands

# Without a space after it, a colon is part of the name, as in LOC:city.
_COLON = re.compile(r":(?:\s|$)|：|\t")
_HEADINGS = frozenset({"name", "names"}).union(*LABEL_NAMES)
_DESCRIPTIONS = ("description", "descriptions")
_TABLE_HEADER = re.compile(r'(?i)"?\w+"?\s*[,;]\s*"?descriptions?"?\s*$')
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".jsonl")


def read_names(names: Any) -> dict[Label, str]:
    """Returns each name's description, or "". `names` is a path, a list, a dict or None."""
    if names is None:
        return {}
    if is_path(names):
        return _checked(_entries_in(os.fspath(names)), os.fspath(names))
    is_dict = isinstance(names, Mapping)
    pairs = names.items() if is_dict else [(name, "") for name in as_column(names, "names")]
    return _checked([(n, d, f"item {at}") for at, (n, d) in enumerate(pairs)], "names=")


def label_number(name: Any, labels: tuple[Label, ...]) -> int:
    """Finds the label that an option names. A flag gives every label as a string."""
    if (found := name if name in labels else Spellings(labels).find(name)) is not None:
        return labels.index(found)
    spellings = list(map(str, labels))
    near = difflib.get_close_matches(str(name)[:200], spellings, 1)
    hint = f"Did you mean {quoted(near[0])}?" if near else f"They are {some_of(spellings)}."
    raise SortalError(f"{quoted(name)} is not among the labels. {hint}")


def _entries_in(path: str) -> list[Entry]:
    is_table = path.lower().endswith(_TABLE_SUFFIXES)
    rows = [] if is_table else [(at, [line]) for at, line in enumerate(_lines(path), 1)]
    if is_table or (rows and _TABLE_HEADER.match(rows[0][1][0])):
        is_table, rows = True, _below_header(_rows(path))
    entries = []
    for line, cells in rows:
        name, *rest = _COLON.split(cells[0].strip(), 1) if len(cells) == 1 else cells
        if any(map(str.strip, cells)) and not name.startswith("```"):  # a Markdown fence
            entries.append((name, "".join(rest[:1]), f"line {line}"))
    if entries:
        name, description = map(folded, entries[0][:2])
        # Outside a table, a first line such as "topic" may well be a label.
        is_heading = name in _HEADINGS if is_table else name in ("names", *LABEL_NAMES[0])
        if is_heading or description in _DESCRIPTIONS:
            del entries[0]
    return entries


def _lines(path: str) -> list[str]:
    from sortal.tables.formats.source import encoding_of

    try:
        data = Path(path).expanduser().read_bytes()
        if encoding := encoding_of(data) if data else "utf-8":
            return data.decode(encoding).removeprefix("\ufeff").splitlines()
    except OSError as error:
        raise SortalError(
            f"Cannot read the names in {quoted(path)}: {error.strerror}. Give a file with one "
            "name on each line or, in Python, a list."
        ) from None
    except UnicodeError:
        pass
    raise SortalError(f"{path} is not text. Save the names as UTF-8, one on each line.")


def _rows(path: str) -> list[tuple[int, list[str]]]:
    """Returns a table's rows with their lines, without the columns that are empty."""
    from sortal.tables.cells import as_text
    from sortal.tables.formats.files import read_files

    table = read_files([path], Reading(header=False))
    columns = [as_text(column).fill_null("").to_list() for column in table.frame]
    lines = table.origins.rows + 1 if table.origins.lines is None else table.origins.lines
    rows = map(list, zip(*filter(any, columns), strict=True))
    return list(zip(lines.tolist(), rows, strict=False))


def _below_header(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """If a row heads both columns, returns them from that row on, wherever they stand."""
    for start, (_, cells) in enumerate(rows):
        places = [
            next((at for at, cell in enumerate(cells) if folded(cell) in headings), -1)
            for headings in (_HEADINGS, _DESCRIPTIONS)
        ]
        if min(places) >= 0:
            return [(line, [own[at] for at in places]) for line, own in rows[start:]]
    return rows


def _checked(entries: list[Entry], source: str) -> dict[Label, str]:
    names: dict[Label, str] = {}
    seen: dict[str, str] = {}
    for name, description, place in entries:
        name = name.strip() if isinstance(name, str) else name
        if is_missing(name) or name == "":
            raise SortalError(f"{source}, {place}: the name is blank.")
        if not isinstance(name, str | int) or not isinstance(description, str | None):
            raise SortalError(
                f"{source}, {place}: expected a name and perhaps a description, both strings, but "
                f"got {quoted(name)}. Pass a list of names, or a dict from name to description."
            )
        if (first := seen.setdefault(folded(name), place)) != place:
            advice = " If the colon is part of the name, delete the space after it."
            raise SortalError(
                f"{source}, {place}: the name {quoted(name)} is already at {first}. Give each "
                f"name once.{advice * bool(description)}"
            )
        names[name] = (description or "").strip()
    if len(names) < 2:
        only = "".join(f" ({quoted(name)})" for name in names)
        raise SortalError(
            f"{source} has {counted(len(names), 'name')}{only}, and a classifier needs at least "
            "two. In a file, put each on a line of its own."
        )
    return names
