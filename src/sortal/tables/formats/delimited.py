"""CSV, TSV and their kin.

polars is fast, but drops stray quote marks and merges rows between them without a word. So it
gets only the blocks whose quoting is proven regular, and `Records` reads the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from sortal.runtime.arrays import Array, Bytes, Offsets
from sortal.tables import formulas
from sortal.tables.formats.dialect import find_layout
from sortal.tables.formats.records import NO_SEPARATOR, Dialect, Records
from sortal.tables.formats.source import BATCH_BYTES, Source
from sortal.tables.formats.streams import peek
from sortal.tables.table import Table, column_names
from sortal.tables.wording import numbered

_QUOTE, _LINE_FEED = ord('"'), ord("\n")


def read_delimited(stream: IO[bytes], suffix: str, source: Source) -> Iterator[Table]:
    layout = find_layout(stream, suffix, source)
    escaped = formulas.is_own_output(layout.header)
    names = column_names(formulas.unescaped(layout.header) if escaped else layout.header)
    reader = _Blocks(stream, layout.dialect, names, source, layout.line)
    while True:
        frame, lines = reader.read_regular() or reader.read_carefully()
        yield source.batch(formulas.unescape(frame) if escaped else frame, lines)
        if not peek(stream, 1):
            return


class _Blocks:
    def __init__(
        self, stream: IO[bytes], dialect: Dialect, names: list[str], source: Source, line: int
    ) -> None:
        self._stream, self._dialect, self._source, self._line = stream, dialect, source, line
        self._schema = dict.fromkeys(names, pl.String)

    def read_regular(self) -> tuple[pl.DataFrame, Array] | None:
        """The next block's rows and their lines; None, and no advance, unless it is regular."""
        dialect, start = self._dialect, self._stream.tell()
        block = peek(self._stream, BATCH_BYTES)
        data = np.frombuffer(block, np.uint8)
        line_ends = np.flatnonzero(data == _LINE_FEED)
        if dialect.spaced or not len(line_ends):
            return None
        closing = _lines_that_close_rows(data, line_ends, dialect)
        if closing is None or not len(closing):
            return None
        stops = line_ends[closing] + 1
        if len(stops) * len(self._schema) > 4 * BATCH_BYTES:  # blank lines under a wide header
            return None
        try:
            frame = pl.read_csv(
                block[: stops[-1]],
                has_header=False,
                schema=self._schema,
                separator=dialect.separator,
                quote_char='"' if dialect.quoted else None,
                empty_string_is_null=False,
            )
        except pl.exceptions.PolarsError:
            return None
        if frame.height != len(closing):
            return None
        lines = self._line + np.append(0, closing[:-1] + 1)
        self._line += int(closing[-1]) + 1
        self._stream.seek(start + int(stops[-1]))
        if dialect.separator == NO_SEPARATOR:  # there a blank line is an empty text
            return frame, lines
        kept = ~_blank_lines(block, stops)
        return (frame, lines) if kept.all() else (frame.filter(kept), lines[kept])

    def read_carefully(self) -> tuple[pl.DataFrame, Array]:
        source, width = self._source, len(self._schema)
        records = Records(self._stream, self._dialect, source, self._line)
        stop = self._stream.tell() + BATCH_BYTES
        rows, lines, strays, doubtful = [], [], [], []
        for record in records:
            if any(map(str.strip, record.cells[width:])):
                raise source.error(
                    f"the row has {len(record.cells)} cells, but the table has {width} columns. "
                    f"Put a text that holds {self._dialect.separator!r} in quote marks, and "
                    "double any quote mark inside it.",
                    record.line,
                )
            if record.cells:
                rows.append(record.cells[:width] + [""] * (width - len(record.cells)))
                lines.append(record.line)
            strays += [record.line] * record.stray_quote
            doubtful += [record.line] * record.may_be_several
            if self._stream.tell() >= stop or len(rows) * width > BATCH_BYTES // 8:
                break
        self._line = records.line
        self._note("Kept unpaired quote marks as text", strays)
        self._note("Check for an unclosed quote mark: one cell spans what look like rows", doubtful)
        return pl.DataFrame(rows, self._schema, orient="row"), np.array(lines, np.int64)

    def _note(self, finding: str, lines: list[int]) -> None:
        notices = self._source.notices
        if lines and not any(notice.startswith(finding) for notice in notices):
            notices.append(f"{finding} ({self._source.name}, {numbered('line', lines)})")


def _lines_that_close_rows(data: Bytes, line_ends: Offsets, dialect: Dialect) -> Offsets | None:
    """Indices into `line_ends`; None if some quote mark neither opens nor closes a cell."""
    quotes = np.flatnonzero(data[: line_ends[-1]] == _QUOTE) if dialect.quoted else line_ends[:0]
    separator = ord(dialect.separator)
    borders = np.zeros(256, np.bool_)
    borders[[separator, _QUOTE, _LINE_FEED]] = True
    opening, after_closing = quotes[::2], quotes[1::2] + 1
    after_closing += data[after_closing] == ord("\r")
    opens_cells = borders[data[opening[opening > 0] - 1]].all()
    after_return = data[after_closing[data[after_closing - 1] != _QUOTE]]
    if not opens_cells or not borders[data[after_closing]].all() or (after_return != 10).any():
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
    blank = np.frombuffer(block, np.uint8)[starts] <= ord(" ")
    for row in np.flatnonzero(blank):
        blank[row] = not block[starts[row] : stops[row]].strip(b" \r\n")
    return blank
