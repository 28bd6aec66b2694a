"""Reads the labels in a file's cells, where a list of them may be saved as text or as an object."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from sortal.tables.cells import as_text, numbered_values, spelled
from sortal.tables.columns.nested import is_nested, items

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[0-9]+\b(?:\.0*)?"""
_LIST = rf"^\[\s*(({_ITEM})[,\s]*)*\]\s*$"  # NumPy leaves out the commas
_BARE_LIST = r"^\[[^\[\]{}]*\]\s*$"
_HASH = re.compile(r"(?<=.)#(?=[^#])")  # not the one that ends C#
_CHOICE_KEYS = ("choices", "taxonomy", "rating")  # Label Studio's ways to classify a whole text
# A choice, or a list of lists or objects, such as spans, which must not pass for one label.
_NESTED = re.compile(rf"""\{{\s*["']({"|".join(_CHOICE_KEYS)})["']|\[\s*[\[{{]""")


def labels_in_cells(column: pl.Series, separator: str | None) -> pl.Series | list[Any]:
    """Returns a column of text, or else each row's label, list of labels or None."""
    if column.dtype == pl.List(pl.String):
        return column.to_list()
    if is_nested(column):
        return list(map(_spelled_labels, column.to_list()))
    column = as_text(column).fill_null("")
    if not column.str.contains(r"^[\[{]|#|__label__").any():
        return column
    cells, codes = numbered_values(column)
    parsed = _written_nested(cells) or _written_lists(cells) or _written_for_fasttext(cells)
    if separator in (None, "|"):  # the latter is every multi-label model's
        parsed = parsed or _joined_by_hashes(cells)
    return [parsed[code] for code in codes.tolist()] if parsed else column


def one_or_several(labels: Sequence[Any]) -> Any:
    """Returns a lone label bare, so that data is multi-label only if some row has several."""
    if len(labels) == 1:
        return labels[0]
    distinct = [label for place, label in enumerate(labels) if label not in labels[:place]]
    return distinct if len(distinct) > 1 else next(iter(distinct), None)


def choices_in(value: Any) -> list[str]:
    """Returns the labels in one of Label Studio's values. A path's levels are joined by ` > `."""
    if not isinstance(value, dict) or value.get("start") is not None:  # that is about a span
        return []
    chosen = [choice for key in _CHOICE_KEYS if key in value for choice in items(value[key])]
    return [own if type(own) is str else " > ".join(map(str, items(own))) for own in chosen]


def is_choice(value: Any) -> bool:
    return isinstance(value, dict) and any(key in value for key in _CHOICE_KEYS)


def _spelled_labels(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if any(map(is_choice, items(value))):
        return one_or_several([label for item in items(value) for label in choices_in(item)])
    if isinstance(value, list):
        return [item if isinstance(item, dict | list) else spelled(item) for item in value]
    return value if isinstance(value, dict) else spelled(value)


def _written_nested(cells: list[str]) -> list[Any] | None:
    if not any(map(_NESTED.match, cells)):
        return None
    return [_spelled_labels(_literal(c)) if _NESTED.match(c) else c.strip() or None for c in cells]


def _written_lists(cells: list[str]) -> list[Any] | None:
    """Returns the parsed lists if most cells are like `['a', 'b']` or `[a, b]`."""
    column = pl.Series(cells)
    quoted, bare = column.str.contains(_LIST), column.str.contains(_BARE_LIST)
    # Without a comma in any of them, `[urgent]` is one label.
    are_lists = quoted | (bare & (bare & ~quoted & column.str.contains(",")).any())
    if 2 * are_lists.sum() <= sum(map(bool, cells)):
        return None

    def parsed(cell: str, is_quoted: bool, is_list: bool) -> Any:
        if is_quoted:
            return list(map(_item, re.findall(_ITEM, cell)))
        return list(map(str.strip, cell.strip()[1:-1].split(","))) if is_list else cell.strip()

    return [parsed(*row) if row[0].strip() else None for row in zip(cells, quoted, are_lists)]  # noqa: B905


def _written_for_fasttext(cells: list[str]) -> list[Any] | None:
    split = [cell.strip().split("__label__") for cell in cells]
    if any(before for before, *_ in split):
        return None
    return [one_or_several([label.strip(" ,;|") for label in labels]) for _, *labels in split]


def _joined_by_hashes(cells: list[str]) -> list[Any] | None:
    """Splits doccano's `a#b`, if most such cells have a part that is a label by itself too."""
    split = [_HASH.split(cell.strip()) for cell in cells]
    alone = {parts[0] for parts in split if len(parts) == 1}
    joined = [parts for parts in split if len(parts) > 1]
    known = [parts for parts in joined if not alone.isdisjoint(parts)]
    # `bug#12` is one label, and so is `FOOD#PRICE` where first parts make groups of their own.
    firsts, lasts = {parts[0] for parts in joined}, {parts[-1] for parts in joined}
    is_grouped = lasts.isdisjoint(alone) and (not firsts <= alone or all(map(str.isdigit, lasts)))
    if 2 * len(known) <= len(joined) or is_grouped:
        return None
    return [one_or_several(parts) or None for parts in split]


def _item(written: str) -> str:
    if "\\" in written:
        return str(_literal(written, written[1:-1])).encode(errors="replace").decode()
    return written[1:-1] if written[0] in "'\"" else written.partition(".")[0]


def _literal(written: str, otherwise: str | None = None) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(written)
    return otherwise or written
