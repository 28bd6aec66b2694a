"""Cells that hold more than one value: objects with fields, and lists written out as text."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from sortal.errors import SortalError
from sortal.tables.cells import numbered_values, series_from
from sortal.tables.dataset import Schema
from sortal.tables.names import folded
from sortal.tables.reading import Reading
from sortal.tables.table import Table
from sortal.tables.wording import flags, quoted

_OBJECTS = (pl.Object, pl.Struct)
_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[0-9]+\b"""
_LIST = rf"^\[\s*(({_ITEM})[,\s]*)*\]\s*$"  # NumPy leaves out the commas


def with_fields(table: Table, reading: Reading, model: Schema | None) -> Table:
    """`table` with a column for each name such as `meta.queue` that is asked for."""
    model = model or Schema()
    names = [*reading.text, *reading.label, *reading.extra, *model.text, *model.label]
    names += [*model.categories, *model.numbers]
    names += filter(None, (reading.weight, reading.group, reading.date))
    for name in names:
        outer, *keys = name.split(".")
        if keys and not table.find(name) and (column := table.find(outer)):
            if table.frame[column].dtype not in _OBJECTS:
                continue
            values = table.frame[column].to_list()
            for key in keys:
                values = [_field(value, key) for value in values]
            # A batch in which no row has the field must not stop a model that was trained on it.
            if model.text or any(value is not None for value in values):
                table = replace(table, frame=table.frame.with_columns(series_from(name, values)))
    return table


def refuse_objects(table: Table, columns: Mapping[str, Sequence[str]]) -> None:
    """`columns` are keyed by the flag that names them."""
    for flag, names in columns.items():
        for name in names:
            if table.frame[name].dtype not in _OBJECTS:
                continue
            first = next(filter(None, table.frame[name]), None)
            if isinstance(first, dict):
                fields = [f"{name}.{key}" for key in first][:6]
                raise SortalError(
                    f"The column {quoted(name)} of {table.name} holds objects. "
                    f"Name a field, as in {flags(flag, fields, ' or ')}"
                )


def written_lists(column: pl.Series) -> list[Any] | None:
    """The lists, if most cells are like `['a', 'b']`, which is how pandas saves them."""
    if not column.str.starts_with("[").any():
        return None
    cells, codes = numbered_values(column)
    are_lists = pl.Series(cells).str.contains(_LIST).to_list()
    if 2 * sum(are_lists) <= sum(map(bool, cells)):
        return None
    lists = [
        list(map(_item, re.findall(_ITEM, cell))) if is_list else cell.strip() or None
        for cell, is_list in zip(cells, are_lists, strict=True)
    ]
    return [lists[code] for code in codes.tolist()]


def _field(value: Any, key: str) -> Any:
    if not isinstance(value, dict):
        return None
    if key in value:
        return value[key]
    return next((item for name, item in value.items() if folded(name) == folded(key)), None)


def _item(written: str) -> str:
    if "\\" in written:
        for parse in (json.loads, ast.literal_eval):
            try:
                return str(parse(written)).encode(errors="replace").decode()
            except (ValueError, SyntaxError):
                pass
    return written[1:-1] if written[0] in "'\"" else written
