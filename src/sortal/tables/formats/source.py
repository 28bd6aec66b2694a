"""One input while it is being read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import polars as pl

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.runtime.arrays import Array
from sortal.tables import limits
from sortal.tables.dataset import Origins
from sortal.tables.reading import Reading
from sortal.tables.table import Table

BATCH_BYTES = 8 << 20
BATCH_ROWS = 50_000


@dataclass
class Source:
    name: str
    reading: Reading
    expected: frozenset[str] = frozenset()  # folded names that the user or the model gave
    whole: bool = False  # whether all rows will be held at once, so that batches need not be small
    details: list[str] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)
    rows_read: int = 0

    def batch(self, frame: pl.DataFrame, lines: Array | Sequence[int] | None = None) -> Table:
        rows = np.arange(self.rows_read, self.rows_read + frame.height)
        self.rows_read += frame.height
        line_numbers = None if lines is None else np.asarray(lines, np.int64)
        origins = Origins(rows, (self.name,), np.zeros(frame.height, np.int32), line_numbers)
        return Table(frame, origins, self.name, tuple(self.details), tuple(self.cautions))

    def caution(self, kind: str, message: str) -> None:
        """Keeps the first caution of each kind, since later batches would repeat it."""
        if all(caution.kind != kind for caution in self.cautions):
            self.cautions.append(Caution(kind, message))

    def lines(self, stream: Any, size: int | None = None) -> Iterator[pl.DataFrame]:
        """Batches of `line` and `text`: whatever has arrived, up to about `size` bytes."""
        pending, line = bytearray(), 1
        while True:
            pending += (piece := stream.read1(size or BATCH_BYTES))
            if len(pending) > limits.TEXT_BYTES:
                raise self.too_long(line)
            if piece and b"\n" not in piece:
                continue
            end = pending.rfind(b"\n") + 1 if piece else len(pending)
            text = self.decoded(pending[:end], line)
            del pending[:end]
            text = text.removeprefix("\ufeff") if line == 1 else text
            block = [text.removesuffix("\n")] if text else []
            texts = pl.Series("text", block, pl.String).str.split("\n").explode()
            if text or line == 1:  # an empty input still gives one batch
                yield texts.str.strip_suffix("\r").to_frame().with_row_index("line", line)
            line += len(texts)
            if not piece:
                return

    def read_line_bytes(self, stream: IO[bytes], line: int) -> bytes:
        data = stream.readline(limits.TEXT_BYTES + 1)
        if len(data) > limits.TEXT_BYTES:
            raise self.too_long(line)
        return data

    def decoded(self, data: bytes | bytearray, first_line: int = 1) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line = first_line + data.count(b"\n", 0, error.start)
            raise self.undecodable("UTF-8", line) from None

    def check_width(self, columns: int) -> None:
        if columns > limits.COLUMNS:
            raise self.error(f"it has {columns:,} columns, and the limit is {limits.COLUMNS:,}.")

    def error(self, problem: str, line: int | None = None) -> SortalError:
        return SortalError(f"{self.name}{f', line {line}' if line else ''}: {problem}")

    def too_long(self, line: int | None = None) -> SortalError:
        limit = limits.TEXT_BYTES // limits.MEGABYTE
        return self.error(f"it is over the limit of {limit} MB for one text.", line)

    def undecodable(self, encoding: str, line: int | None = None) -> SortalError:
        advice = "Name its encoding with --encoding or, if it is an archive, unpack it."
        return self.error(f"the bytes are not {encoding} text. {advice}", line)
