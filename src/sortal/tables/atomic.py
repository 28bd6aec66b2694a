"""An atomic write either finishes or leaves the old file whole."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sortal.errors import SortalError

PathLike = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_scratch: set[Path] = set()


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuses, before any work is done, a path that cannot be written or that is an input."""
    with explaining_write_errors(path):
        target = Path(os.path.realpath(path))
        if target.is_dir():
            raise SortalError(f"Cannot write {path}: it is a folder. Name a file.")
        if not target.parent.is_dir():
            raise SortalError(f"Cannot write {path}: there is no folder {target.parent}.")
        for source in inputs if target.is_file() else ():
            with suppress(OSError):  # a missing input is reported when it is read
                status = os.fstat(0) if source == "-" else Path(source).stat()
                if os.path.samestat(target.stat(), status):
                    raise SortalError(f"The output {path} is also an input. Choose another name.")
        needed = [target] if is_device(Path(path)) else [target, target.parent]
        if not all(os.access(place, os.W_OK) for place in needed if place.exists()):
            raise SortalError(f"Cannot write {path}: permission denied.")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    check_output(path)
    with explaining_write_errors(path):
        if is_device(Path(path)):  # such as /dev/null, which must not be replaced
            yield Path(path)
            return
        target = Path(os.path.realpath(path))  # write through a link, not over it
        with scratch_path(target.parent, target.suffix[:20]) as temporary:
            temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            status = (target if target.exists() else temporary).stat()
            yield temporary
            with temporary.open("rb+") as written:
                _copy_access(status, temporary)
                os.fsync(written.fileno())
            temporary.replace(target)
    with suppress(OSError):  # the file is replaced, so it is too late to fail
        sync_folder(target.parent)


@contextmanager
def scratch_path(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yields an unused hidden name. A file or folder of that name is removed after the block."""
    path = folder / f".sortal-{secrets.token_hex(6)}{suffix}"
    _scratch.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _scratch.discard(path)


def remove_scratch() -> None:
    """Removes every unfinished file, for a process that must end without unwinding."""
    for path in _scratch.copy():
        _remove(path)


def sync_folder(folder: Path) -> None:
    """Makes the names of a folder's new files survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def explaining_full_temporary_folder() -> Iterator[None]:
    """Names the temporary folder if a write finds no room, unless it names another place."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        folder = tempfile.gettempdir()
        if error.filename and not Path(error.filename).is_relative_to(folder):
            raise SortalError(f"Cannot write {error.filename}: {error.strerror}.") from None
        raise SortalError(
            f"There is no room left in {folder} for temporary files ({error.strerror}). "
            "Set TMPDIR to a folder on a larger disk."
        ) from None


@contextmanager
def writing_standard_output() -> Iterator[None]:
    """Names standard output if a write finds no room. A closed pipe is raised as it is."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        with Path(os.devnull).open("wb") as nowhere:  # or what is buffered would fail again at exit
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        raise SortalError(f"Cannot write to standard output: {error.strerror}.") from None


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _copy_access(status: os.stat_result, path: Path) -> None:
    """Gives a file the owner, group and mode in `status`, as far as the system allows."""
    if hasattr(os, "chown"):
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):  # only root may give a file away
                os.chown(path, owner, group)
    path.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def explaining_write_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SortalError(f"Cannot write {path}: {error.strerror or error}.") from None


def is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()
