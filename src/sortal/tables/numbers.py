"""Numbers with a decimal point or comma, thousands marks, and a currency or unit."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from sortal.errors import SortalError

_PARTS = re.compile(
    r"(?P<sign>[-+(]?)(?P<before>[$€£¥₹]?) ?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ’]{0,40}\d)?\.?)(?P<exponent>[eE][-+]?\d{1,3})?"
    r"(?P<after> ?[$€£¥₹%]| [^\W\d]{1,8})?\)?"
)


def _layout(point: str, thousands: str) -> re.Pattern[str]:
    mark = f"[{thousands}' ’]"
    return re.compile(rf"(\d*|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})([{point}]\d*)?")


_WITH_POINT, _WITH_COMMA = _layout(".", ","), _layout(",", ".")


def is_number(spelling: str) -> bool:
    return any(_value(spelling, comma) is not None for comma in (False, True))


def is_code(spelling: str) -> bool:
    return len(spelling) > 1 and spelling.startswith("0") and spelling.isdigit()


def parser(
    spellings: Sequence[str], comma: bool | None, european: bool, cell: Callable[[str], str]
) -> Callable[[str], float | None]:
    """One reading for a whole column. `european` files may mean a thousand by 1.000."""
    parts = [match for match in map(_PARTS.fullmatch, spellings) if match]
    units = {(match["before"] + (match["after"] or "")).strip(): match[0] for match in parts}
    units.pop("", None)
    if len(units) > 1:
        first, second, *_ = units.values()
        raise SortalError(f"{cell(second)} is in another unit than {first!r}. Use one unit.")
    if comma is None:
        comma = _uses_comma(parts, european, cell)
    return lambda spelling: _value(spelling, comma)


def _uses_comma(parts: Sequence[re.Match[str]], european: bool, cell: Callable[[str], str]) -> bool:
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


def _value(spelling: str, comma: bool) -> float | None:
    match = _PARTS.fullmatch(spelling)
    if not match or not (_WITH_COMMA if comma else _WITH_POINT).fullmatch(match["digits"]):
        return None
    digits = re.sub(r"[^\d,]" if comma else r"[^\d.]", "", match["digits"]).replace(",", ".")
    value = float(digits + (match["exponent"] or ""))
    return -value if match["sign"] in ("-", "(") or match["late_sign"] else value
