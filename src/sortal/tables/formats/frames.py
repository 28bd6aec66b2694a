"""Frames, dicts of columns and lists of records given in Python."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from sortal.errors import SortalError
from sortal.tables.cells import series_from
from sortal.tables.dataset import Origins
from sortal.tables.names import column_names
from sortal.tables.table import Table
from sortal.tables.texts import is_missing
from sortal.tables.values import as_column, check_polars_usable, library_of, unwrapped
from sortal.tables.wording import listed, quoted

_LISTS = (np.ndarray, tuple, set, frozenset)


def table_from(data: Any) -> Table:
    check_polars_usable()
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    frame = data if isinstance(data, pl.DataFrame) else frame_from(_columns(data))
    return Table(frame, Origins(np.arange(frame.height)))


def frame_from(columns: list[tuple[Any, Any]]) -> pl.DataFrame:
    names = column_names(name for name, _ in columns)
    series = [_series(name, values) for name, (_, values) in zip(names, columns, strict=True)]
    if len(set(map(len, series))) > 1:
        lengths = [f"{quoted(column.name)} has {len(column):,}" for column in series]
        raise SortalError(f"The columns differ in length: {listed(lengths)}.")
    return pl.DataFrame(series)


def _columns(data: Any) -> list[tuple[Any, Any]]:
    if isinstance(data, Mapping) or library_of(data) == "pandas":
        return list(data.items())
    if isinstance(data, np.ndarray):
        return [(name, data[name]) for name in data.dtype.names or ()]
    if isinstance(data, list | tuple):
        if not all(isinstance(record, Mapping) for record in data):
            raise SortalError("The list mixes dicts with other values. Give one dict for each row.")
        keys = dict.fromkeys(chain.from_iterable(data))
        return [(key, [record.get(key) for record in data]) for key in keys]
    return [(name, data[name]) for name in getattr(data, "column_names", None) or data.columns]


def _as_list(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else list(value)


def _series(name: str, values: Any) -> pl.Series:
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and values.ndim == 1:
        return pl.Series(name, np.asarray(values))
    if library_of(values := unwrapped(values)) == "pyarrow":
        return pl.Series(name, values)
    column = as_column(values, f"values for {quoted(name)}")
    if isinstance(column, pl.Series):
        return column.alias(name)
    kinds = set(map(type, column))
    if not kinds.isdisjoint(_LISTS):  # as pandas holds the lists of a Parquet file
        column = [_as_list(value) if isinstance(value, _LISTS) else value for value in column]
    if len(kinds) > 1:
        column = [None if is_missing(value) else value for value in column]
    return series_from(name, column)
