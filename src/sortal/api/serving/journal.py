"""A journal holds corrections, one JSON object a line, which `sortal update` can read."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

from sortal.api.saving import locked
from sortal.tables.atomic import atomic_path

Record = dict[str, Any]

NUMBER = "feedback_number"
FEEDBACK_ENDING = ".feedback.jsonl"  # after the stem of the model's file
_BLOCK = 1 << 16


class Journal:
    """Numbers rise from line to line, whichever process writes.

    They start from the clock, in microseconds, so a model's mark keeps its meaning when lines are
    deleted or the file is moved away. A small file beside it has the number of the last record
    that was saved in a model, which outlives a model that is replaced.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._mark = path.with_name(f".{path.name[:200]}.saved")

    def append(self, record: Record, above: int = 0) -> int:
        """Returns the record's number once it is on disk."""
        with locked(self.path), open(self.path, "a+b", buffering=0, opener=_private) as file:
            size = _mend(file)
            last = _last_number(file)
            if (saved := self._read_mark()) is None:
                self._write_mark(saved := last)
            number = max(last + 1, above + 1, saved + 1, time.time_ns() // 1000)
            line = json.dumps(record | {NUMBER: number}, ensure_ascii=False).encode() + b"\n"
            try:
                while line:
                    line = line[file.write(line) :]
                os.fsync(file.fileno())
                _sync_folder(self.path.parent)
            except OSError:
                file.truncate(size)
                raise
        return number

    def after(self, number: int) -> list[Record]:
        """Oldest first."""
        try:
            with self.path.open("rb") as file:
                return list(takewhile(lambda r: r[NUMBER] > number, _newest_first(file)))[::-1]
        except FileNotFoundError:
            return []

    def saved(self) -> int:
        """Returns the number of the last record that was saved in a model.

        Records that nothing marks came from elsewhere, and all count as saved.
        """
        last = 0
        with suppress(OSError), self.path.open("rb") as file:
            last = _last_number(file)
        mark = self._read_mark()  # second, since `append` makes the mark before its record
        return last if mark is None else mark

    def mark_saved(self, number: int) -> None:
        """Notes that a model's file has held the records up to this one. The mark never falls."""
        with locked(self.path):
            if number > self.saved():
                self._write_mark(number)

    def mend(self) -> None:
        """Removes what a crash left of a line that was never acknowledged."""
        if self.path.exists():
            with locked(self.path), self.path.open("a+b", buffering=0) as file:
                _mend(file)

    def _read_mark(self) -> int | None:
        try:
            return int(self._mark.read_bytes())
        except (OSError, ValueError):
            return None

    def _write_mark(self, number: int) -> None:
        with atomic_path(self._mark) as temporary:
            temporary.write_text(f"{number}\n")


def _last_number(file: IO[bytes]) -> int:
    return int(next(_newest_first(file), {NUMBER: 0})[NUMBER])


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _sync_folder(folder: Path) -> None:
    """A new file's name is not safe until its folder is. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _mend(file: IO[bytes]) -> int:
    """Makes the file end with a whole line. Returns its size."""
    tail = next(_lines_backwards(file))
    if _parsed(tail) is not None:  # an editor dropped the line break
        file.write(b"\n")
    elif tail:
        file.truncate(file.seek(0, os.SEEK_END) - len(tail))
    return file.seek(0, os.SEEK_END)


def _newest_first(file: IO[bytes]) -> Iterator[Record]:
    records = filter(None, map(_parsed, _lines_backwards(file)))
    return (record for record in records if type(record.get(NUMBER)) is int)


def _parsed(line: bytes) -> Record | None:
    with suppress(ValueError):
        if isinstance(record := json.loads(line), dict):
            return record
    return None


def _lines_backwards(file: IO[bytes]) -> Iterator[bytes]:
    """The first is what follows the last line break."""
    end, rest = file.seek(0, os.SEEK_END), b""
    while end:
        start = file.seek(max(0, end - _BLOCK))
        rest, *lines = (file.read(end - start) + rest).split(b"\n")
        yield from reversed(lines)
        end = start
    yield rest
