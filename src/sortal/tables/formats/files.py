"""Opens a file, a folder or standard input, and hands it to the reader for its format."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from sortal.errors import SortalError
from sortal.runtime.forks import check_polars_usable
from sortal.tables.columns.roles import flattened
from sortal.tables.dataset import Schema
from sortal.tables.formats.compression import decompressed, is_compressed
from sortal.tables.formats.delimited import read_delimited
from sortal.tables.formats.fasttext import label_pattern, read_fasttext
from sortal.tables.formats.foreign import refuse_foreign
from sortal.tables.formats.jsons import LINES_SUFFIXES, read_json
from sortal.tables.formats.mbox import starts_a_mailbox
from sortal.tables.formats.source import (
    BATCH_BYTES,
    BATCH_ROWS,
    Source,
    as_utf8,
    blocks,
    encoding_of,
    is_plain_utf8,
    peek,
    spooled,
    unzipped,
)
from sortal.tables.names import folded, uncompressed_name
from sortal.tables.reading import Reading
from sortal.tables.table import Table, joined
from sortal.tables.wording import quoted

STANDARD_INPUT = "-"

Reader = Callable[..., Iterator[Any]]

_HEAD_BYTES = 1 << 16
_BLANK_START = f"its first {_HEAD_BYTES:,} characters are blank. Delete the blank lines."
_JSON_START = re.compile(rb'\s*(\{\s*"|\[\s*[{"])')
_RASA_START = re.compile(rb"(\s*+(#|---|version:).*+)*+\s*nlu:\s*\n")
_ZIP_START = b"PK\x03\x04"
_WORKBOOK_STARTS = (_ZIP_START, b"\xd0\xcf\x11\xe0")


def read_files(paths: Sequence[str], reading: Reading, schema: Schema | None = None) -> Table:
    """Returns the files' rows, with the columns that were found in nested data after their own."""
    tables = [table for path in paths for table in pieces(path, reading, schema, whole=True)]
    return flattened(joined(tables), reading, schema)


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
                4 * BATCH_ROWS, 1 + int(rows * 4 * BATCH_BYTES / (frame.estimated_size() + 1))
            )


def pieces(
    path: str,
    reading: Reading,
    schema: Schema | None,
    parquet: Reader = read_parquet,
    delimited: Reader = read_delimited,
    **wishes: Any,
) -> Iterator[Any]:
    """Yields at least one `Table`. A caller may bring readers for formats that can be cut up.

    The `wishes` are fields of `Source`.
    """
    check_polars_usable()
    name = "standard input" if path == STANDARD_INPUT else path
    for_model, schema = schema is not None, schema or Schema()
    expected = (*reading.text, *reading.label, *reading.extra, *schema.text, *schema.label)
    expected += schema.categories + schema.numbers  # these may be an e-mail's headers
    source = Source(name, reading, frozenset(map(folded, expected)), for_model=for_model, **wishes)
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
        stream = spooled(blocks(stream), stack)
    name = file.name
    if peek(stream, 4) == _ZIP_START:
        stream, name = unzipped(stream, source, stack) or (stream, name)
    suffix = Path(uncompressed_name(name.lower())).suffix
    if is_compressed(stream):
        stream = stack.enter_context(decompressed(stream, source))
        if not _may_be_json(peek(stream, _HEAD_BYTES), suffix):  # other readers often seek back
            stream = spooled(blocks(stream), stack)

    if peek(stream, 4) == b"PAR1":
        return parquet(stream, source)
    if peek(stream, 4) in _WORKBOOK_STARTS:
        from sortal.tables.formats.excel import read_excel

        return read_excel(stream, source)
    refuse_foreign(peek(stream, _HEAD_BYTES), source, is_text=False)
    is_named_mailbox = uncompressed_name(file.name.lower()).endswith(".mbox")
    if is_named_mailbox or starts_a_mailbox(peek(stream, _HEAD_BYTES)):
        from sortal.tables.formats.folders import read_mbox

        return read_mbox(stream, source)  # undecoded, as each e-mail has its own charset
    encoding = source.reading.encoding
    if not encoding and not piped and not is_plain_utf8(sample := peek(stream, BATCH_BYTES)):
        encoding = encoding_of(sample)
    return _read_text(as_utf8(stream, encoding, source, stack), suffix, source, delimited)


def _read_text(stream: IO[bytes], suffix: str, source: Source, delimited: Reader) -> Iterator[Any]:
    head = peek(stream, _HEAD_BYTES)
    if not head.strip():
        is_all = len(head) < _HEAD_BYTES
        raise source.error("it is empty, so there are no rows." if is_all else _BLANK_START)
    if suffix in (".xls", ".xlsx") and head.lstrip().startswith(b"<"):
        raise source.error(
            "it is a web page or XML under a workbook's name. Open it in a spreadsheet program, "
            "and save it as .xlsx or CSV."
        )
    refuse_foreign(head, source, is_text=True)
    if suffix in (".yml", ".yaml") or _RASA_START.match(head):
        from sortal.tables.formats.rasa import read_rasa

        return read_rasa(stream, source)
    if suffix in (".json", *LINES_SUFFIXES) or _may_be_json(head, suffix):
        return read_json(stream, suffix, source)
    if pattern := label_pattern(head, suffix):
        return read_fasttext(stream, pattern, source)
    return delimited(stream, suffix, source)


def _may_be_json(head: bytes, suffix: str) -> bool:
    return suffix not in (".csv", ".tsv") and bool(_JSON_START.match(head))


@contextmanager
def explaining_damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise source.error(f"the Parquet file is damaged or cut short ({reason}).") from None
