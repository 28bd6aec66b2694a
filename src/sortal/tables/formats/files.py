"""Opens a file, a folder or standard input, and hands it to the reader for its format."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

from sortal.errors import SortalError
from sortal.tables.dataset import Schema
from sortal.tables.forks import check_polars_usable
from sortal.tables.formats import streams
from sortal.tables.formats.delimited import read_delimited
from sortal.tables.formats.fasttext import is_fasttext, read_fasttext
from sortal.tables.formats.jsons import LINES_SUFFIXES, read_json
from sortal.tables.formats.parquet import read_parquet
from sortal.tables.formats.source import Source
from sortal.tables.names import folded
from sortal.tables.reading import Reading
from sortal.tables.table import Table, joined
from sortal.tables.wording import quoted

STANDARD_INPUT = "-"

Piece = TypeVar("Piece")
ParquetReader = Callable[[IO[bytes], Source], Iterator[Piece]]
DelimitedReader = Callable[[IO[bytes], str, Source], Iterator[Piece]]

_HEAD_BYTES = 1 << 16
_BLANK_START = f"its first {_HEAD_BYTES:,} characters are blank. Delete the blank lines."
_JSON_START = re.compile(rb'\s*(\{\s*"|\[\s*[{"])')
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_files(paths: Sequence[str], reading: Reading, schema: Schema | None = None) -> Table:
    return joined([table for path in paths for table in batches(path, reading, schema, whole=True)])


def batches(
    path: str, reading: Reading, schema: Schema | None = None, whole: bool = False
) -> Generator[Table]:
    """At least one batch. With `whole`, they need not be small."""
    return pieces(path, reading, schema, partial(read_parquet, whole=whole), read_delimited)


def pieces(
    path: str,
    reading: Reading,
    schema: Schema | None,
    parquet: ParquetReader[Piece],
    delimited: DelimitedReader[Piece],
) -> Generator[Table | Piece]:
    """As `batches`, with the caller's readers for the two formats that can be read in parts."""
    check_polars_usable()
    name = "standard input" if path == STANDARD_INPUT else path
    source = Source(name, reading, _expected_names(reading, schema or Schema()))
    try:
        with ExitStack() as stack:
            yield from _read(path, source, stack, parquet, delimited)
    except FileNotFoundError as error:
        raise SortalError(f"There is no file {error.filename or quoted(path)}.") from None
    except OSError as error:
        reason = error.strerror or error
        raise SortalError(f"Cannot read {error.filename or name}: {reason}.") from None


def _expected_names(reading: Reading, schema: Schema) -> frozenset[str]:
    names = (*reading.text, *reading.label, *reading.extra, *schema.text, *schema.label)
    return frozenset(map(folded, names))


def _read(
    path: str,
    source: Source,
    stack: ExitStack,
    parquet: ParquetReader[Piece],
    delimited: DelimitedReader[Piece],
) -> Iterator[Table | Piece]:
    if not path or "\0" in path:
        raise FileNotFoundError
    file = Path(path).expanduser() if path.startswith("~/") else Path(path)
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    if path != STANDARD_INPUT and (file.is_dir() or file.suffix.lower() == ".eml"):
        from sortal.tables.formats.folders import read_folder

        return read_folder(file, source)
    stream: IO[bytes]
    stream = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(file.open("rb"))
    if path == STANDARD_INPUT or not stream.seekable():
        stream = streams.spooled(streams.blocks(stream), stack)
    if streams.peek(stream, 2) == b"\x1f\x8b":
        stream = streams.spooled(streams.gunzipped(stream, source), stack)

    start = streams.peek(stream, 4)
    if start == b"PAR1":
        return parquet(stream, source)
    if start in _WORKBOOK_STARTS:
        from sortal.tables.formats.excel import read_excel

        return read_excel(stream, source)
    encoding = source.reading.encoding or ("utf-8" if path == STANDARD_INPUT else None)
    encoding = encoding or streams.encoding_of(stream)
    if encoding is None:
        raise source.error(
            "it is not text, Excel or Parquet. If it is packed by anything but gzip, unpack it; "
            "if it is text, name its encoding with --encoding."
        )
    return _read_text(streams.as_utf8(stream, encoding, source, stack), suffix, source, delimited)


def _read_text(
    stream: IO[bytes], suffix: str, source: Source, delimited: DelimitedReader[Piece]
) -> Iterator[Table | Piece]:
    head = streams.peek(stream, _HEAD_BYTES)
    if not head.strip():
        is_all = len(head) < _HEAD_BYTES
        raise source.error("it is empty, so there are no rows." if is_all else _BLANK_START)
    if suffix in (".xls", ".xlsx") and head.lstrip().startswith(b"<"):
        raise source.error(
            "it is a web page or XML under a workbook's name. Open it in a spreadsheet program, "
            "and save it as .xlsx or CSV."
        )
    may_be_json = suffix not in (".csv", ".tsv") and _JSON_START.match(head)
    if suffix in (".json", *LINES_SUFFIXES) or may_be_json:
        return read_json(stream, suffix, source)
    if is_fasttext(head):
        return read_fasttext(stream, source)
    return delimited(stream, suffix, source)
