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
from sortal.tables.dataset import Schema
from sortal.tables.formats.delimited import read_delimited
from sortal.tables.formats.jsons import LINES_SUFFIXES, read_json
from sortal.tables.formats.source import (
    BATCH_BYTES,
    BATCH_ROWS,
    Source,
    as_utf8,
    blocks,
    encoding_of,
    gunzipped,
    peek,
    spooled,
)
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

_FASTTEXT_LABEL = r"(?:^|\s)__label__\S+"


def read_files(paths: Sequence[str], reading: Reading, schema: Schema | None = None) -> Table:
    return joined([table for path in paths for table in pieces(path, reading, schema, whole=True)])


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


def pieces(
    path: str,
    reading: Reading,
    schema: Schema | None,
    parquet: Reader = read_parquet,
    delimited: Reader = read_delimited,
    whole: bool = False,
) -> Iterator[Any]:
    """Yields at least one `Table`. A caller may bring readers for formats that can be cut up."""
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
        stream = spooled(blocks(stream), stack)
    if peek(stream, 2) == b"\x1f\x8b":
        stream = spooled(gunzipped(stream, source), stack)

    if peek(stream, 4) == b"PAR1":
        return parquet(stream, source)
    if peek(stream, 4) in _WORKBOOK_STARTS:
        from sortal.tables.formats.excel import read_excel

        return read_excel(stream, source)
    encoding = source.reading.encoding
    if not encoding and not piped:
        encoding = encoding_of(peek(stream, BATCH_BYTES))
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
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
    may_be_json = suffix not in (".csv", ".tsv") and _JSON_START.match(head)
    if suffix in (".json", *LINES_SUFFIXES) or may_be_json:
        return read_json(stream, suffix, source)
    if _is_fasttext(head):
        return _read_fasttext(stream, source)
    return delimited(stream, suffix, source)


@contextmanager
def explaining_damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise source.error(f"the Parquet file is damaged or cut short ({reason}).") from None


def _is_fasttext(head: bytes) -> bool:
    """Returns whether lines have fastText's `__label__` words, and are not a table's rows."""
    lines = list(filter(bytes.strip, head.splitlines()))[:20]
    labelled = [re.search(rb"^__label__[^\s,;]+,?(\s|$)| __label__\S+\s*$", line) for line in lines]
    has_header = not labelled[0] and b"\t" in lines[0]
    return sum(map(bool, labelled)) > len(lines) / 2 and not has_header


def _read_fasttext(stream: IO[bytes], source: Source) -> Iterator[Table]:
    start, text = stream.tell(), pl.col("text")
    several = any(
        (f["text"].str.count_matches(_FASTTEXT_LABEL) > 1).any() for f in source.lines(stream)
    )
    stream.seek(start)
    source.details.append("fastText")
    name = pl.element().str.strip_chars().str.strip_prefix("__label__").str.strip_suffix(",")
    labels = text.str.extract_all(_FASTTEXT_LABEL).list.eval(name)
    columns = {
        "text": text.str.replace_all(_FASTTEXT_LABEL, "").str.strip_chars(),
        "label": labels if several else labels.list.first(),
    }
    for lines in source.lines(stream):
        filled = lines.filter(text.str.contains(r"\S"))
        yield source.batch(filled.select(**columns), filled["line"].to_numpy())
