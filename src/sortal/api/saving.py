"""Saves models so that training and updates of one file do not overwrite each other."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from sortal.api.model import Model, load
from sortal.errors import SortalError
from sortal.model import file
from sortal.model.fitted import FittedModel
from sortal.runtime.progress import report
from sortal.tables.atomic import PathLike, check_output


@contextmanager
def editing(path: PathLike, output: PathLike | None = None) -> Iterator[Model]:
    """Yields the saved model, which no other process can update until the block ends.

    If the block changes it and raises nothing, it is saved: in place, or to `output`.
    """
    target = path if output is None else output
    if not Path(path).is_file():
        file.load(path)  # for its message, before a lock is left beside nothing
    check_output(target)
    is_device = Path(target).exists() and not Path(target).is_file()
    with nullcontext() if is_device else locked(target):
        model = load(path)
        before = model.fitted
        yield model
        if model.fitted is not before:
            model.save(target)


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Waits for other updates of this file. The system frees the lock of a killed process."""
    from filelock import FileLock, Timeout

    real = Path(os.path.realpath(path))
    lock = FileLock(real.with_name(f".{real.name[:200]}.lock"))
    try:
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.5)
            except Timeout:
                report("Waiting for another update of this model")
    except OSError as error:
        raise SortalError(f"Cannot lock {path}: {error.strerror or error}.") from None
    try:
        yield
    finally:
        lock.release()


def save_trained(model: Model, path: PathLike, *, named: bool = True) -> bool:
    """Saves the model unless that would trade a working promise for an empty one, and says which.

    It waits for any update of the file, which would otherwise overwrite this model.
    """
    with locked(path) if Path(path).is_file() else nullcontext():
        if not named:
            refuse_to_replace_updated(path)
        if has_empty_promise(model):
            old = _model_in(path)
            if old and old.promise and old.promise.accepts_some:
                return False
        model.save(path)
    return True


def has_empty_promise(model: Model) -> bool:
    promise = model.fitted.promise
    return promise is not None and not promise.accepts_some


def refuse_to_replace_updated(path: PathLike) -> None:
    """Guards a name that the user did not choose: what updates taught is in no training file."""
    if (old := _model_in(path)) and old.card.updates:
        raise SortalError(
            f"{path} has learned from updates, which training would throw away. "
            f"Name another file with -o, or pass -o {path} to replace it."
        )


def _model_in(path: PathLike) -> FittedModel | None:
    with suppress(SortalError):  # there is no model to lose
        return file.load(path) if Path(path).is_file() else None
    return None
