"""Reads delimited rows one at a time, for files whose quoting cannot be trusted."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from io import SEEK_CUR
from typing import IO

from sortal.tables import limits
from sortal.tables.formats.source import BATCH_BYTES, Source

NO_SEPARATOR = "\x1f"  # for a file of one column
_BLANK = b" \r\n"  # all that a blank line may hold


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None = '"'  # the mark that can enclose a cell
    spaced: bool = False  # whether a space follows each separator
    width: int | None = None


@dataclass(frozen=True)
class Record:
    cells: list[str]  # none for a run of blank lines
    line: int
    offset: int
    stray_quote: bool = False
    may_be_several: bool = False  # it is quoted across lines that each look like a row


class Records:
    """Reads from the stream's position. A quote mark that encloses no cell is kept as text."""

    def __init__(self, stream: IO[bytes], dialect: Dialect, source: Source, line: int = 1) -> None:
        self.line = line
        self._stream, self._dialect, self._source = stream, dialect, source
        # In prose a comma is followed by a space, and in a row it is not.
        tight = "" if dialect.separator == "\t" else r"(?=\S)"
        self._separators = re.compile(re.escape(dialect.separator) + tight)
        csv.field_size_limit(max(csv.field_size_limit(), limits.TEXT_BYTES))

    def __iter__(self) -> Iterator[Record]:
        one_column = self._dialect.separator == NO_SEPARATOR  # there a blank line is an empty text
        while True:
            offset, line = self._stream.tell(), self.line
            text = self._read(line, runs=not one_column)
            if not text:
                return
            self.line += text.count("\n")
            if not self._dialect.quote or self._dialect.quote not in text:
                yield Record(self._split(text), line, offset)
            else:
                yield self._quoted(text, line, offset)

    def _read(self, line: int, runs: bool) -> str:
        """With `runs`, a blank line brings those after it: there may be millions."""
        data = self._source.read_line_bytes(self._stream, line)
        more = len(data) if runs and data.isspace() and not data.strip(_BLANK) else 0
        while more and len(data) < BATCH_BYTES:
            ahead = self._stream.read(8 * len(data))
            more = ahead.rfind(b"\n", 0, len(ahead) - len(ahead.lstrip(_BLANK))) + 1
            self._stream.seek(more - len(ahead), SEEK_CUR)
            data += ahead[:more]
        return self._source.decoded(data, line)

    def _split(self, text: str) -> list[str]:
        text = text.removesuffix("\n").rstrip("\r")
        separator = self._dialect.separator
        if separator == NO_SEPARATOR:
            return [text]
        if not text.strip(" \r\n"):
            return []
        cells = text.split(separator)
        return [cell.lstrip(" ") for cell in cells] if self._dialect.spaced else cells

    def _quoted(self, text: str, line: int, offset: int) -> Record:
        next_line = self._stream.tell()
        for escape in (None, "\\") if f"\\{self._dialect.quote}" in text else (None,):
            lines = [text]
            cells = self._parsed(lines, escape)
            several = len(lines) > 1 and all(map(self._looks_like_row, lines))
            if cells is not None and not (several and self._dialect.separator == "\t"):
                self.line += "".join(lines[1:]).count("\n")
                return Record(cells, line, offset, may_be_several=several)
            self._stream.seek(next_line)
        return Record(self._split(text), line, offset, stray_quote=True)

    def _parsed(self, lines: list[str], escape: str | None) -> list[str] | None:
        """Returns the cells of the record that starts with `lines`, which gains the other lines."""

        def feed() -> Iterator[str]:
            yield lines[0]
            line = self.line
            while text := self._read(line, runs=True):
                line += text.count("\n")
                lines.append(text)
                yield text

        dialect = self._dialect
        reader = csv.reader(
            feed(),
            delimiter=dialect.separator,
            quotechar=dialect.quote,
            escapechar=escape,
            skipinitialspace=dialect.spaced,
            strict=True,
        )
        try:
            cells = next(reader)
        except csv.Error:
            return None
        misfit = dialect.width is not None and len(cells) != dialect.width
        return None if misfit and len(lines) > 1 and self._looks_like_row(lines[0]) else cells

    def _looks_like_row(self, text: str) -> bool:
        return 1 < len(self._separators.findall(text)) + 1 == self._dialect.width
