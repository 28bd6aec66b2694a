"""Finds how a table is laid out: separator, quoting and header. A sheet has only the last."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from statistics import median
from string import punctuation
from typing import IO

from sortal.tables.formats.records import NO_SEPARATOR, Dialect, Record, Records
from sortal.tables.formats.source import BATCH_BYTES, Source
from sortal.tables.names import LABEL_NAMES, TEXT_NAMES, USUAL_NAMES, folded
from sortal.tables.wording import counted, quoted

Rows = Sequence[Sequence[str]]

HEAD_ROWS = 500
_TITLE_ROWS = 30
_WIDE_TITLES = 3
_WEIGHED_COLUMNS = 1_000
_NUMERIC = re.compile(r"[-+]?\d[\d.,:/ T-]*")
_PROSE = re.compile(r"( \S+){4}")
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
    start, quote = stream.tell(), _quote_mark(source)

    def head_of(dialect: Dialect, rows: int = HEAD_ROWS) -> list[Record]:
        stream.seek(start)
        records = islice(Records(stream, dialect, source), rows)
        return list(takewhile(lambda r: r.offset < BATCH_BYTES or r.line < 3, records))

    heads = {mark: head_of(Dialect(mark, quote), _SNIFFED_ROWS) for mark in _SEPARATORS}
    separator = _choose_separator(heads, _BY_SUFFIX.get(suffix), source)
    is_table = separator != NO_SEPARATOR or suffix in _BY_SUFFIX
    if not (is_table or suffix):  # a pipe has no name to say that its one column is CSV
        lone = head_of(Dialect(separator, quote), _SNIFFED_ROWS)
        is_table = bool(lone and names_in(lone[0].cells, source))
        is_table = is_table and not any(record.stray_quote for record in lone)
    dialect = Dialect(separator, quote if is_table or source.reading.quote else None)
    if separator != NO_SEPARATOR:
        source.details += [] if separator == "," else [_SEPARATORS[separator]]
        dialect = replace(dialect, spaced=_is_spaced(heads[separator]))
        head = head_of(dialect, _SNIFFED_ROWS) if dialect.spaced else heads[separator]
        dialect = replace(dialect, width=_usual_width(head)[0])
    head = head_of(dialect)
    if separator == "\t" and any(record.stray_quote for record in head):
        unquoted = head_of(replace(dialect, quote=None))
        if _usual_width(unquoted)[1] == 1:
            dialect, head = replace(dialect, quote=None), unquoted

    rows = [record.cells for record in head]
    index = find_header(rows, source, guess=is_table)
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


def _quote_mark(source: Source) -> str | None:
    mark = '"' if source.reading.quote is None else source.reading.quote
    if mark in ("", "none"):
        return None
    if len(mark) > 1 or mark not in punctuation or mark in (*_SEPARATORS, "\\"):
        raise source.error(f'--quote takes one mark, such as "\'", or none, not {quoted(mark)}.')
    return mark


def _choose_separator(heads: dict[str, list[Record]], usual: str | None, source: Source) -> str:
    def names(separator: str) -> int:
        """Counts the known names in a row that is as wide as most, or in the first row."""
        rows = [record.cells for record in heads[separator][:_TITLE_ROWS] if record.cells]
        width = _usual_width(heads[separator])[0]
        fitting = [row for row in rows if len(row) > 1 and (row is rows[0] or len(row) == width)]
        # A sentence such as "Question, where is my parcel?" is no header.
        short = [row for row in fitting if not any(map(_PROSE.match, row))]
        return max((names_in(row, source) for row in short), default=0)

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

    def could_be_data(index: int) -> bool:
        """Returns whether the row, or one that would be skipped above it, could be data."""
        row = rows[index]
        own = [cell for place, cell in enumerate(row) if uses[place, cell] == 1]
        names = {*map(folded, own)} & (USUAL_NAMES | source.expected)
        names |= {*map(folded, row)} & {*map(folded, (*source.reading.text, *source.reading.label))}
        is_sure = len(names) > 1 or bool(names & (source.expected | TEXT_NAMES[0] | LABEL_NAMES[0]))
        if wide := sum(
            width >= min(widths[index], max(2, usual_width)) for width in widths[:index]
        ):
            is_set_off = not widths[index - 1] and any(widths[index + 1 : index + 2])
            if (len(names) > 1) + (is_set_off and bool(names)) < 1 + (wide > _WIDE_TITLES):
                return True
        # One usual word, such as Question, may be a text. Training can spare it, but not `predict`.
        if is_sure or (names and not source.for_model):
            return False
        is_doubtful = bool(names) and (not guess or any(map(_NUMERIC.fullmatch, row)))
        return is_doubtful or sum(map(bool, own)) < widths[index]

    candidates = []
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        if widths[index] >= min(2, usual_width):
            candidates += [] if could_be_data(index) else [index]
            if any(cell and uses[place, cell] > 1 for place, cell in enumerate(row)):
                break  # a value that recurs in its column is data, and so is all below it
    if usual_width < 2:  # nothing tells a title from a row
        candidates = [index for index in candidates if not any(widths[:index]) or widths[index] > 1]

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
    """Tells the source about the header: that there is none, or what it repeats and follows."""
    if header is None:
        source.details.append("no header")
        return
    uses = Counter(map(str.strip, head[header]))
    source.repeated = frozenset(heading for heading in uses if uses[heading] > 1)
    if titles := sum(any(map(str.strip, row)) for row in head[:header]):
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
