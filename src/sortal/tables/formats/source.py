"""One input while it is being read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from io import SEEK_CUR
from typing import IO

import numpy as np
import polars as pl

from sortal.errors import SortalError
from sortal.runtime.arrays import Array
from sortal.tables import limits
from sortal.tables.dataset import Origins
from sortal.tables.reading import Reading
from sortal.tables.table import Table

BATCH_BYTES = 8 << 20
BATCH_ROWS = 50_000
BLANK = b" \r\n"  # all that a blank line may hold


@dataclass
class Source:
    name: str
    reading: Reading
    expected: frozenset[str] = frozenset()  # folded names that the user or the model gave
    details: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    rows_read: int = 0

    def batch(self, frame: pl.DataFrame, lines: Array | Sequence[int] | None = None) -> Table:
        rows = np.arange(self.rows_read, self.rows_read + frame.height)
        self.rows_read += frame.height
        line_numbers = None if lines is None else np.asarray(lines, np.int64)
        origins = Origins(rows, (self.name,), np.zeros(frame.height, np.int32), line_numbers)
        return Table(frame, origins, self.name, tuple(self.details), tuple(self.notices))

    def error(self, problem: str, line: int | None = None) -> SortalError:
        return SortalError(f"{self.name}{f', line {line}' if line else ''}: {problem}")

    def check_width(self, columns: int) -> None:
        if columns > limits.COLUMNS:
            raise self.error(f"it has {columns:,} columns, and the limit is {limits.COLUMNS:,}.")

    def read_line(self, stream: IO[bytes], line: int) -> str:
        """The next line of a UTF-8 stream with its line end; empty at the end."""
        return self.decoded(self.read_line_bytes(stream, line), line)

    def read_run(self, stream: IO[bytes], line: int) -> str:
        """Like `read_line`, but a blank line brings those after it: there may be millions."""
        data = self.read_line_bytes(stream, line)
        more = len(data) if data.isspace() and not data.strip(BLANK) else 0
        while more and len(data) < BATCH_BYTES:
            ahead = stream.read(8 * len(data))
            more = ahead.rfind(b"\n", 0, len(ahead) - len(ahead.lstrip(BLANK))) + 1
            stream.seek(more - len(ahead), SEEK_CUR)
            data += ahead[:more]
        return self.decoded(data, line)

    def read_line_bytes(self, stream: IO[bytes], line: int) -> bytes:
        data = stream.readline(limits.TEXT_BYTES + 1)
        if len(data) > limits.TEXT_BYTES:
            raise self.too_long(line)
        return data

    def too_long(self, line: int | None = None) -> SortalError:
        limit = limits.TEXT_BYTES // limits.MEGABYTE
        return self.error(f"it is over the limit of {limit} MB for one text.", line)

    def decoded(self, data: bytes, first_line: int = 1) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            raise self.undecodable(
                "UTF-8", first_line + data.count(b"\n", 0, error.start)
            ) from None

    def undecodable(self, encoding: str, line: int | None = None) -> SortalError:
        return self.error(
            f"the bytes are not {encoding}. Save it as UTF-8, or name its encoding with "
            "--encoding.",
            line,
        )
