"""Columns of numbers or dates, as people spell them."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from sortal.errors import SortalError
from sortal.runtime.arrays import Doubles
from sortal.tables import dates, numbers
from sortal.tables.cells import as_text, numbered_values
from sortal.tables.reading import Reading
from sortal.tables.table import Table

_MISSING = {"", "-", "--", "—", "?", "na", "n/a", "nan", "nat", "null", "none"}
_MISSING |= {"inf", "+inf", "-inf", "infinity", "-infinity"}
_MISSING |= {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}


def holds_quantities(column: pl.Series) -> bool:
    """Whether nearly all of it is numbers or dates. Codes such as 007 are not."""
    if column.dtype.is_numeric() or column.dtype in (pl.Date, pl.Datetime):
        return True
    sample = as_text(column).drop_nulls()
    values = list(filter(None, map(_tidy, sample.gather_every(len(sample) // 1000 + 1))))
    if not values or any(map(numbers.is_code, values)):
        return False
    return max(_share(numbers.is_number, values), _share(dates.is_date, values)) >= 0.9


def quantities(table: Table, name: str, reading: Reading) -> Doubles:
    """NaN where missing. A date is its day's number in a spreadsheet, however it is spelled."""
    column = table.frame[name]
    if column.dtype in (pl.Date, pl.Datetime):
        column = column.dt.epoch("us") / 86_400e6 + dates.DAYS_BEFORE_1970
    values = column.cast(pl.Float64).to_numpy() if column.dtype.is_numeric() else None
    values = _parsed(table, name, reading) if values is None else values
    return np.where(np.isfinite(values), values, np.nan)


def _parsed(table: Table, name: str, reading: Reading) -> Doubles:
    spellings, codes = numbered_values(as_text(table.frame[name]).fill_null(""))
    spellings = list(map(_tidy, spellings))
    filled = list(filter(None, spellings))

    def cell(spelling: str) -> str:
        return table.cell(name, int((codes == spellings.index(spelling)).argmax()))

    if _share(dates.is_date, filled[:100]) > _share(numbers.is_number, filled[:100]):
        kind, parse = "date", dates.parser(filled, reading.day_first, cell)
    else:
        european = "semicolons" in table.details
        kind, parse = "number", numbers.parser(filled, reading.decimal_comma, european, cell)
    values = [parse(spelling) if spelling else np.nan for spelling in spellings]
    if None in values:
        raise SortalError(
            f"{cell(spellings[values.index(None)])} is not a {kind} like the others. "
            "Correct the cell or empty it."
        )
    parsed: Doubles = np.array(values, np.float64)[codes]
    return parsed


def _tidy(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    return "" if cell.lower() in _MISSING else cell


def _share(test: Callable[[str], bool], values: Sequence[str]) -> float:
    return sum(map(test, values)) / max(1, len(values))
