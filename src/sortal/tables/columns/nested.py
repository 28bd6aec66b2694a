"""Reaches into nested data by dotted names, such as `meta.queue` or `labels.name`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import polars as pl

from sortal.tables.cells import series_from
from sortal.tables.names import folded
from sortal.tables.table import Table


def reach(value: Any, path: str) -> Any:
    """Returns the field at a dotted path, or None.

    In a list, a number picks one item, and a name gives that field of every item that has it.
    """
    key, _, rest = path.partition(".")
    if isinstance(value, dict):
        if key not in value:
            key = _spelling_among(tuple(value), key)
        found = value.get(key)
    elif not isinstance(value, list):
        return None
    elif key.isdecimal():
        found = value[int(key)] if int(key) < len(value) else None
    else:
        return [field for item in value for field in items(reach(item, path))]
    return reach(found, rest) if rest else found


@lru_cache(256)  # most rows have the same keys
def _spelling_among(keys: tuple[Any, ...], key: str) -> Any:
    return next((name for name in keys if folded(name) == folded(key)), key)


def items(value: Any) -> list[Any]:
    """Returns a list as it is, a lone value in a list, and None as an empty list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def is_nested(column: pl.Series) -> bool:
    return column.dtype.is_nested() or column.dtype.is_object()


def first_object(column: pl.Series) -> dict[str, Any]:
    """Returns the first object in a column of objects or of lists of them, or else an empty one."""
    if not is_nested(column) or column.dtype == pl.List(pl.String):
        return {}
    cells = (cell for piece in column.to_frame().iter_slices(1_000) for (cell,) in piece.rows())
    first = next((item for cell in cells for item in items(cell) if item), None)
    return first if isinstance(first, dict) else {}


def with_fields(table: Table, names: Iterable[str], even_empty: bool = False) -> Table:
    """Returns `table` with a column for each dotted name that some row has."""
    for name in names:
        outer, _, path = name.partition(".")
        column = table.find(outer) if path and not table.find(name) else None
        if column and is_nested(table.frame[column]):
            values = [reach(value, path) for value in table.frame[column].to_list()]
            if even_empty or any(map(items, values)):
                table = replace(table, frame=table.frame.with_columns(series_from(name, values)))
    return table
