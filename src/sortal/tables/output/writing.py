"""Writes batches of rows as CSV, TSV, JSON, Parquet or Excel, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from sortal.errors import SortalError
from sortal.runtime.forks import check_polars_usable
from sortal.tables.atomic import atomic_path, scratch_path
from sortal.tables.cells import as_text, escape_formulas, json_text, series_from
from sortal.tables.formats.compression import compressing
from sortal.tables.names import uncompressed_name
from sortal.tables.output import sheets
from sortal.tables.table import frame_from

Frames = Iterable[pl.DataFrame]  # at least one, all with the same columns
Encoder = Callable[[Frames], Iterator[bytes]]

VERBATIM = "\0verbatim"  # a column of JSON objects, to which a JSON writer adds the other columns
_BRACE, _QUOTE = b'}"'
_GROUP_ROWS, _GROUP_BYTES = 20_000, 16 << 20  # the most in a row group of a Parquet file


def write_table(
    columns: Mapping[str, Any] | pl.DataFrame, path: str | Path, *, to_fill_in: bool = False
) -> None:
    """Writes a table that fits in memory, in the format that its name gives."""
    check_polars_usable()
    frame = columns if isinstance(columns, pl.DataFrame) else frame_from(list(columns.items()))
    write_frames([frame], Path(path), to_fill_in=to_fill_in)


def write_frames(frames: Frames, path: Path, *, to_fill_in: bool = False) -> None:
    """Writes batches of rows. A sheet that is `to_fill_in` is never replaced once it is edited."""
    write = writer_for(path)
    sheets.refuse_edited(path, to_fill_in=to_fill_in)
    with atomic_path(path) as temporary:
        write(frames, temporary)
        sheets.refuse_edited(path, to_fill_in=to_fill_in)  # again, as writing may take long
        checksum = sheets.checksum_of(temporary) if to_fill_in else None
    sheets.record(path, checksum)


def check_sheet(path: Path) -> None:
    """Refuses, before any work is done, a name that a sheet to fill in may not take."""
    writer_for(path)
    sheets.refuse_edited(path)


def writer_for(
    path: Path, choices: Mapping[str, Sequence[str]] | None = None
) -> Callable[[Frames, Path], None]:
    """Returns the writer for a file's name, and refuses a name that gives no format.

    A workbook gives each column in `choices` a drop-down of its values.
    """
    name = path.name.lower()
    if name.endswith(".xlsx"):
        from sortal.tables.output.workbooks import write_workbook

        return lambda frames, path: write_workbook(_with_header(frames), path, choices or {})
    if name.endswith(".parquet"):
        return _write_parquet
    encode = _encoder_for(path)
    if encode is None:
        raise SortalError(
            f"Cannot tell a format from the name {path}. "
            "End it with .csv, .tsv, .jsonl, .json, .parquet or .xlsx."
        )
    return partial(_write_encoded, encode, name)


def is_json(path: Path) -> bool:
    return _encoder_for(path) in (as_json_lines, as_json_array)


def _encoder_for(path: Path) -> Encoder | None:
    return _ENCODERS.get(Path(uncompressed_name(path.name.lower())).suffix)


def _with_header(frames: Frames) -> Iterator[pl.DataFrame]:
    for number, frame in enumerate(frames):
        if not number:
            yield pl.DataFrame([frame.columns], orient="row")
        yield frame


def as_delimited(frames: Frames, separator: str = ",") -> Iterator[bytes]:
    """Yields CSV bytes for Python to write, since polars disguises a closed pipe or a full disk."""
    for frame in _with_header(frames):
        flat = pl.DataFrame([c if c.dtype.is_numeric() else as_text(c) for c in frame])
        # polars would write an empty string as two quote marks.
        flat = escape_formulas(flat).with_columns(pl.col(pl.String).replace("", None))
        yield flat.write_csv(separator=separator, include_header=False).encode()


def as_json_lines(frames: Frames) -> Iterator[bytes]:
    for frame in frames:
        if VERBATIM in frame.columns:
            [added] = as_json_lines([frame.drop(VERBATIM)])
            yield b"".join(_merged(frame[VERBATIM].to_list(), added.splitlines(keepends=True)))
        elif any(dtype in (pl.Object, pl.Binary) for dtype in frame.dtypes):
            rows = map(json_text, frame.iter_rows(named=True))
            yield "".join(f"{row}\n" for row in rows).encode(errors="backslashreplace")
        else:
            yield frame.write_ndjson().encode()


def _merged(firsts: Iterable[bytes], seconds: Iterable[bytes]) -> Iterator[bytes]:
    """Yields in pieces, for each pair of JSON objects, one with the fields of both."""
    for first, second in zip(firsts, seconds, strict=True):
        yield first[: first.rindex(_BRACE)]
        yield b"," + second[1:] if _QUOTE in first else second[1:]  # `first` may be empty


def as_json_array(frames: Frames, before: bytes = b"[", after: bytes = b"]") -> Iterator[bytes]:
    started = False
    for lines in filter(None, as_json_lines(frames)):
        yield (b"," if started else before) + b"\n" + lines[:-1].replace(b"\n", b",\n")
        started = True
    yield (b"\n" if started else before) + after + b"\n"


def _write_encoded(encode: Encoder, name: str, frames: Frames, path: Path) -> None:
    with path.open("wb") as file, compressing(file, name) as output:
        output.writelines(encode(frames))


def _write_parquet(frames: Frames, path: Path) -> None:
    """polars cannot append to a Parquet file, but it can stream many small files into one."""
    with scratch_path(path.parent) as folder:
        folder.mkdir(0o700)
        parts, rows, size = [], 0, 1
        try:
            for number, frame in enumerate(frames):
                parts.append(Path(folder, f"{number}.arrow"))
                frame = pl.DataFrame([_without_objects(column) for column in frame])
                frame.write_ipc(parts[-1])
                rows, size = rows + frame.height, size + parts[-1].stat().st_size
            # Relaxed, since a batch of empty lists does not know what they are lists of.
            scans = [pl.scan_ipc(part, glob=False, hive_partitioning=False) for part in parts]
            whole = pl.concat(scans, how="vertical_relaxed", parallel=False)
            group_rows = min(_GROUP_ROWS, 1 + rows * _GROUP_BYTES // size)
            whole.sink_parquet(path, compression_level=1, row_group_size=group_rows)
        except pl.exceptions.PolarsError as error:  # how it reports a full disk
            raise OSError(str(error)) from None


def _without_objects(column: pl.Series) -> pl.Series:
    if column.dtype != pl.Object:
        return column
    texts = [v if v is None or isinstance(v, str) else json_text(v) for v in column.to_list()]
    return series_from(column.name, texts, pl.String)


_ENCODERS: dict[str, Encoder] = {
    **dict.fromkeys(("", ".csv", ".txt"), as_delimited),
    ".tsv": partial(as_delimited, separator="\t"),
    **dict.fromkeys((".jsonl", ".ndjson"), as_json_lines),
    ".json": as_json_array,
}
