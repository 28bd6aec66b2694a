"""From a file's bytes to a seekable stream of UTF-8, in bounded memory."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO

from sortal.tables import limits
from sortal.tables.formats.source import Source

_BLOCK_BYTES = 1 << 18
# All but Latin-2 and Cyrillic are rare, or would win files that a Windows code page reads better.
_UNLIKELY = ("johab", *(f"iso8859-{part}" for part in (1, 3, 4, 6, 7, 8, 9, 10, 13, 14, 15, 16)))


def encoding_of(data: bytes) -> str | None:
    """None if it does not look like text."""
    import chardet

    return chardet.detect(
        data,
        max_bytes=len(data) or 1,
        prefer_superset=False,  # or ASCII would be called Windows-1252, and Latin-2 Windows-1250
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        exclude_encodings=_UNLIKELY,
    )["encoding"]


def as_utf8(stream: IO[bytes], encoding: str | None, source: Source, stack: ExitStack) -> IO[bytes]:
    """The stream after any byte-order mark, with old Mac line ends made line feeds."""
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


def gunzipped(stream: IO[bytes], source: Source) -> Iterator[bytes]:
    limit = limits.unpacked_bytes(size_of(stream))
    try:
        with gzip.GzipFile(fileobj=stream, mode="rb") as unpacked:
            for block in blocks(unpacked):
                if unpacked.tell() > limit:
                    raise source.error(
                        f"it unpacks to over {limit // limits.MEGABYTE:,} MB, the limit for its "
                        "size. If that is right, unpack it first."
                    )
                yield block
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise source.error(f"the gzip file is damaged or cut short ({error}).") from None


def blocks(stream: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    while block := stream.read(_BLOCK_BYTES):
        yield block + stream.readline(_BLOCK_BYTES)  # so as not to part a return from its feed


def spooled(pieces: Iterable[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(SpooledTemporaryFile(16 << 20))  # noqa: SIM115
    for piece in pieces:  # `writelines` would hold them all in memory
        copy.write(piece)
    copy.seek(0)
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
    """Such a file may still have line feeds, inside its cells."""
    if b"\n" not in head:
        return b"\r" in head
    first, _, rest = head.partition(b"\n")[0].rstrip(b"\r").partition(b"\r")
    return bool(rest) and first.count(b'"') % 2 == 0 and head.count(b"\r") > head.count(b"\n")
