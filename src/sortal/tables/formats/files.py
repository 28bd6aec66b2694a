"""Opens a file, a folder or standard input, and hands it to the reader for its format."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from sortal.errors import SortalError
from sortal.tables.dataset import Schema
from sortal.tables.formats import streams
from sortal.tables.formats.delimited import read_delimited
from sortal.tables.formats.fasttext import is_fasttext, read_fasttext
from sortal.tables.formats.jsons import LINES_SUFFIXES, read_json
from sortal.tables.formats.parquet import read_parquet
from sortal.tables.formats.source import BATCH_BYTES, Source
from sortal.tables.names import folded
from sortal.tables.reading import Reading
from sortal.tables.table import Table, joined
from sortal.tables.values import check_polars_usable
from sortal.tables.wording import quoted

STANDARD_INPUT = "-"

Reader = Callable[..., Iterator[Any]]

_HEAD_BYTES = 1 << 16
_BLANK_START = f"its first {_HEAD_BYTES:,} characters are blank. Delete the blank lines."
_JSON_START = re.compile(rb'\s*(\{\s*"|\[\s*[{"])')
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_files(paths: Sequence[str], reading: Reading, schema: Schema | None = None) -> Table:
    return joined([table for path in paths for table in pieces(path, reading, schema, whole=True)])


def pieces(
    path: str,
    reading: Reading,
    schema: Schema | None,
    parquet: Reader = read_parquet,
    delimited: Reader = read_delimited,
    whole: bool = False,
) -> Iterator[Any]:
    """At least one `Table`. A caller may bring readers for the formats that can be cut up."""
    check_polars_usable()
    name, schema = "standard input" if path == STANDARD_INPUT else path, schema or Schema()
    expected = (*reading.text, *reading.label, *reading.extra, *schema.text, *schema.label)
    source = Source(name, reading, frozenset(map(folded, expected)), whole)
    try:
        "text".encode(reading.encoding or "utf-8")
    except (LookupError, ValueError):
        raise source.error(f"there is no encoding {reading.encoding!r}. Try cp1252.") from None
    try:
        with ExitStack() as stack:
            yield from _read(path, source, stack, parquet, delimited)
    except FileNotFoundError as error:
        raise SortalError(f"There is no file {error.filename or quoted(path)}.") from None
    except OSError as error:
        reason = error.strerror or error
        raise SortalError(f"Cannot read {error.filename or name}: {reason}.") from None


def _read(
    path: str, source: Source, stack: ExitStack, parquet: Reader, delimited: Reader
) -> Iterator[Any]:
    if not path or "\0" in path:
        raise FileNotFoundError
    file = Path(path).expanduser() if path.startswith("~/") else Path(path)
    piped = path == STANDARD_INPUT
    if not piped and (file.is_dir() or file.suffix.lower() == ".eml"):
        from sortal.tables.formats.folders import read_folder

        return read_folder(file, source)
    stream: IO[bytes] = sys.stdin.buffer if piped else stack.enter_context(file.open("rb"))
    if piped or not stream.seekable():
        stream = streams.spooled(streams.blocks(stream), stack)
    if streams.peek(stream, 2) == b"\x1f\x8b":
        stream = streams.spooled(streams.gunzipped(stream, source), stack)

    if streams.peek(stream, 4) == b"PAR1":
        return parquet(stream, source)
    if streams.peek(stream, 4) in _WORKBOOK_STARTS:
        from sortal.tables.formats.excel import read_excel

        return read_excel(stream, source)
    encoding = source.reading.encoding
    if not encoding and not piped:
        encoding = streams.encoding_of(streams.peek(stream, BATCH_BYTES))
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    return _read_text(streams.as_utf8(stream, encoding, source, stack), suffix, source, delimited)


def _read_text(stream: IO[bytes], suffix: str, source: Source, delimited: Reader) -> Iterator[Any]:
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
