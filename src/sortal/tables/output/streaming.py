"""Copies a table batch by batch, adding columns."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sortal.cautions import Caution
from sortal.errors import NoColumnError
from sortal.runtime.progress import report
from sortal.tables.assembly import without_extras
from sortal.tables.atomic import check_output, is_device, writing_standard_output
from sortal.tables.cells import series_from, to_texts
from sortal.tables.columns.extraction import inputs_for
from sortal.tables.columns.roles import choose_columns
from sortal.tables.dataset import Inputs, Schema
from sortal.tables.formats.files import STANDARD_INPUT, Reader, pieces
from sortal.tables.formats.source import BATCH_BYTES, BATCH_ROWS, LateColumnError, Source
from sortal.tables.names import folded
from sortal.tables.output.writing import (
    VERBATIM,
    as_delimited,
    as_json_array,
    is_json,
    write_frames,
)
from sortal.tables.reading import Reading
from sortal.tables.shards import Mapper, first_filled, map_shards, read_shard, shards_of
from sortal.tables.table import Table, aligned
from sortal.tables.wording import counted, listed, printable

Add = Callable[[Inputs], Mapping[str, Any]]
Extend = Callable[[pl.DataFrame, Inputs], Iterator[pl.DataFrame]]

_BATCH_CELLS = 1 << 21  # that are added


def rewrite(
    sources: Sequence[str],
    output: Path | None,
    schema: Schema,
    reading: Reading,
    add: Add,
    prefix: str,
    *,
    as_json: bool = False,
    notify: Callable[[str], object] = lambda notice: None,
    mapper: Mapper | None = None,
    width: int = 1,
) -> int:
    """Writes every row of `sources` with the columns that `add` gives, and returns how many.

    Without sources, each line of standard input is a text. Without an output, standard output
    gets CSV or, with `as_json`, one object. A `mapper` shares out the shards of the files that
    can be read in parts. Where `add` gives many columns, that `width` keeps the batches short.
    """
    written, extend = 0, partial(_in_batches, add, prefix, min(BATCH_ROWS, _BATCH_CELLS // width))

    verbatim, notify = is_json(output) if output else as_json, cache(notify)

    def frames(hasty: bool = False) -> Iterator[pl.DataFrame]:
        nonlocal written
        written = 0
        if sources:
            read = shards_of if mapper else partial(pieces, hasty=hasty, verbatim=verbatim)
            extended = _file_rows(read, sources, schema, reading, notify, extend, mapper)
        else:
            typed = Source("standard input", Reading()).lines(sys.stdin.buffer, BATCH_BYTES // 16)
            texts = (lines.drop("line") for lines in typed)
            extended = chain.from_iterable(
                extend(t, without_extras(to_texts(t["text"]), schema)) for t in texts
            )
        for frame in extended:
            if frame.height:
                yield frame
                report(f"Predicted {counted(written := written + frame.height, 'row')}")
        if not written:
            yield frame  # for the header

    if not sources and (extras := schema.categories + schema.numbers):
        notify(f"Taken as missing: {listed(extras)}. To give them, pass a table.")
    if output is not None:
        check_output(output, sources or [STANDARD_INPUT])
        # Finding every column of a JSON file takes a pass of its own. Nearly always the first
        # batch has them all, so that pass is put off wherever the work can be started again.
        hasty = not is_device(output) and all(map(_can_be_reread, sources or [STANDARD_INPUT]))
        try:
            write_frames(frames(hasty), output)
        except (LateColumnError, NoColumnError):
            if not hasty:
                raise
            write_frames(frames(), output)
    elif as_json:
        _print(as_json_array(frames(), b'{"predictions": [', b"]}"), as_json)
    else:
        _print(as_delimited(frames()), as_json)
    return written


def _can_be_reread(source: str) -> bool:
    return source != STANDARD_INPUT and os.path.isfile(source)  # noqa: PTH113 - it never raises


def _file_rows(
    read: Reader,
    sources: Sequence[str],
    model: Schema,
    reading: Reading,
    notify: Callable[[str], object],
    extend: Extend,
    mapper: Mapper | None,
) -> Iterator[pl.DataFrame]:
    opened = partial(read, reading=reading, schema=model)
    files = list(map(opened, sources))
    layouts = []
    for place, source in enumerate(sources if len(sources) > 1 else ()):
        # The header must name the columns of all files, so each is looked at first.
        first = next(files[place])
        layouts.append(read_shard(first)[0].frame.head(0))
        files[place] = opened(source) if _can_be_reread(source) else chain([first], files[place])
    common = aligned(layouts)[0] if layouts else None

    for file in files:
        table, shards = first_filled(file)
        settled, told = reading, set()
        if not settled.text and table.frame.height:
            settled = replace(reading, text=choose_columns(table, reading, model)[1].text)
            if list(map(folded, settled.text)) != list(map(folded, model.text)):
                notify(f"Text of {table.name}: {listed(settled.text)}.")
        first = next(shards)
        sharer = None if isinstance(first, Table) else mapper
        if mapper and not sharer:
            notify(f"Predicted {table.name} here: workers can share only Parquet and UTF-8 CSV.")
        task = partial(_batches_of, model, settled, common, extend, sharer is not None)
        for cautions, rows in map_shards(sharer or map, task, chain([first], shards)):
            for caution in cautions:
                if caution.kind not in told:
                    told.add(caution.kind)
                    notify(caution.message)
            yield from rows


def _batches_of(
    model: Schema,
    reading: Reading,
    common: pl.DataFrame | None,
    extend: Extend,
    in_worker: bool,
    number: int,
    table: Table,
) -> tuple[Sequence[Caution], Iterable[pl.DataFrame]]:
    frame = table.frame if common is None else aligned([common, table.frame])[1]
    frames = extend(frame, inputs_for(table, model, reading))
    if table.verbatim is not None and set(table.frame.columns) <= set(frame.columns):
        frames = _as_written(table.verbatim, frame.columns, frames)
    return table.cautions, list(frames) if in_worker else frames


def _as_written(
    rows: Sequence[bytes], columns: Sequence[str], frames: Iterable[pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """Puts the rows' own JSON in place of their `columns`, which is both exact and fast."""
    start = 0
    for frame in frames:
        own = series_from(VERBATIM, rows[start : (start := start + frame.height)], pl.Object)
        yield pl.DataFrame([own, *frame.get_columns()[len(columns) :]])


def _in_batches(
    add: Add, prefix: str, rows: int, frame: pl.DataFrame, inputs: Inputs
) -> Iterator[pl.DataFrame]:
    for start in range(0, frame.height or 1, rows):  # scores take room for each row
        yield _extended(add, prefix, frame[start : start + rows], inputs.slice(start, start + rows))


def _extended(add: Add, prefix: str, frame: pl.DataFrame, inputs: Inputs) -> pl.DataFrame:
    taken, columns = set(map(folded, frame.columns)), frame.get_columns()
    for name, values in add(inputs).items():
        while folded(name) in taken:
            name = f"{prefix}_{name}"
        taken.add(folded(name))
        are_objects = isinstance(values, np.ndarray) and values.dtype == object
        column = pl.Series(name, values.tolist() if are_objects else values, strict=False)
        if column.dtype == pl.Float32:  # widened directly, 0.9 would show as 0.8999999762
            column = column.cast(pl.String).cast(pl.Float64)
        columns.append(column)
    return pl.DataFrame(columns)


def _print(encoded: Iterator[bytes], as_json: bool) -> None:
    sys.stdout.flush()
    on_terminal = sys.stdout.isatty()
    for piece in encoded:
        if on_terminal:
            piece = printable(piece.decode(), keep="\n\t", as_json=as_json).encode()
        view = memoryview(piece)
        with writing_standard_output():
            while view:  # unbuffered output may take only a part
                view = view[sys.stdout.buffer.write(view) :]
            sys.stdout.buffer.flush()
