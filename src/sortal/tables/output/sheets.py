"""Keeps a sheet that a person has filled in from being replaced.

A hidden file beside the sheet holds the checksum of what was written. The sheet's time would not
do, since copying, syncing and version control all change it.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from sortal.errors import SortalError
from sortal.tables.atomic import atomic_path


def refuse_edited(path: Path, *, to_fill_in: bool = True) -> None:
    """Refuses to replace an edited sheet. A new sheet also spares a file of unknown origin."""
    written = None
    with suppress(OSError):
        written = _record_of(path).read_bytes().strip()
    if (written is None and not to_fill_in) or not path.is_file() or not path.stat().st_size:
        return
    if written is None or written != checksum_of(path):
        state = "was edited after it was written" if written else "already exists"
        raise SortalError(
            f"{path} {state}, and may hold your corrections. Choose another name, or delete it."
        )


def checksum_of(path: Path) -> bytes | None:
    """Returns a file's SHA-256 in hexadecimal, or None for a device or an unreadable file."""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest().encode()
    return None


def record(path: Path, checksum: bytes | None) -> None:
    """Notes the checksum of a new sheet or, given None, that the file is no longer a sheet."""
    with suppress(OSError, SortalError):  # without its record a sheet is only spared more often
        if checksum is None:
            _record_of(path).unlink()
        else:
            with atomic_path(_record_of(path)) as temporary:
                temporary.write_bytes(checksum + b"\n")


def _record_of(path: Path) -> Path:
    real = Path(os.path.realpath(path))
    return real.with_name(f".{real.name[:200]}.sha256")
