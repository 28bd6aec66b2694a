"""Dates in the usual spellings, as days on a spreadsheet's scale."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from sortal.errors import SortalError

DAYS_BEFORE_1970 = 25_569

_DAY_ZERO = datetime(1970, 1, 1, tzinfo=UTC) - timedelta(DAYS_BEFORE_1970)
_YEAR_LAST = re.compile(r"(?:[^\W\d]+,? )?(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b(.*)")
_HAS_YEAR = re.compile(r"\d{4}[-/.]\d|[^\W\d]{3}.*\d{4}|\d[- ][^\W\d]{3}[- ]\d\d")
_ZONES = {"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_ZONES |= {"BST": 1, "CET": 1, "CEST": 2}


def is_date(spelling: str) -> bool:
    return any(_days(spelling, day_first) is not None for day_first in (True, False))


def parser(
    spellings: Sequence[str], day_first: bool | None, cell: Callable[[str], str]
) -> Callable[[str], float | None]:
    """One order of day and month for a whole column."""
    if day_first is None:
        matches = [match for match in map(_YEAR_LAST.fullmatch, spellings) if match]
        days_first = sum(int(match[1]) > 12 for match in matches)
        months_first = sum(int(match[3]) > 12 for match in matches)
        doubtful = [match[0] for match in matches if int(match[1]) != int(match[3])]
        if doubtful and not days_first and not months_first:
            raise SortalError(
                f"{cell(doubtful[0])} could give the day or the month first. "
                "Pass --day-first or --month-first."
            )
        day_first = days_first > months_first
    return lambda spelling: _days(spelling, day_first)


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
