"""Conversions between polars columns, Python values and text."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from sortal.runtime.arrays import Ids
from sortal.runtime.threads import parallel_map
from sortal.tables.texts import Texts
from sortal.tables.values import is_missing

PolarsDataType = pl.DataType | type[pl.DataType]

LABEL_JOINT = "|"

_DTYPES: dict[frozenset[type], pl.DataType] = {
    frozenset(): pl.String(),
    frozenset({str}): pl.String(),
    frozenset({bool}): pl.Boolean(),
    frozenset({int}): pl.Int64(),
    frozenset({float}): pl.Float64(),
    frozenset({int, float}): pl.Float64(),
    frozenset({list}): pl.List(pl.String),
}


def kinds_in(values: Sequence[Any]) -> set[type]:
    """The values' types, with `object` among them if no polars type would hold them exactly."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({int}, {int, float}):
        largest = max(map(abs, filter(None, values)), default=0)
        return kinds if largest < 2 ** (53 if float in kinds else 63) else {*kinds, object}
    if kinds == {list}:
        try:
            "".join(chain.from_iterable(filter(None, values))).encode()
        except (TypeError, UnicodeEncodeError):
            return {list, object}
    return kinds


def dtype_for(kinds: set[type]) -> pl.DataType:
    """`Object` keeps mixed and nested values as they are, where polars would coerce them."""
    return _DTYPES.get(frozenset(kinds), pl.Object())


def series_from(name: str, values: Sequence[Any], dtype: PolarsDataType | None = None) -> pl.Series:
    dtype = dtype_for(kinds_in(values)) if dtype is None else dtype
    try:
        return pl.Series(name, values, dtype, strict=dtype != pl.Float64)
    except UnicodeEncodeError:  # a lone surrogate, such as half of a cut emoji
        return pl.Series(name, [v and v.encode(errors="replace").decode() for v in values], dtype)


def holds_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null)


def spelled(value: Any) -> str | None:
    """One cell as a CSV would hold it."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return None
    if isinstance(value, list | tuple) and not any(isinstance(v, list | dict) for v in value):
        return LABEL_JOINT.join(spelled(item) or "" for item in value)
    if isinstance(value, list | tuple | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_text(column: pl.Series) -> pl.Series:
    if holds_text(column) or column.dtype.is_integer() or column.dtype == pl.Boolean:
        return column.cast(pl.String)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.List(pl.String):
        return column.list.join(LABEL_JOINT)
    return series_from(column.name, list(map(spelled, column.to_list())), pl.String)


def to_texts(column: pl.Series) -> Texts:
    """Without a Python object for each row. A missing cell is an empty text."""
    column = as_text(column).fill_null("")
    offsets = np.zeros(len(column) + 1, np.int64)
    np.cumsum(column.str.len_bytes().to_numpy(), dtype=np.int64, out=offsets[1:])
    data = np.empty(offsets[-1], np.uint8)

    def copy(rows: tuple[int, int]) -> None:
        start, stop = rows
        lists = column[start:stop].cast(pl.Binary).cast(pl.List(pl.UInt8))
        piece = lists.explode(empty_as_null=False, keep_nulls=False)
        data[offsets[start] : offsets[stop]] = piece.to_numpy()

    # Piece by piece, the copy that polars makes stays small enough to be reused.
    cuts = np.unique(np.searchsorted(offsets, [*range(0, len(data), 1 << 21), len(data)])).tolist()
    parallel_map(copy, list(pairwise(cuts)))
    data.flags.writeable = False
    return Texts(data, offsets)


def numbered_values(column: pl.Series) -> tuple[list[Any], Ids]:
    """The distinct values, and each row's index there; -1 for a null."""
    if holds_text(column):
        column = column.cast(pl.String)
        names = column.drop_nulls().unique(maintain_order=True)
        codes = column.cast(pl.Enum(names)).to_physical()
    else:
        names = column.drop_nulls().unique().sort()
        codes = column.rank("dense") - 1
    return names.to_list(), codes.cast(pl.Int32).fill_null(-1).to_numpy()
