"""Where the header of a CSV file or a sheet is, if it has one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median

from sortal.tables.formats.source import Source
from sortal.tables.names import USUAL_NAMES, folded
from sortal.tables.wording import counted

HEAD_ROWS = 500
TITLE_ROWS = 30

Rows = Sequence[Sequence[str]]

_WEIGHED_COLUMNS = 1_000
_NUMERIC = re.compile(r"[-+]?\d[\d.,:/ T-]*")


def names_in(row: Sequence[str], source: Source) -> int:
    """How many cells are names that a text or label column is likely to have."""
    cells = {folded(cell) for cell in row[:_WEIGHED_COLUMNS] if len(cell) < 200}
    return len(cells & USUAL_NAMES) + 2 * len(cells & source.expected)


def find_header(head: Rows, source: Source, guess: bool = True) -> int | None:
    """The header's index among a table's first rows. Without `guess`, only known names count."""
    rows = [[cell.strip() for cell in row[:_WEIGHED_COLUMNS]] for row in head]
    widths = [sum(map(bool, row)) for row in rows]
    if source.reading.header is False or not any(widths):
        return None
    usual_width = median(filter(None, widths))
    uses = Counter(cell for row in set(map(tuple, rows)) for cell in enumerate(row))
    candidates = []
    for index, row in enumerate(rows[:TITLE_ROWS]):
        if widths[index] >= min(2, usual_width):
            if any(cell and uses[place, cell] > 1 for place, cell in enumerate(row)):
                break  # a value that recurs in its column is data
            candidates.append(index)
    if usual_width < 2:  # nothing tells a title from a row
        candidates = [index for index in candidates if index == candidates[0] or widths[index] > 1]

    named = max(candidates, key=lambda index: names_in(rows[index], source), default=None)
    if named is not None and names_in(rows[named], source):
        return named
    full = next(index for index, width in enumerate(widths) if width >= 0.6 * usual_width)
    if source.reading.header:
        return full
    if guess and full in candidates and _unlike_data(rows[full], rows[full + 1 :]):
        return full
    return None


def note_titles(head: Rows, header: int | None, source: Source) -> None:
    if header is None:
        source.details.append("no header")
    elif titles := sum(any(map(str.strip, row)) for row in head[:header]):
        source.notices.append(
            f"Skipped {counted(titles, 'line')} above the header of {source.name}"
        )


def _unlike_data(row: Sequence[str], body: Rows) -> bool:
    if list(filter(None, row)) == list(map(str, range(sum(map(bool, row))))):
        return len(row) > 1  # as pandas names the columns of a bare array
    signs = []
    for place, cell in enumerate(row):
        below = [other[place] for other in body if place < len(other) and other[place]]
        if not cell or not below:
            continue
        if _NUMERIC.fullmatch(cell):
            return False
        all_recur = len(below) >= 6 and min(Counter(below).values()) > 1
        all_numeric = sum(bool(_NUMERIC.fullmatch(other)) for other in below) > 0.9 * len(below)
        name_over_prose = len(cell.split()) <= 3 and 2 * len(cell) < median(map(len, below))
        signs.append(all_recur or all_numeric or name_over_prose)
    return any(signs)
