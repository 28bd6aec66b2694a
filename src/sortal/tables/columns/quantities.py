"""Parses columns of numbers or dates as people spell them.

In training, a column's cells together show how it is written. The model remembers that, so later
each cell is read by itself.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from sortal.cautions import warn
from sortal.errors import SortalError
from sortal.runtime.arrays import Doubles
from sortal.tables.cells import DAYS_BEFORE_1970, as_text, day_numbers, numbered_values
from sortal.tables.dataset import Notation, Schema
from sortal.tables.names import folded
from sortal.tables.reading import Reading
from sortal.tables.table import Table
from sortal.tables.wording import flags, quoted

Parser = Callable[[str, bool], float | None]  # of a spelling, in one of its two readings
Locator = Callable[[str], str]  # from a spelling to its cell, for a message

_MISSING = {"", "-", "--", "—", "?", "na", "n/a", "nan", "nat", "null", "none"}
_MISSING |= {"inf", "+inf", "-inf", "infinity", "-infinity"}
_MISSING |= {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}

_CODE = re.compile(r"0\d+|\+\d[\d ()-]{7,}|\S+@\S+")
# Ten digits or more, unless they are seconds, or parts of one, between 2001 and 2033.
_LONG_CODE = re.compile(r"(?!1\d{9}(\d{3})*$)\d{10,}")
_PARTS = re.compile(
    r"(?P<sign>[-+(]?)(?P<before>[$€£¥₹]?) ?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ’]{0,40}\d)?\.?)(?P<exponent>[eE][-+]?\d{1,3})?"
    r"(?P<after> ?[$€£¥₹%]| [^\W\d]{1,8})?\)?"
)
_WITH_POINT, _WITH_COMMA = (
    re.compile(rf"(\d*|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})([{point}]\d*)?")
    for point, mark in ((".", "[,' ’]"), (",", "[.' ’]"))
)

_NUMBERS: dict[bool | None, Notation] = {
    None: "number",
    False: "decimal-point",
    True: "decimal-comma",
}
_DATES: dict[bool | None, Notation] = {None: "date", False: "month-first", True: "day-first"}
_LIKE_DAYS = (25_000, 60_000)  # a spreadsheet's day numbers from 1968 to 2064

_DAY_ZERO = datetime(1970, 1, 1, tzinfo=UTC) - timedelta(DAYS_BEFORE_1970)
_YEAR_LAST = re.compile(r"(?:[^\W\d]+,? )?(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b(.*)")
_HAS_YEAR = re.compile(r"\d{4}[-/.]\d|[^\W\d]{3}.*\d{4}|\d[- ][^\W\d]{3}[- ]\d\d")
_ZONES = {"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_ZONES |= {"BST": 1, "CET": 1, "CEST": 2}


def holds_quantities(column: pl.Series) -> bool:
    """Returns whether nearly all cells are numbers or dates, rather than codes or addresses."""
    if column.dtype in (pl.Date, pl.Datetime):
        return True
    sample = as_text(column).drop_nulls()
    values = list(filter(None, map(_tidy, sample.gather_every(len(sample) // 1000 + 1))))
    long = sum(bool(_LONG_CODE.fullmatch(value)) for value in values)
    if any(map(_CODE.fullmatch, values)) or 2 * long > len(values):
        return False
    if column.dtype.is_numeric():
        return True
    readable = max(_readable(_number, values), _readable(_days, values))
    return readable >= 0.9 * len(values) > 0


def quantities(table: Table, name: str, reading: Reading) -> Doubles:
    """Returns a column as numbers, with NaN for gaps. A date is its spreadsheet day number."""
    return _read(table, name, reading)[0]


def extra_numbers(
    table: Table, schema: Schema, reading: Reading, learning: bool
) -> tuple[dict[str, Doubles], Schema]:
    """Returns the schema's `numbers`, and the schema, which with `learning` gains notations."""
    known = zip(schema.notations, schema.units, strict=False)
    read = {n: _read(table, table.require(n), reading, *next(known, ())) for n in schema.numbers}
    if learning and read:
        _, notations, units = zip(*read.values(), strict=True)
        schema = replace(schema, notations=notations, units=units)
    return {name: values for name, (values, _, _) in read.items()}, schema


def _read(
    table: Table, name: str, reading: Reading, known: Notation | None = None, unit: str = ""
) -> tuple[Doubles, Notation, str]:
    """Returns a column's values, notation and unit. A model gives the `known` notation."""
    column = table.frame[name]
    notation = _NUMBERS[reading.decimal_comma]
    if column.dtype in (pl.Date, pl.Datetime):
        column, notation = day_numbers(column), _DATES[reading.day_first]
    if column.dtype.is_numeric():
        values = column.cast(pl.Float64).to_numpy()
    else:
        # A typed number among texts has no notation, so it is never read as one of them.
        cells = column.to_list() if column.dtype == pl.Object else []
        typed = [row for row, cell in enumerate(cells) if isinstance(cell, float | np.floating)]
        spellings = as_text(column).fill_null("").scatter(typed, "")
        values, notation, unit = _parsed(spellings, table, reading, known, unit)
        values[typed] = [cells[row] for row in typed]
    finite = np.isfinite(values)
    if notation == "number" and np.all(values[finite] == values[finite].clip(*_LIKE_DAYS)):
        notation = _DATES[reading.day_first]
    return np.where(finite, values, np.nan), notation, unit


def _parsed(
    column: pl.Series, table: Table, reading: Reading, known: Notation | None, unit: str
) -> tuple[Doubles, Notation, str]:
    name, (spellings, codes) = column.name, numbered_values(column)
    spellings = list(map(_tidy, spellings))
    filled, european = list(filter(None, spellings)), "semicolons" in table.details

    def cell(spelling: str) -> str:
        return table.cell(name, int((codes == spellings.index(spelling)).argmax()))

    def comma_in(some: Sequence[str]) -> bool | None:
        told = reading.decimal_comma
        usual = {"decimal-comma": True, "decimal-point": False}.get(known or "")
        return _has_decimal_comma(some, european, cell, usual) if told is None else told

    def day_first_in(some: Sequence[str]) -> bool | None:
        told, usual = reading.day_first, {"day-first": True, "month-first": False}.get(known or "")
        return _has_day_first(some, cell, usual) if told is None else told

    def alone(spelling: str) -> float | None:
        value = _number(spelling, bool(comma_in([spelling])))
        if value is None and are_dates:
            return _days(spelling, bool(day_first_in([spelling])))
        return value

    if known:
        are_dates = known in _DATES.values()
    else:
        are_dates = _readable(_days, filled[:100]) > _readable(_number, filled[:100])
    unit = "" if are_dates else _one_unit(filled, unit, cell)
    parse, way_in = (_days, day_first_in) if are_dates else (_number, comma_in)
    way = way_in(filled)
    notation = (_DATES if are_dates else _NUMBERS)[way]
    read = alone if known else lambda spelling: parse(spelling, bool(way))
    values = [read(spelling) if spelling else np.nan for spelling in spellings]
    if known not in (None, notation):
        pairs = zip(spellings, values, strict=True)
        if any(parse(one, bool(way)) not in (None, value) for one, value in pairs):
            warn(
                "notation_differs",
                f"Read ambiguous cells of {quoted(name)} as in training, but others are written "
                f"another way. If all are, pass --{notation}",
            )
    if None in values:
        advice = "Correct the cell or empty it."
        if folded(name) in map(folded, reading.extra):
            advice += f" If the column holds names, pass {flags('--extra', [f'{name}:category'])}."
        kind = "date" if are_dates else "number"
        raise SortalError(
            f"{cell(spellings[values.index(None)])} is not a {kind} like the others. {advice}"
        )
    return np.array(values, np.float64)[codes], notation, unit


def _one_unit(spellings: Sequence[str], unit: str, cell: Locator) -> str:
    """Returns the unit of the numbers that have one. It must be `unit`, if that is given."""
    for match in filter(None, map(_PARTS.fullmatch, spellings)):
        own = (match["before"] + (match["after"] or "")).strip()
        if own and own != (unit := unit or own):
            raise SortalError(f"{cell(match[0])} is in another unit than {unit!r}. Use one unit.")
    return unit


def _tidy(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    return "" if cell.lower() in _MISSING else cell


def _readable(parse: Parser, cells: Sequence[str]) -> int:
    return sum(parse(cell, False) is not None or parse(cell, True) is not None for cell in cells)


def _has_decimal_comma(
    spellings: Sequence[str], european: bool, cell: Locator, usual: bool | None
) -> bool | None:
    """Returns whether commas mark decimals, or `usual` if the spellings do not show it.

    A `european` file may mean a thousand by 1.000.
    """
    for_point = for_comma = 0
    doubtful = None
    for match in filter(None, map(_PARTS.fullmatch, spellings)):
        digits = match["digits"]
        point, comma = bool(_WITH_POINT.fullmatch(digits)), bool(_WITH_COMMA.fullmatch(digits))
        for_point += point and not comma
        for_comma += comma and not point
        if point and comma and ("," in digits or (european and "." in digits)):
            doubtful = doubtful or match[0]
    if for_point or for_comma:
        return for_comma > for_point
    if doubtful and usual is None:
        raise SortalError(
            f"{cell(doubtful)} could have a thousands mark or a decimal mark. "
            "Pass --decimal-comma or --decimal-point."
        )
    return usual


def _number(spelling: str, comma: bool) -> float | None:
    match = _PARTS.fullmatch(spelling)
    if not match or not (_WITH_COMMA if comma else _WITH_POINT).fullmatch(match["digits"]):
        return None
    digits = re.sub(r"[^\d,]" if comma else r"[^\d.]", "", match["digits"]).replace(",", ".")
    value = float(digits + (match["exponent"] or ""))
    return -value if match["sign"] in ("-", "(") or match["late_sign"] else value


def _has_day_first(spellings: Sequence[str], cell: Locator, usual: bool | None) -> bool | None:
    """Returns whether the day comes first, or `usual` if the spellings do not show it."""
    matches = list(filter(None, map(_YEAR_LAST.fullmatch, spellings)))
    days_first = sum(int(match[1]) > 12 for match in matches)
    months_first = sum(int(match[3]) > 12 for match in matches)
    doubtful = [match[0] for match in matches if int(match[1]) != int(match[3])]
    if days_first or months_first:
        return days_first > months_first
    if doubtful and usual is None:
        raise SortalError(
            f"{cell(doubtful[0])} could give the day or the month first. "
            "Pass --day-first or --month-first."
        )
    return usual


def _days(spelling: str, day_first: bool) -> float | None:
    if match := _YEAR_LAST.fullmatch(spelling):
        first, _, second, year, time = match.groups()
        day, month = (first, second) if day_first else (second, first)
        century = "" if len(year) == 4 else "20" if int(year) < 69 else "19"
        spelling = f"{century}{year}-{month:0>2}-{day:0>2}{time}"
    if len(spelling) > 80 or not _HAS_YEAR.search(spelling):
        return None
    try:
        moment = _moment(spelling)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _DAY_ZERO) / timedelta(1)
    except (ValueError, ArithmeticError):
        return None


def _moment(spelling: str) -> datetime:
    try:
        return datetime.fromisoformat(spelling)  # a hundred times faster
    except ValueError:
        if re.match(r"\d{4}[-/.](1[3-9]|[2-9]\d)", spelling):  # dateutil would swap it for the day
            raise
    from dateutil.parser import parse

    return parse(spelling, default=datetime(2000, 1, 1), tzinfos=_zone_offset)


def _zone_offset(name: str | None, seconds: int | None) -> int:
    """Without this, dateutil would read zone names by the machine's own zone."""
    return _ZONES.get(name or "", 0) * 3600 if seconds is None else seconds
