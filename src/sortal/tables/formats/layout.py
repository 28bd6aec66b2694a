"""How a delimited file is laid out: separator, quoting and header."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import IO

from sortal.tables.formats.header import HEAD_ROWS, TITLE_ROWS, find_header, names_in, note_titles
from sortal.tables.formats.records import NO_SEPARATOR, Dialect, Record, Records
from sortal.tables.formats.source import BATCH_BYTES, Source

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
    """Leaves the stream at the first data row."""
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
        dialect = replace(dialect, width=_usual_width(head_of(dialect, _SNIFFED_ROWS))[0])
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
        """Known names in a row that is as wide as most, or in the first row."""
        rows = [record.cells for record in heads[separator][:TITLE_ROWS] if record.cells]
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
    """The commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(record.cells) for record in head if record.cells)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return width, widths[width] / max(1, widths.total())


def _is_spaced(head: Sequence[Record]) -> bool:
    later = [cell for record in head[:TITLE_ROWS] for cell in record.cells[1:100] if cell]
    return bool(later) and all(cell.startswith(" ") for cell in later)
