"""Finds how a table is laid out: separator, quoting and header. A sheet has only the last."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from statistics import median
from typing import IO

from sortal.tables.formats.records import NO_SEPARATOR, Dialect, Record, Records
from sortal.tables.formats.source import BATCH_BYTES, Source
from sortal.tables.names import USUAL_NAMES, folded
from sortal.tables.wording import counted

Rows = Sequence[Sequence[str]]

HEAD_ROWS = 500
_TITLE_ROWS = 30
_WEIGHED_COLUMNS = 1_000
_NUMERIC = re.compile(r"[-+]?\d[\d.,:/ T-]*")
# On a tie the earlier wins, as it is the rarer in prose.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SNIFFED_ROWS = 100
_BY_SUFFIX = {".csv": ",", ".tsv": "\t", ".tab": "\t"}


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header: list[str]  # empty cells if the file has none
    line: int  # of the first data row


def find_layout(stream: IO[bytes], suffix: str, source: Source) -> Layout:
    """Returns the file's layout, and leaves the stream at the first data row."""
    start = stream.tell()

    def head_of(dialect: Dialect, rows: int = HEAD_ROWS) -> list[Record]:
        stream.seek(start)
        records = islice(Records(stream, dialect, source), rows)
        return list(takewhile(lambda r: r.offset < BATCH_BYTES or r.line < 3, records))

    heads = {separator: head_of(Dialect(separator), _SNIFFED_ROWS) for separator in _SEPARATORS}
    separator = _choose_separator(heads, _BY_SUFFIX.get(suffix), source)
    dialect = Dialect(separator, quoted=separator != NO_SEPARATOR or suffix in _BY_SUFFIX)
    if separator != NO_SEPARATOR:
        source.details += [] if separator == "," else [_SEPARATORS[separator]]
        dialect = replace(dialect, spaced=_is_spaced(heads[separator]))
        head = head_of(dialect, _SNIFFED_ROWS) if dialect.spaced else heads[separator]
        dialect = replace(dialect, width=_usual_width(head)[0])
    head = head_of(dialect)
    if separator == "\t" and any(record.stray_quote for record in head):
        unquoted = head_of(replace(dialect, quoted=False))
        if _usual_width(unquoted)[1] == 1:
            dialect, head = replace(dialect, quoted=False), unquoted

    rows = [record.cells for record in head]
    index = find_header(rows, source, guess=dialect.quoted or separator != NO_SEPARATOR)
    note_titles(rows, index, source)
    header = [""] * (dialect.width or 1) if index is None else rows[index]
    source.check_width(len(header))
    dialect = replace(dialect, width=len(header))
    first = head[0 if index is None else index]
    stream.seek(first.offset)
    records = Records(stream, dialect, source, first.line)
    if index is not None:
        next(iter(records))
    return Layout(dialect, header, records.line)


def _choose_separator(heads: dict[str, list[Record]], usual: str | None, source: Source) -> str:
    def names(separator: str) -> int:
        """Counts the known names in a row that is as wide as most, or in the first row."""
        rows = [record.cells for record in heads[separator][:_TITLE_ROWS] if record.cells]
        width = _usual_width(heads[separator])[0]
        fitting = [row for row in rows if len(row) > 1 and (row is rows[0] or len(row) == width)]
        return max((names_in(row, source) for row in fitting), default=0)

    def regularity(separator: str) -> float:
        head = heads[separator]
        width, share = _usual_width(head)
        strays = 0 if separator == "\t" else sum(record.stray_quote for record in head) / len(head)
        in_prose = separator != "\t" and _is_spaced(head)
        if width < 2 or (in_prose and not _is_table_despite_spaces(head, separator == usual)):
            return 0
        return share - strays / 2 - 0.1 * in_prose

    best = max(heads, key=lambda separator: (names(separator), regularity(separator)))
    if names(best):
        return best
    first = next((record.cells for record in heads[best] if record.cells), [])
    is_lone_name = len(first) == 1 and names_in(first, source)
    return best if regularity(best) >= 0.6 and not is_lone_name else NO_SEPARATOR


def _is_table_despite_spaces(head: Sequence[Record], named_as_one: bool) -> bool:
    """Sentences have commas too, each followed by a space, but no column of labels."""
    rows = [record.cells for record in head if record.cells]
    repeats = any(len({row[end] for row in rows}) <= len(rows) / 2 for end in (0, -1))
    return _usual_width(head)[1] >= 0.9 and (named_as_one or repeats)


def _usual_width(head: Sequence[Record]) -> tuple[int, float]:
    """Returns the commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(record.cells) for record in head if record.cells)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return width, widths[width] / max(1, widths.total())


def _is_spaced(head: Sequence[Record]) -> bool:
    later = [cell for record in head[:_TITLE_ROWS] for cell in record.cells[1:100] if cell]
    return bool(later) and all(cell.startswith(" ") for cell in later)


def names_in(row: Sequence[str], source: Source) -> int:
    """Returns how many cells are names that a text or label column is likely to have."""
    cells = {folded(cell) for cell in row[:_WEIGHED_COLUMNS] if len(cell) < 200}
    return len(cells & USUAL_NAMES) + 2 * len(cells & source.expected)


def find_header(head: Rows, source: Source, guess: bool = True) -> int | None:
    """Returns the header's index among the first rows. Without `guess`, only known names count."""
    rows = [[cell.strip() for cell in row[:_WEIGHED_COLUMNS]] for row in head]
    widths = [sum(map(bool, row)) for row in rows]
    if source.reading.header is False or not any(widths):
        return None
    usual_width = median(filter(None, widths))
    uses = Counter(cell for row in set(map(tuple, rows)) for cell in enumerate(row))
    candidates = []
    for index, row in enumerate(rows[:_TITLE_ROWS]):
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
        lines = counted(titles, "line")
        source.caution("titles_skipped", f"Skipped {lines} above the header of {source.name}")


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
