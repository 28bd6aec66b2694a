"""A private folder for what does not fit in memory, and the files in it.

Files are read, never mapped, since mapped pages count as the process's memory.
"""

from __future__ import annotations

import errno
import pickle
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from sortal.errors import SortalError
from sortal.runtime.arrays import Array

# Its input ends when this process does, however that happens. Workers may still be writing.
_SWEEPER = """
import os, shutil, sys, time
sys.stdin.read()
for _ in range(50):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.1)
"""

_shared: dict[Path, Any] = {}


@contextmanager
def private_folder() -> Iterator[Path]:
    """Yields a folder for its owner alone, which is removed even if this process is killed."""
    folder = Path(tempfile.mkdtemp(prefix="sortal-")).resolve()
    sweep = [sys.executable, "-I", "-S", "-c", _SWEEPER, str(folder)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    try:
        with subprocess.Popen(sweep, start_new_session=True, **pipes):
            yield folder
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        if not full or folder not in Path(error.filename or "").parents:
            raise
        raise SortalError(
            f"There is no room left in {folder.parent} for temporary files, which take up to "
            "ten times the size of the text. Set TMPDIR to a folder on a larger disk."
        ) from None
    finally:
        _shared.clear()
        shutil.rmtree(folder, ignore_errors=True)


def save(path: Path, value: object) -> None:
    with _writing(path) as file:
        pickle.dump(value, file, protocol=5)


def load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def share(path: Path, value: object) -> None:
    """Saves what every task of a step needs and none changes. This process keeps it too."""
    _shared.clear()
    save(path, value)
    _shared[path] = value


def shared(path: Path) -> Any:
    """Loads it once for each process, which keeps only the latest."""
    if (value := _shared.get(path)) is None:
        _shared.clear()
        value = _shared[path] = load(path)
    return value


def save_array(path: Path, array: Array) -> None:
    """Saves the array as bare bytes, so that any rows of it can be read."""
    with _writing(path) as file:
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def read_into(out: Array, path: Path, first_row: int = 0) -> Array:
    if out.size:
        with path.open("rb") as file:
            file.seek(int(first_row) * (out.nbytes // len(out)))
            if file.readinto(out.reshape(-1).view(np.uint8).data) != out.nbytes:
                raise SortalError(f"The temporary file {path} was cut short during training.")
    return out


@contextmanager
def _writing(path: Path) -> Iterator[IO[bytes]]:
    """Writes a file whole or not at all, so that a killed worker's task can run again."""
    partial = path.with_name(uuid.uuid4().hex)
    try:
        with partial.open("wb") as file:
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    path.unlink(missing_ok=True)  # or ext4 would first write the new file out to the disk
    partial.replace(path)
