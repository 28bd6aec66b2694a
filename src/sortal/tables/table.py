"""Rows and columns as they were read, before any has a role."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from sortal.cautions import Caution
from sortal.errors import NoColumnError, SortalError
from sortal.tables.cells import as_text, series_from
from sortal.tables.dataset import Origins
from sortal.tables.names import folded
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

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker on another machine. polars cannot pickle a column of Python objects."""
        columns = {c.name: c.to_list() if c.dtype == pl.Object else c for c in self.frame}
        return _unpickled, (columns, {**vars(self), "frame": None})

    def find(self, name: str) -> str | None:
        """The column of that name, in any letter case."""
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

    def columns(self) -> str:
        return f"Its columns are: {listed(list(map(quoted, self.frame.columns)), 30)}."

    def cell(self, column: str, row: int) -> str:
        """A cell's value and place, for a message."""
        value = quoted(self.frame[column][row])
        return (
            f"{value} in the column {quoted(column)} of {self.name} ({places(self.origins, [row])})"
        )


def _unpickled(columns: Mapping[str, Any], fields: dict[str, Any]) -> Table:
    series = [
        series_from(n, c, pl.Object) if isinstance(c, list) else c for n, c in columns.items()
    ]
    return replace(Table(**fields), frame=pl.DataFrame(series))


def aligned(frames: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """The frames with the same columns and types, matching names in any letter case."""
    spelling: dict[str, str] = {}
    dtypes: dict[str, pl.DataType] = {}
    renamed = []
    for frame in frames:
        names = {name: spelling.setdefault(folded(name), name) for name in frame.columns}
        frame = frame.rename(names) if len(set(names.values())) == len(names) else frame
        renamed.append(frame)
        for name, dtype in frame.schema.items():
            if (other := dtypes.setdefault(name, dtype)) != dtype:
                nested = any(kind.is_nested() or kind.is_object() for kind in (dtype, other))
                dtypes[name] = pl.Object() if nested else pl.String()
    return [conformed(frame, dtypes) for frame in renamed]


def conformed(frame: pl.DataFrame, dtypes: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """`frame` with exactly these columns and types."""
    columns = []
    for name, dtype in dtypes.items():
        column = frame.get_column(name, default=None)
        if column is None or column.dtype != dtype:
            if column is not None and dtype == pl.String:
                column = as_text(column)
            else:
                values = [None] * frame.height if column is None else column.to_list()
                column = series_from(name, values, dtype)
        columns.append(column)
    return pl.DataFrame(columns)


def joined(tables: Sequence[Table]) -> Table:
    """Batches of one file, or whole files, end to end."""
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
    )
