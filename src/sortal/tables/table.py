"""A `Table` holds rows and columns from a file or from Python, before any has a role."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from sortal.cautions import Caution
from sortal.errors import NoColumnError, SortalError
from sortal.runtime.arrays import Bools
from sortal.runtime.forks import check_polars_usable
from sortal.tables.cells import as_text, series_from
from sortal.tables.dataset import Origins
from sortal.tables.names import column_names, folded
from sortal.tables.texts import is_missing
from sortal.tables.values import as_column, library_of, unwrapped
from sortal.tables.wording import listed, places, quoted


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    origins: Origins
    name: str = "the data"
    details: tuple[str, ...] = ()  # such as the encoding and the separator
    cautions: tuple[Caution, ...] = ()
    text: tuple[str, ...] = ()  # where the format itself says which columns are the text
    absent: Mapping[str, str] = field(default_factory=dict)  # a column, and a file that lacks it
    repeated: frozenset[str] = frozenset()  # the headings that stand over several columns
    verbatim: Sequence[bytes] | None = None  # each row as a JSON object, where that was asked for
    # What the rule for a labelling tool has found.
    label: tuple[str, ...] = ()  # the columns that could be the label
    bookkeeping: frozenset[str] = frozenset()  # columns that are neither text nor label
    unusable: Mapping[str, Bools] = field(default_factory=dict)  # rows, by reason
    denial: str | None = None  # the label that was made for "no", such as "not SPAM"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles columns of Python objects as lists, since polars cannot pickle them."""
        columns = {c.name: c.to_list() if c.dtype == pl.Object else c for c in self.frame}
        return _unpickled, (columns, {**vars(self), "frame": None})

    def find(self, name: str) -> str | None:
        """Returns the column of that name, in any letter case."""
        if name in self.frame.columns:
            return name
        matches = [column for column in self.frame.columns if folded(column) == folded(name)]
        return matches[0] if len(matches) == 1 else None

    def require(self, name: str) -> str:
        column = self.find(name)
        if column is None:
            raise NoColumnError(
                f"There is no column {quoted(name)} in {self.name}. {self.columns()}"
            )
        if column in self.absent:
            raise SortalError(
                f"There is no column {quoted(column)} in {self.absent[column]}, though the "
                "other files have one. Give it the same name in every file."
            )
        return column

    def heading(self, column: str) -> str:
        """Returns a column's name without the place that `column_names` adds to a repeated one."""
        stem, _, place = column.rpartition("_")
        return stem if stem in self.repeated and place.isdecimal() else column

    def columns(self) -> str:
        return f"Its columns are: {listed(list(map(quoted, self.frame.columns)), 30)}."

    def cell(self, column: str, row: int) -> str:
        """Returns a cell's value and place, for a message."""
        value, place = quoted(self.frame[column][row]), places(self.origins, [row])
        return f"{value} in the column {quoted(column)} of {self.name} ({place})"


_LISTS = (np.ndarray, tuple, set, frozenset)


def _unpickled(columns: Mapping[str, Any], fields: dict[str, Any]) -> Table:
    objects = {n: series_from(n, c, pl.Object) for n, c in columns.items() if isinstance(c, list)}
    return replace(Table(**fields), frame=pl.DataFrame({**columns, **objects}))


def aligned(frames: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Returns the frames with the same columns and types, matching names in any letter case."""
    spelling: dict[str, str] = {}
    dtypes: dict[str, pl.DataType] = {}
    renamed = []
    for frame in frames:
        names = {name: spelling.setdefault(folded(name), name) for name in frame.columns}
        frame = frame.rename(names) if len(set(names.values())) == len(names) else frame
        renamed.append(frame)
        for name, dtype in frame.schema.items():
            if (other := dtypes.setdefault(name, dtype)) != dtype:
                # As text, the number 1.875 could later be read as 1875.
                typed = any(k.is_nested() or k.is_object() or k.is_float() for k in (dtype, other))
                dtypes[name] = pl.Object() if typed else pl.String()
    return [conformed(frame, dtypes) for frame in renamed]


def conformed(frame: pl.DataFrame, dtypes: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Returns `frame` with exactly these columns and types."""
    columns = []
    for name, dtype in dtypes.items():
        column = frame.get_column(name, default=None)
        if column is None:
            column = series_from(name, [None] * frame.height, dtype)
        elif column.dtype != dtype:
            is_text = dtype == pl.String
            column = as_text(column) if is_text else series_from(name, column.to_list(), dtype)
        columns.append(column)
    return pl.DataFrame(columns)


def joined(tables: Sequence[Table]) -> Table:
    """Joins batches of one file, or whole files, end to end."""
    if len(tables) == 1:
        return tables[0]
    frame = pl.concat(aligned([table.frame for table in tables]))
    absent: dict[str, str] = {}
    for table in tables:
        present = set(map(folded, table.frame.columns))
        absent |= {name: table.name for name in frame.columns if folded(name) not in present}
    return Table(
        frame,
        replace(Origins.joined([table.origins for table in tables]), rows=np.arange(frame.height)),
        listed(list({table.name: None for table in tables}), 3),
        tuple({detail: None for table in tables for detail in table.details}),
        tuple({caution: None for table in tables for caution in table.cautions}),
        tables[0].text,
        absent,
        frozenset[str]().union(*(table.repeated for table in tables)),
    )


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
