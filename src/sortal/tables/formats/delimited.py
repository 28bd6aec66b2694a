"""Reads CSV, TSV and other delimited files.

polars is fast, but drops stray quote marks and merges rows between them without a word. So it
gets only the blocks whose quoting is proven regular, and `Records` reads the others.
"""

from __future__ import annotations

import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import call
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from sortal.runtime.arrays import Array, Bytes, Offsets
from sortal.runtime.threads import parallel_map
from sortal.tables.cells import unescape_formulas
from sortal.tables.formats.layout import Layout, find_layout
from sortal.tables.formats.records import NO_SEPARATOR, Dialect, Records
from sortal.tables.formats.source import BATCH_BYTES, Source, peek
from sortal.tables.names import added_columns, column_names
from sortal.tables.table import Table
from sortal.tables.wording import counted, numbered

_RETURN, _LINE_FEED = ord("\r"), ord("\n")
_CACHED_BYTES = 1 << 18
_BLANKS = re.compile(rb"\n *\r?\n")


def read_delimited(stream: IO[bytes], suffix: str, source: Source) -> Iterator[Table]:
    yield from read_rows(stream, find_layout(stream, suffix, source), source)


def read_rows(
    stream: IO[bytes], layout: Layout, source: Source, stop: int = sys.maxsize
) -> Iterator[Table]:
    """Yields the rows that start from the stream's position to `stop`. The last may run past it."""
    restore = unescape_formulas if added_columns(layout.header) else lambda frame: frame
    names = column_names(restore(pl.DataFrame([layout.header])).to_series())
    schema = dict.fromkeys(names, pl.String)
    reader = _Blocks(stream, layout.dialect, schema, source, layout.line, stop)
    while True:
        frame, lines = reader.read_regular() or reader.read_carefully()
        yield source.batch(restore(frame), lines)
        if stream.tell() >= stop or not peek(stream, 1):
            return


class _Block(NamedTuple):
    data: bytes  # whole rows
    closing: Offsets  # which of its lines end a row
    stops: Offsets  # where each row ends


@dataclass
class _Blocks:
    stream: IO[bytes]
    dialect: Dialect
    schema: dict[str, Any]
    source: Source
    line: int
    stop: int
    ahead: dict[int, _Block | None] = field(default_factory=dict)  # by its start

    def read_regular(self) -> tuple[pl.DataFrame, Array] | None:
        """Returns the next block's rows and lines, or None and no advance if it is irregular."""
        start = self.stream.tell()
        block = self.ahead.pop(start, None) or self._regular_block(start)
        if block is None:
            return None
        # polars leaves a core idle part of the time, so the next block is checked meanwhile.
        end = start + len(block.data)
        jobs: list[Any] = [partial(self._parsed, block.data), partial(self._regular_block, end)]
        frame, following = parallel_map(call, jobs)
        if frame is None or frame.height != len(block.closing):
            return None
        self.ahead = {end: following}
        lines = self.line + np.append(0, block.closing[:-1] + 1)
        self.line += int(block.closing[-1]) + 1
        self.stream.seek(end)
        if self.dialect.separator == NO_SEPARATOR:  # there a blank line is an empty text
            return frame, lines
        kept = ~_blank_lines(block.data, block.stops)
        return (frame, lines) if kept.all() else (frame.filter(kept), lines[kept])

    def read_carefully(self) -> tuple[pl.DataFrame, Array]:
        source, width = self.source, len(self.schema)
        records = Records(self.stream, self.dialect, source, self.line)
        stop = min(self.stream.tell() + BATCH_BYTES, self.stop)
        rows, lines, strays, doubtful = [], [], [], []
        for record in records:
            if any(map(str.strip, record.cells[width:])):
                raise source.error(
                    f"the row has {counted(len(record.cells), 'cell')}, but the table has "
                    f"{counted(width, 'column')}. "
                    f"Put a text that holds {self.dialect.separator!r} in quote marks, and "
                    "double any quote mark inside it. If cells are enclosed in another mark, name "
                    'it, as in --quote "\'".',
                    record.line,
                )
            if record.cells:
                rows.append(record.cells[:width] + [""] * (width - len(record.cells)))
                lines.append(record.line)
            strays += [record.line] * record.stray_quote
            doubtful += [record.line] * record.may_be_several
            if self.stream.tell() >= stop or len(rows) * width > BATCH_BYTES // 8:
                break
        self.line = records.line
        self._note("stray_quotes", "Kept unpaired quote marks as text", strays)
        finding = "Check for an unclosed quote mark: one cell spans what look like rows"
        self._note("unclosed_quote", finding, doubtful)
        return pl.DataFrame(rows, self.schema, orient="row"), np.array(lines, np.int64)

    def _regular_block(self, start: int) -> _Block | None:
        dialect = self.dialect
        if dialect.spaced:
            return None
        block = self._peek_lines(start)
        data = np.frombuffer(block, np.uint8)
        line_ends, quotes = _line_ends_and_quotes(data, dialect)
        cells = len(line_ends) * max(len(self.schema), 9)
        if cells > 3 * len(block) and dialect.separator != NO_SEPARATOR and _BLANKS.search(block):
            return None  # the other reader passes over runs of blank lines at once
        # polars would drop a byte-order mark at the start, and a lone return at a cell's end.
        returns = np.count_nonzero(data == _RETURN) if _RETURN in block else 0
        if block.startswith(BOM_UTF8) or returns > np.count_nonzero(data[line_ends - 1] == _RETURN):
            return None
        closing = _lines_that_close_rows(data, line_ends, quotes, dialect)
        if closing is None or not len(closing):
            return None
        stops = line_ends[closing] + 1
        return _Block(block[: stops[-1]], closing, stops)

    def _parsed(self, rows: bytes) -> pl.DataFrame | None:
        try:
            return pl.read_csv(
                rows,
                has_header=False,
                schema=self.schema,
                separator=self.dialect.separator,
                quote_char=self.dialect.quote,
                empty_string_is_null=False,
            )
        except (pl.exceptions.PolarsError, OSError):  # it takes text such as "x^2" for zlib data
            return None

    def _peek_lines(self, start: int) -> bytes:
        """Returns a block that ends where a line does, so that trimming seldom copies it."""
        position = self.stream.tell()
        self.stream.seek(start + BATCH_BYTES)
        size = BATCH_BYTES + len(self.stream.readline(BATCH_BYTES))
        self.stream.seek(start)
        block = self.stream.read(min(size, self.stop - start))
        self.stream.seek(position)
        return block

    def _note(self, kind: str, finding: str, lines: list[int]) -> None:
        if lines:
            self.source.caution(kind, f"{finding} ({self.source.name}, {numbered('line', lines)})")


def _line_ends_and_quotes(data: Bytes, dialect: Dialect) -> tuple[Offsets, Offsets]:
    """Returns the offsets of line ends and of quote marks, up to the last line end."""
    found, quote = [np.empty(0, np.int64)], ord(dialect.quote or "\n")
    for start in range(0, len(data), _CACHED_BYTES):
        piece = data[start : start + _CACHED_BYTES]
        found.append(start + np.flatnonzero((piece == _LINE_FEED) | (piece == quote)))
    places = np.concatenate(found)
    ends_line = data[places] == _LINE_FEED
    line_ends, quotes = places[ends_line], places[~ends_line]
    return line_ends, quotes[quotes < line_ends.max(initial=0)]


def _lines_that_close_rows(
    data: Bytes, line_ends: Offsets, quotes: Offsets, dialect: Dialect
) -> Offsets | None:
    """Returns indices into `line_ends`, or None if a quote mark neither opens nor closes a cell."""
    separator = ord(dialect.separator)
    borders = np.zeros(256, np.bool_)
    borders[[separator, ord(dialect.quote or "\n"), _RETURN, _LINE_FEED]] = True
    opening, closing = quotes[::2], quotes[1::2]
    if not borders[data[opening[opening > 0] - 1]].all() or not borders[data[closing + 1]].all():
        return None
    is_open = np.searchsorted(quotes, line_ends) % 2 == 1
    if is_open.any() and dialect.separator != NO_SEPARATOR:
        separators = np.flatnonzero(data[:-1] == separator)
        if dialect.separator != "\t":
            separators = separators[data[separators + 1] > ord(" ")]
        like_rows = np.diff(np.searchsorted(separators, line_ends), prepend=0) + 1 == dialect.width
        if (is_open & like_rows)[:-1][like_rows[1:]].any():
            return None
    return np.flatnonzero(~is_open)


def _blank_lines(block: bytes, stops: Offsets) -> Array:
    starts = np.append(0, stops[:-1])
    data = np.frombuffer(block, np.uint8)[: stops[-1]]
    blank: Array = data[starts] <= ord(" ")
    if blank.any():
        filled = (data != ord(" ")) & (data != _RETURN) & (data != _LINE_FEED)
        blank &= ~np.logical_or.reduceat(filled, starts)
    return blank
