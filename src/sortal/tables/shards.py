"""Cuts files into shards that different threads or machines can read, each by itself."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

import numpy as np
import polars as pl

from sortal.errors import SortalError
from sortal.tables.dataset import Schema
from sortal.tables.formats.delimited import read_delimited, read_rows
from sortal.tables.formats.files import explaining_damage, pieces, read_parquet
from sortal.tables.formats.layout import Layout, find_layout
from sortal.tables.formats.source import BATCH_BYTES, Source
from sortal.tables.reading import Reading
from sortal.tables.table import Table, joined

Item = TypeVar("Item")
Result = TypeVar("Result")

SHARD_BYTES = BATCH_BYTES - (1 << 16)  # so that one block of the reader takes a whole shard
_MOST_SLICE_ROWS = 400_000
_LINES_TO_CLOSE = 1_000  # a quote mark that stays open for longer is taken for a stray


class Mapper(Protocol):
    def __call__(
        self, task: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterator[Result]:
        """Returns the task's result for each item, in order."""


@dataclass(frozen=True)
class FileRange:
    """A file range is the rows of a delimited file that start from byte `start` up to `stop`."""

    path: Path
    source: Source
    layout: Layout
    start: int
    stop: int
    guessed: bool  # that a row starts at `start`; only the span before can tell for sure


@dataclass(frozen=True)
class Slice:
    """A slice is a run of consecutive rows of a Parquet file."""

    path: Path
    source: Source
    rows: int


# A table stands for itself where a file can only be read from its start.
Shard = FileRange | Slice | Table


def shards_of(path: str, reading: Reading, schema: Schema | None = None) -> Iterator[Shard]:
    return pieces(path, reading, schema, _slices, _spans)


def first_filled(shards: Iterator[Shard]) -> tuple[Table, Iterator[Shard]]:
    """Returns the first table with rows, or else the last, and all the shards, unconsumed."""
    seen = []
    for shard in shards:
        seen.append(shard)
        if (table := read_shard(shard)[0]).frame.height:
            break
    return table, chain(seen, shards)


def map_shards(
    mapper: Mapper, task: Callable[[int, Table], Result], shards: Iterable[Shard]
) -> Iterator[Result]:
    """`task` gets each shard's number and rows. Every row is in one result, and in order.

    A span that turns out to start inside a row is done again, from where that row ends.
    """
    attempt, end = partial(_attempt, task), 0
    for number, span, outcome, reached in mapper(attempt, enumerate(shards)):
        if span and span.guessed and span.start != end:
            if end >= span.stop:
                continue
            [(_, _, outcome, reached)] = mapper(attempt, [(number, _moved(span, end))])
        if isinstance(outcome, SortalError):
            raise outcome
        end = reached
        yield outcome


def _attempt(
    task: Callable[[int, Table], Any], numbered: tuple[int, Shard]
) -> tuple[int, FileRange | None, Any, int]:
    """An error is handed back, since it means nothing if the shard's start was a wrong guess."""
    number, shard = numbered
    span = shard if isinstance(shard, FileRange) else None
    try:
        table, end = read_shard(shard)
        return number, span, task(number, table), end
    except SortalError as error:
        return number, span, error, 0


def read_shard(shard: Shard) -> tuple[Table, int]:
    """Returns the rows of a shard and, for a delimited file, the byte at which they end."""
    if isinstance(shard, Table):
        return shard, 0
    source = replace(shard.source, cautions=[*shard.source.cautions])
    try:
        with shard.path.open("rb") as stream:
            if isinstance(shard, Slice):
                with explaining_damage(source):
                    frame = pl.scan_parquet(stream).slice(source.rows_read, shard.rows).collect()
                return source.batch(frame), 0
            stream.seek(shard.start)
            return joined([*read_rows(stream, shard.layout, source, shard.stop)]), stream.tell()
    except OSError as error:
        raise SortalError(
            f"Cannot read {shard.path}: {error.strerror or error}. "
            "Every worker must see the data under that name."
        ) from None


def _moved(span: FileRange, start: int) -> FileRange:
    with span.path.open("rb") as stream:
        stream.seek(span.start)
        line = span.layout.line + stream.read(start - span.start).count(b"\n")
    return replace(span, layout=replace(span.layout, line=line), start=start, guessed=False)


def _path_of(stream: IO[bytes]) -> Path | None:
    """Returns the stream's path, or None for a copy that was unpacked, recoded or piped in."""
    return Path(stream.name).resolve() if isinstance(stream, io.BufferedReader) else None


def _spans(stream: IO[bytes], suffix: str, source: Source) -> Iterator[Shard]:
    """Guesses where rows end from the count of quote marks, which is far quicker than parsing."""
    if (path := _path_of(stream)) is None:
        yield from read_delimited(stream, suffix, source)
        return
    layout, block = find_layout(stream, suffix, source), bytearray(min(SHARD_BYTES, 1 << 18))
    first = start = stream.tell()
    quote = ord(layout.dialect.quote or '"')
    while True:
        lines = quotes = 0
        while stream.tell() - start <= SHARD_BYTES - len(block):
            data = np.frombuffer(block, np.uint8)[: stream.readinto(block)]  # type: ignore[attr-defined]
            if not len(data):
                break
            lines += int(np.count_nonzero(data == ord("\n")))
            quotes += int(np.count_nonzero(data == quote))
        for _ in range(_LINES_TO_CLOSE):
            line = source.read_line_bytes(stream, layout.line + lines)
            lines, quotes = lines + 1, quotes + line.count(quote)
            if not line or not layout.dialect.quote or quotes % 2 == 0:
                break
        stop = stream.tell()
        if start < stop or start == first:
            yield FileRange(path, source, layout, start, stop, guessed=start > first)
        if start == stop:
            return
        start, layout = stop, replace(layout, line=layout.line + lines)


def _slices(stream: IO[bytes], source: Source) -> Iterator[Shard]:
    if (path := _path_of(stream)) is None:
        yield from read_parquet(stream, source)
        return
    with explaining_damage(source):
        scan = pl.scan_parquet(stream)
        total, head = scan.select(pl.len()).collect().item(), scan.head(1_000).collect()
    # Each slice decodes its row groups afresh, so slices are larger than spans.
    rows = min(_MOST_SLICE_ROWS, 1 + int(2 * SHARD_BYTES * len(head) / (head.estimated_size() + 1)))
    for start in range(0, total or 1, rows):
        yield Slice(path, replace(source, rows_read=start), rows)
