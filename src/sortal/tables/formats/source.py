"""Turns one input's bytes into seekable UTF-8 and batches of rows, in bounded memory."""

from __future__ import annotations

import codecs
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from lzma import LZMAError
from pathlib import PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import polars as pl

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.runtime.arrays import Array
from sortal.tables import limits
from sortal.tables.atomic import explaining_full_temporary_folder
from sortal.tables.dataset import Origins
from sortal.tables.reading import Reading
from sortal.tables.table import Table
from sortal.tables.wording import listed, quoted

BATCH_BYTES = 8 << 20
BATCH_ROWS = 50_000
_BLOCK_BYTES = 1 << 18
_WORKBOOK_PART = re.compile(r"xl/|mimetype$")
_BESIDE_THE_DATA = re.compile(
    r"(?i)(^|/)(\.[^./]|__MACOSX/|(readme|licen[cs]e)[^/]*$)|\.(md|pdf)$|/$"
)
# All but Latin-2 and Cyrillic are rare, or would win files that a Windows code page reads better.
_UNLIKELY = ("johab", *(f"iso8859-{part}" for part in (1, 3, 4, 6, 7, 8, 9, 10, 13, 14, 15, 16)))


class LateColumnError(Exception):
    """A file that was read in haste has a column or a type that its first batch lacks."""


@dataclass
class Source:
    name: str
    reading: Reading
    expected: frozenset[str] = frozenset()  # folded names that the user or the model gave
    whole: bool = False  # whether all rows will be held at once, so that batches need not be small
    for_model: bool = False  # whether the rows go to a model that exists
    hasty: bool = False  # whether to trust the first batch's columns, and raise `LateColumnError`
    verbatim: bool = False  # whether rows of JSON are wanted as they were written, too
    repeated: frozenset[str] = frozenset()  # the headings that stand over several columns
    details: list[str] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)
    rows_read: int = 0

    def batch(self, frame: pl.DataFrame, lines: Array | Sequence[int] | None = None) -> Table:
        rows = np.arange(self.rows_read, self.rows_read + frame.height)
        self.rows_read += frame.height
        line_numbers = None if lines is None else np.asarray(lines, np.int64)
        origins = Origins(rows, (self.name,), np.zeros(frame.height, np.int32), line_numbers)
        told = tuple(self.details), tuple(self.cautions)
        return Table(frame, origins, self.name, *told, repeated=self.repeated)

    def caution(self, kind: str, message: str) -> None:
        """Keeps the first caution of each kind, since later batches would repeat it."""
        if all(caution.kind != kind for caution in self.cautions):
            self.cautions.append(Caution(kind, message))

    def lines(self, stream: Any, size: int | None = None) -> Iterator[pl.DataFrame]:
        """Yields batches of `line` and `text`: whatever has arrived, up to about `size` bytes."""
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

    def byte_lines(self, stream: IO[bytes]) -> Iterator[tuple[int, list[bytes]]]:
        """Yields at least one batch of lines with their ends, each with its first line's number."""
        line, size = 1, BATCH_BYTES
        while (lines := io.BytesIO(stream.read(size)).readlines()) or line == 1:
            if lines and not lines[-1].endswith(b"\n"):
                lines[-1] += self.read_line_bytes(stream, line + len(lines) - 1)
            yield line, lines
            line += len(lines) or 1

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


def encoding_of(data: bytes) -> str | None:
    """Returns the likeliest encoding, or None if the data does not look like text."""
    import chardet

    return chardet.detect(
        data,
        max_bytes=len(data) or 1,
        prefer_superset=False,  # or ASCII would be called Windows-1252, and Latin-2 Windows-1250
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        exclude_encodings=_UNLIKELY,
    )["encoding"]


def is_plain_utf8(data: bytes) -> bool:
    """Spares loading chardet. UTF-16 and ISO-2022 are valid UTF-8 too, but have these bytes."""
    with suppress(UnicodeDecodeError):
        return not (b"\0" in data or b"\x1b" in data) and (data.isascii() or bool(data.decode()))
    return False


def as_utf8(stream: IO[bytes], encoding: str | None, source: Source, stack: ExitStack) -> IO[bytes]:
    """Returns the stream after any byte-order mark, with old Mac line ends made line feeds."""
    if encoding and codecs.lookup(encoding).name not in ("ascii", "utf-8", "utf-8-sig"):
        source.details.append(encoding)
        try:
            stream = spooled(map(str.encode, codecs.iterdecode(blocks(stream), encoding)), stack)
        except UnicodeError:
            raise source.undecodable(encoding) from None
    head = peek(stream, _BLOCK_BYTES)
    if _ends_lines_in_returns(head):
        fed = (block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for block in blocks(stream))
        stream = spooled(fed, stack)
    stream.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
    return stream


def unzipped(stream: IO[bytes], source: Source, stack: ExitStack) -> tuple[IO[bytes], str] | None:
    """Returns the one table in a zip file and its name, or None if the file is a workbook."""
    limit = limits.unpacked_bytes(size_of(stream))
    try:
        with zipfile.ZipFile(stream) as archive:
            if any(map(_WORKBOOK_PART.match, archive.namelist())):
                stream.seek(0)
                return None
            names = [name for name in archive.namelist() if not _BESIDE_THE_DATA.search(name)]
            if len(names) != 1:
                held = listed(list(map(quoted, names)), 5) or "no table"
                raise source.error(f"the zip file holds {held}. Unpack it, and name what to read.")
            source.details.append(name := PurePosixPath(names[0]).name)
            with archive.open(names[0]) as unpacked:
                return spooled(_blocks_within(limit, unpacked, source), stack), name
    except (zipfile.BadZipFile, EOFError, zlib.error, LZMAError, RuntimeError, UnicodeError):
        raise source.error(
            "it is not a workbook or zip file that can be read: it is damaged, is cut short, has "
            "a password or is packed in a rare way. Copy it again, or unpack it."
        ) from None


def _blocks_within(limit: int, unpacked: Any, source: Source) -> Iterator[bytes]:
    for block in blocks(unpacked):
        check_unpacked(unpacked.tell(), limit, source)
        yield block


def check_unpacked(size: int, limit: int, source: Source) -> None:
    if size > limit:
        raise source.error(
            f"it unpacks to over {limit // limits.MEGABYTE:,} MB, the limit for its "
            "size. If that is right, unpack it first."
        )


def blocks(stream: IO[bytes]) -> Iterator[bytes]:
    while block := stream.read(_BLOCK_BYTES):
        yield block + stream.readline(_BLOCK_BYTES)  # so as not to part a return from its feed


def spooled(pieces: Iterable[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(SpooledTemporaryFile(16 << 20))  # noqa: SIM115
    with explaining_full_temporary_folder():
        try:
            for piece in pieces:  # `writelines` would hold them all in memory
                copy.write(piece)
            copy.seek(0)
        except OSError:
            copy.close()  # here, since it flushes and may fail again
            raise
    return copy


def peek(stream: IO[bytes], size: int) -> bytes:
    start = stream.tell()
    head = stream.read(size)
    stream.seek(start)
    return head


def size_of(stream: IO[bytes]) -> int:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    return size


def _ends_lines_in_returns(head: bytes) -> bool:
    """Returns whether returns end the lines. Such a file may still have line feeds in its cells."""
    if b"\n" not in head:
        return b"\r" in head
    first, _, rest = head.partition(b"\n")[0].rstrip(b"\r").partition(b"\r")
    return bool(rest) and first.count(b'"') % 2 == 0 and head.count(b"\r") > head.count(b"\n")
