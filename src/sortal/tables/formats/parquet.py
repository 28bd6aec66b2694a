"""Parquet."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl

from sortal.tables.formats.source import BATCH_BYTES, BATCH_ROWS, Source
from sortal.tables.table import Table


def read_parquet(stream: IO[bytes], source: Source) -> Iterator[Table]:
    with explaining_damage(source):
        scan = pl.scan_parquet(stream)
        rows = None if source.whole else 1_000
        while True:
            frame = scan.slice(source.rows_read, rows).collect()
            yield source.batch(frame)
            if rows is None or frame.height < rows:
                return
            # Each slice decodes its row groups afresh, so slices are larger than other batches.
            rows = min(
                4 * BATCH_ROWS, 1 + int(rows * 8 * BATCH_BYTES / (frame.estimated_size() + 1))
            )


@contextmanager
def explaining_damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise source.error(f"the Parquet file is damaged or cut short ({reason}).") from None
