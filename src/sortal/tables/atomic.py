"""An atomic write either finishes or leaves the old file whole."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sortal.errors import SortalError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuses, before any work is done, a path that cannot be written or that is an input."""
    with _explained(path):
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
        needed = [target] if _is_device(Path(path)) else [target, target.parent]
        if not all(os.access(place, os.W_OK) for place in needed if place.exists()):
            raise SortalError(f"Cannot write {path}: permission denied.")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    check_output(path)
    with _explained(path):
        if _is_device(Path(path)):  # such as /dev/null, which must not be replaced
            yield Path(path)
            return
        target = Path(os.path.realpath(path))  # write through a link, not over it
        temporary = target.with_name(f".sortal-{secrets.token_hex(6)}{target.suffix[:20]}")
        try:
            temporary.touch(exist_ok=False)
            mode = (target if target.exists() else temporary).stat().st_mode
            if target.exists():  # before writing, so that private data is never exposed
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.chmod(mode)  # again, as some writers replace the file they are given
            temporary.replace(target)
        finally:
            with suppress(OSError):
                temporary.unlink()


@contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SortalError(f"Cannot write {path}: {error.strerror or error}.") from None


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()
