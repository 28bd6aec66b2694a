"""`Model.update`, and updates of a model's file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Unpack

from sortal.api.description import plain
from sortal.api.model import Model, load
from sortal.api.options import ReadOptions, announce, data_and_labels, labelled_for
from sortal.errors import NoColumnError, SortalError
from sortal.metrics import correct
from sortal.model import file
from sortal.model.card import Estimate
from sortal.model.fitted import FittedModel
from sortal.runtime.progress import report
from sortal.runtime.threads import limit_threads
from sortal.tables.atomic import PathLike, check_output
from sortal.tables.dataset import Dataset, Label
from sortal.tables.names import folded
from sortal.tables.wording import counted, quoted
from sortal.training.promise import rows_needed
from sortal.training.updates.updater import check_updatable, updated

_ROWS_FOR_THREADS = 50  # with fewer, threads would only wait for each other


@dataclass(frozen=True, repr=False)
class Update:
    """What one update did."""

    rows: int
    total_rows: int
    new_labels: tuple[Label, ...]
    new_features: int
    missed: int | None  # of the corrections, those that still get another label; None for a batch
    estimate: Estimate | None  # from the holdout
    estimate_withdrawn: bool
    threshold: float | None
    promise_dropped: bool
    summary: str

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in plain(self).items() if name != "summary"}

    def __repr__(self) -> str:
        return self.summary


def next_model(
    old: FittedModel,
    data: Any,
    labels: Any = None,
    *,
    corrections: bool | None = None,
    holdout: Any = None,
    drop_promise: bool = False,
    seed: int = 0,
    threads: int | None = None,
    **options: Unpack[ReadOptions],
) -> tuple[FittedModel, Update]:
    """The work of `Model.update`. `old` stays as it was, and the new model is warm."""
    check_updatable(old)
    if old.promise and holdout is None and not drop_promise:
        raise SortalError(
            f"The model promises {old.promise.precision * 100:g}% precision, which an update "
            "could break. Pass --holdout DATA, with rows that it never learns from, to set the "
            "threshold again, or --drop-promise."
        )
    if seed < 0:
        raise SortalError(f"The seed must be 0 or more, not {seed}.")
    if isinstance(holdout, Real):
        raise SortalError(
            f"The holdout is a table, or a pair of texts and labels, not a share ({holdout}). "
            "Set some rows aside, and pass those."
        )
    with limit_threads(threads):
        dataset = labelled_for(old, old.labels, data, labels, options)
        known = dataset.targets.labels
        announce(_lookalikes(old.labels, known[len(old.labels) :]))
        _refuse_unchecked_rows(old, dataset)
        held = None if holdout is None else _holdout(old, known, holdout, options)
        corrections = len(dataset) == 1 if corrections is None else corrections
        start = old.with_promise(None) if drop_promise else old
        with limit_threads(1 if len(dataset) < _ROWS_FOR_THREADS else None):
            new = updated(start, dataset, corrections=corrections, seed=seed)
        if held is not None:
            from sortal.training.measuring import measured_again

            new = measured_again(new, held, dataset, seed)
            _refuse_lost_promise(old, new)
        new.check()
        new.warm_up()
        missed = None
        if corrections:
            missed = int((~correct(dataset.targets, new.predict(dataset.inputs).values)).sum())
    return new, _result(old, new, missed, len(held) if held else 0)


def _holdout(
    model: FittedModel, known: tuple[Label, ...], rows: Any, options: ReadOptions
) -> Dataset:
    try:
        return labelled_for(model, known, *data_and_labels(rows), options)
    except NoColumnError:  # the columns that were named are those of the corrections
        own: ReadOptions = {**options, "text": None, "label": None}
        return labelled_for(model, known, *data_and_labels(rows), own)


def _refuse_unchecked_rows(model: FittedModel, dataset: Dataset) -> None:
    """A sheet that is only partly filled in would teach that labels hardly ever apply."""
    usual = sum(model.card.label_rows) / model.card.rows
    is_sparse = dataset.targets.support().sum() < usual * len(dataset) / 2
    if is_sparse and 2 * dataset.blank_labels > len(dataset):
        raise SortalError(
            f"{dataset.blank_labels:,} of {counted(len(dataset), 'row')} have an empty label cell, "
            "far more than in training. Delete the rows that nobody checked, and write [] where "
            "no label applies."
        )


def _refuse_lost_promise(old: FittedModel, new: FittedModel) -> None:
    had, has = old.promise, new.promise
    if had and has and had.threshold is not None and has.threshold is None:
        raise SortalError(
            f"The holdout cannot show {has.precision * 100:g}% precision at any threshold, so the "
            "model would accept nothing. It stays as it was. Pass a holdout of more rows (it takes "
            f"{rows_needed(has.precision):,} without a mistake), or --drop-promise."
        )


@contextmanager
def editing(path: PathLike, output: PathLike | None = None) -> Iterator[Model]:
    """The saved model, which no other process can update until the block ends.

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


def save_trained(model: Model, path: PathLike, *, named: bool = True) -> None:
    """Waits for any update of the file, which would otherwise overwrite this model."""
    with locked(path) if Path(path).is_file() else nullcontext():
        if not named:
            refuse_to_replace_updated(path)
        model.save(path)


def refuse_to_replace_updated(path: PathLike) -> None:
    """For a name that the user did not choose: what updates taught is in no training file."""
    updates = 0
    with suppress(SortalError):  # there is no model to lose
        updates = file.load(path).card.updates if Path(path).is_file() else 0
    if updates:
        raise SortalError(
            f"{path} has learned from updates, which training would throw away. "
            f"Name another file with -o, or pass -o {path} to replace it."
        )


def _lookalikes(old: tuple[Label, ...], new: tuple[Label, ...]) -> list[str]:
    """A file's labels are matched already. Python's are taken as they are, but not silently."""
    twins = {folded(label): label for label in old} if new else {}
    return [
        f"Added {quoted(label)} as a new label, beside {quoted(twins[folded(label)])}"
        for label in new
        if folded(label) in twins
    ]


def _result(old: FittedModel, new: FittedModel, missed: int | None, held: int) -> Update:
    from sortal.report.model_text import describe_update, new_features

    return Update(
        new.card.rows - old.card.rows,
        new.card.rows,
        new.labels[len(old.labels) :],
        new_features(old, new),
        missed,
        new.card.estimate,
        old.card.estimate is not None,
        new.promise.threshold if new.promise else None,
        old.promise is not None and new.promise is None,
        describe_update(old, new, missed, held),
    )
