"""Reads and writes the streams of gzip and zstd."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import IO, Any

from sortal.errors import SortalError
from sortal.tables import limits
from sortal.tables.formats.source import Source, check_unpacked, peek, size_of

_GZIP_START = b"\x1f\x8b"
_ZSTD_START = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or one to skip
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_WIDEST_WINDOW = 31  # bits, as `zstd --long=31` writes; only what a file uses takes memory


def is_compressed(stream: IO[bytes]) -> bool:
    head = peek(stream, 4)
    return head.startswith(_GZIP_START) or bool(_ZSTD_START.match(head))


@contextmanager
def decompressed(stream: IO[bytes], source: Source) -> Iterator[IO[bytes]]:
    """Yields the content. To seek backwards in it, it is unpacked from its start again."""
    with io.BufferedReader(raw := _Content(stream, source), 1 << 16) as content:
        try:
            yield content
        except SortalError:
            # Damage can look like a bad row, until the checksum at the end is reached.
            while not raw.failed and content.read(1 << 20):
                pass
            raise


class _Content(io.RawIOBase):
    """Gives sortal's errors for damage, and for a file that unpacks to far too much."""

    failed = False

    def __init__(self, stream: IO[bytes], source: Source) -> None:
        self._source, self._limit = source, limits.unpacked_bytes(size_of(stream))
        self._damage: Any
        if peek(stream, 2) == _GZIP_START:
            from isal import igzip, isal_zlib  # three times as fast as zlib

            self._kind, self._damage = "gzip", (EOFError, igzip.BadGzipFile, isal_zlib.error)
            self._file = igzip.IGzipFile(fileobj=stream, mode="rb")
        else:
            zstd = import_module(_ZSTD)
            self._kind, self._damage = "zstd", (EOFError, zstd.ZstdError)
            options = {zstd.DecompressionParameter.window_log_max: _WIDEST_WINDOW}
            self._file = zstd.ZstdFile(stream, options=options)

    def readinto(self, buffer: Any) -> int:
        self.failed = True
        try:
            count: int = self._file.readinto(buffer)
        except self._damage as error:
            problem = f"the {self._kind} file is damaged or cut short ({error})."
            raise self._source.error(problem) from None
        check_unpacked(self._file.tell(), self._limit, self._source)
        self.failed = False
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def compressing(file: IO[bytes], name: str) -> Any:
    """Returns a context for writing to `file`, compressed as the name's ending says."""
    if name.endswith(".gz"):
        from isal import igzip

        return igzip.IGzipFile("", "wb", 2, file, 0)
    if name.endswith(".zst"):
        zstd = import_module(_ZSTD)
        return zstd.ZstdFile(file, "w", options={zstd.CompressionParameter.checksum_flag: 1})
    return nullcontext(file)
