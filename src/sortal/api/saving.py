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
from sortal.tables.atomic import PathLike, check_output, is_device
from sortal.tables.names import folded
from sortal.tables.wording import listed, quoted


@contextmanager
def editing(path: PathLike, output: PathLike | None = None) -> Iterator[Model]:
    """Yields the saved model, which no other process can update until the block ends.

    If the block changes it and raises nothing, it is saved: in place, or to `output`.
    """
    target = path if output is None else output
    if not Path(path).is_file():
        file.load(path)  # for its message, before a lock is left beside nothing
    check_output(target)
    with nullcontext() if is_device(Path(target)) else locked(target):
        model = load(path)
        before = model.fitted
        yield model
        if model.fitted is not before:
            model.save(target)


@contextmanager
def locked(path: PathLike, busy: str = "") -> Iterator[None]:
    """Waits for other updates of this file or, given the message `busy`, raises it.

    The system frees the lock of a killed process.
    """
    from filelock import FileLock, Timeout

    real = Path(os.path.realpath(path))
    lock = FileLock(real.with_name(f".{real.name[:200]}.lock"))
    try:
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.5)
            except Timeout:
                if busy:
                    raise SortalError(busy) from None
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
            refuse_to_lose_model(path, model)
        if has_empty_promise(model):
            old = _model_in(path)
            if old and old.promise and old.promise.accepts_some:
                return False
        model.save(path)
    return True


def has_empty_promise(model: Model) -> bool:
    promise = model.fitted.promise
    return promise is not None and not promise.accepts_some


def refuse_to_lose_model(path: PathLike, new: Model | None = None) -> None:
    """Guards a name that the user did not choose: only a retrained model may take it over."""
    if (old := _model_in(path)) is None:
        return
    if old.card.updates:
        reason = "has learned from updates, which training would throw away"
    elif new is not None and (differences := _differences(old, new.fitted)):
        reason = f"holds a model with other {differences}"
    else:
        return
    raise SortalError(
        f"{path} {reason}. Name another file with -o, or pass -o {path} to replace it."
    )


def _model_in(path: PathLike) -> FittedModel | None:
    with suppress(SortalError):  # there is no model to lose
        return file.load(path) if Path(path).is_file() else None
    return None


def _differences(old: FittedModel, new: FittedModel) -> str:
    """Returns the labels or columns that only one model has, in words, or "" if there are none."""
    for kind, before, after in (
        ("labels", set(map(str, old.labels)), set(map(str, new.labels))),
        ("columns", _columns(old), _columns(new)),
    ):
        sides = {"only it has": before - after, "it lacks": after - before}
        said = [
            f"{side} {listed(sorted(map(quoted, own)), 5)}" for side, own in sides.items() if own
        ]
        if said:
            return f"{kind} ({'; '.join(said)})"
    return ""


def _columns(model: FittedModel) -> set[str]:
    schema = model.schema
    return set(map(folded, schema.text + schema.label + schema.categories + schema.numbers))
