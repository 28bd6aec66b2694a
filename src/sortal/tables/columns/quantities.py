"""Parses columns of numbers or dates as people spell them. Each column is read in one way."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from sortal.errors import SortalError
from sortal.runtime.arrays import Doubles
from sortal.tables.cells import DAYS_BEFORE_1970, as_text, day_numbers, numbered_values
from sortal.tables.names import folded
from sortal.tables.reading import Reading
from sortal.tables.table import Table
from sortal.tables.wording import flags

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
    column = table.frame[name]
    column = day_numbers(column) if column.dtype in (pl.Date, pl.Datetime) else column
    is_numeric = column.dtype.is_numeric()
    values = column.cast(pl.Float64).to_numpy() if is_numeric else _parsed(table, name, reading)
    return np.where(np.isfinite(values), values, np.nan)


def _parsed(table: Table, name: str, reading: Reading) -> Doubles:
    spellings, codes = numbered_values(as_text(table.frame[name]).fill_null(""))
    spellings = list(map(_tidy, spellings))
    filled = list(filter(None, spellings))

    def cell(spelling: str) -> str:
        return table.cell(name, int((codes == spellings.index(spelling)).argmax()))

    parse: Parser
    if _readable(_days, filled[:100]) > _readable(_number, filled[:100]):
        kind, parse, way = "date", _days, reading.day_first
        way = _has_day_first(filled, cell) if way is None else way
    else:
        kind, parse, way = "number", _number, reading.decimal_comma
        parts = list(filter(None, map(_PARTS.fullmatch, filled)))
        units = {(match["before"] + (match["after"] or "")).strip(): match[0] for match in parts}
        units.pop("", None)
        if len(units) > 1:
            first, second, *_ = units.values()
            raise SortalError(f"{cell(second)} is in another unit than {first!r}. Use one unit.")
        way = _has_decimal_comma(parts, "semicolons" in table.details, cell) if way is None else way
    values = [parse(spelling, way) if spelling else np.nan for spelling in spellings]
    if None in values:
        advice = "Correct the cell or empty it."
        if folded(name) in map(folded, reading.extra):
            advice += f" If the column holds names, pass {flags('--extra', [f'{name}:category'])}."
        raise SortalError(
            f"{cell(spellings[values.index(None)])} is not a {kind} like the others. {advice}"
        )
    parsed: Doubles = np.array(values, np.float64)[codes]
    return parsed


def _tidy(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    return "" if cell.lower() in _MISSING else cell


def _readable(parse: Parser, cells: Sequence[str]) -> int:
    return sum(parse(cell, False) is not None or parse(cell, True) is not None for cell in cells)


def _has_decimal_comma(parts: Sequence[re.Match[str]], european: bool, cell: Locator) -> bool:
    """Returns whether commas mark decimals. A `european` file may mean a thousand by 1.000."""
    for_point = for_comma = 0
    doubtful = None
    for match in parts:
        digits = match["digits"]
        point, comma = bool(_WITH_POINT.fullmatch(digits)), bool(_WITH_COMMA.fullmatch(digits))
        for_point += point and not comma
        for_comma += comma and not point
        if point and comma and ("," in digits or (european and "." in digits)):
            doubtful = doubtful or match[0]
    if doubtful and not for_point and not for_comma:
        raise SortalError(
            f"{cell(doubtful)} could have a thousands mark or a decimal mark. "
            "Pass --decimal-comma or --decimal-point."
        )
    return for_comma > for_point


def _number(spelling: str, comma: bool) -> float | None:
    match = _PARTS.fullmatch(spelling)
    if not match or not (_WITH_COMMA if comma else _WITH_POINT).fullmatch(match["digits"]):
        return None
    digits = re.sub(r"[^\d,]" if comma else r"[^\d.]", "", match["digits"]).replace(",", ".")
    value = float(digits + (match["exponent"] or ""))
    return -value if match["sign"] in ("-", "(") or match["late_sign"] else value


def _has_day_first(spellings: Sequence[str], cell: Locator) -> bool:
    matches = list(filter(None, map(_YEAR_LAST.fullmatch, spellings)))
    days_first = sum(int(match[1]) > 12 for match in matches)
    months_first = sum(int(match[3]) > 12 for match in matches)
    doubtful = [match[0] for match in matches if int(match[1]) != int(match[3])]
    if doubtful and not days_first and not months_first:
        raise SortalError(
            f"{cell(doubtful[0])} could give the day or the month first. "
            "Pass --day-first or --month-first."
        )
    return days_first > months_first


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
