"""Converts between polars columns, Python values, text and what a spreadsheet expects."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from sortal.runtime.arrays import Ids
from sortal.runtime.threads import parallel_map
from sortal.tables.texts import Texts, is_missing

_LABEL_JOINT = "|"
# A cell that already starts with apostrophes gains one too, so that undoing is exact.
_FORMULA = r"'* *[-=+@\t\r]"
_SIGNED_NUMBER = r"^[-+][0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"
_ERRORS = r"^#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!)$"

DAYS_BEFORE_1970 = 25_569  # in a spreadsheet


def series_from(name: str, values: Sequence[Any], dtype: Any = None) -> pl.Series:
    if dtype is None and (dtype := _exact_dtype(values)) == pl.List(pl.String):
        # polars would make a series for each row.
        whole = pl.Series(name, [json.dumps(values, ensure_ascii=False)])
        return whole.str.json_decode(pl.List(pl.List(pl.String))).explode(empty_as_null=False)
    try:
        return pl.Series(name, values, dtype, strict=dtype != pl.Float64)
    except UnicodeEncodeError:  # a lone surrogate, such as half of a cut emoji
        return pl.Series(name, [v and v.encode(errors="replace").decode() for v in values], dtype)


def _exact_dtype(values: Sequence[Any]) -> Any:
    """`Object` keeps mixed and nested values as they are, where polars would coerce them."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({int}, {int, float}):
        dtype, bits = (pl.Float64, 53) if float in kinds else (pl.Int64, 63)
        return dtype if max(map(abs, filter(None, values)), default=0) < 2**bits else pl.Object
    if kinds == {list}:
        with suppress(TypeError, UnicodeEncodeError):
            "".join(chain.from_iterable(filter(None, values))).encode()
            return pl.List(pl.String)
    plain: dict[type, Any] = {str: pl.String, bool: pl.Boolean, float: pl.Float64}
    return plain.get(next(iter(kinds), str), pl.Object) if len(kinds) < 2 else pl.Object


def holds_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null)


def spelled(value: Any) -> str | None:
    """Returns one cell as a CSV would hold it."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return None
    if isinstance(value, list | tuple) and not any(isinstance(v, list | dict) for v in value):
        return _LABEL_JOINT.join(spelled(item) or "" for item in value)
    if isinstance(value, list | tuple | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def json_text(value: Any) -> str:
    dump = partial(json.dumps, ensure_ascii=False, separators=(",", ":"), default=str)
    try:
        return dump(value, allow_nan=False)
    except ValueError:  # JSON has no NaN; write null, as polars does
        return dump(json.loads(dump(value), parse_constant=lambda _: None))


def as_text(column: pl.Series) -> pl.Series:
    if holds_text(column) or column.dtype.is_integer() or column.dtype == pl.Boolean:
        return column.cast(pl.String)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.List(pl.String):
        return column.list.join(_LABEL_JOINT)
    return series_from(column.name, list(map(spelled, column.to_list())), pl.String)


def to_texts(column: pl.Series) -> Texts:
    """Returns the cells as `Texts`, without a Python object for each. A missing cell is empty."""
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
    """Returns the distinct values, and each row's index among them, which is -1 for a null."""
    if holds_text(column):
        column = column.cast(pl.String)
        names = column.drop_nulls().unique(maintain_order=True)
        codes = column.cast(pl.Enum(names)).to_physical()
    else:
        names = column.drop_nulls().unique().sort()
        codes = column.rank("dense") - 1
    return names.to_list(), codes.cast(pl.Int32).fill_null(-1).to_numpy()


def day_numbers(dates: Any) -> Any:
    """Returns a series or expression of dates or times as a spreadsheet's day numbers."""
    return dates.dt.epoch("us") / 86_400e6 + DAYS_BEFORE_1970


def without_errors(frame: pl.DataFrame) -> pl.DataFrame:
    """Empties the cells that hold a spreadsheet's error, such as #N/A: it is no text or label."""
    suspects = [c for c in frame if c.dtype == pl.String and c.str.starts_with("#").any()]
    emptied = [c.set(c.str.contains(_ERRORS), None) for c in suspects]
    for column in frame.select(pl.col(pl.Object)):
        if str in set(map(type, cells := column.to_list())):
            cells = [None if isinstance(c, str) and re.match(_ERRORS, c) else c for c in cells]
            emptied.append(series_from(column.name, cells, pl.Object))
    return frame.with_columns(emptied)


def escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Keeps a spreadsheet from running the cells of a CSV file."""
    cell = pl.col(pl.String)
    active = cell.str.contains(f"^{_FORMULA}") & ~cell.str.contains(_SIGNED_NUMBER)
    return frame.with_columns(pl.when(active).then("'" + cell).otherwise(cell).name.keep())


def unescape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.replace(f"^'({_FORMULA})", "${1}"))
