"""Does the work of `Model.update`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from sortal.api.description import plain
from sortal.api.options import data_and_labels, labelled_for, to_measure
from sortal.cautions import Caution, cautions_in, collecting, warn
from sortal.errors import NoColumnError, SortalError
from sortal.metrics import correct
from sortal.model.card import Estimate
from sortal.model.fitted import FittedModel
from sortal.model.promises import LabelPromises
from sortal.model.sketch import TextSketch
from sortal.options import Options, takes
from sortal.report.promise_text import promised
from sortal.runtime.threads import limit_threads
from sortal.tables.assembly import check_filled_in
from sortal.tables.dataset import Dataset, Label
from sortal.tables.names import folded
from sortal.tables.wording import quoted, some_of
from sortal.text.preparation import Preparation
from sortal.training.bound import rows_needed
from sortal.training.updates.updater import check_updatable, updated

_ROWS_FOR_THREADS = 50  # with fewer, threads would only wait for each other


@dataclass(frozen=True, repr=False)
class Update:
    """The result of `Model.update`, with `rows`, `new_labels` and `estimate`."""

    rows: int
    total_rows: int
    new_labels: tuple[Label, ...]
    new_features: int
    missed: int | None  # of the corrections, those that still get another label; None for a batch
    estimate: Estimate | None  # from the holdout
    estimate_withdrawn: bool
    threshold: float | None
    promise_dropped: bool
    cautions: tuple[Caution, ...]
    lines: tuple[str, ...]  # of the summary

    @property
    def summary(self) -> str:
        return "\n".join(self.lines)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in plain(self).items() if name != "lines"}

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        from sortal.report import html

        return html.update_fragment(self.lines, self.cautions)


@takes("update")
def next_model(
    old: FittedModel, data: Any, labels: Any = None, **options: Any
) -> tuple[FittedModel, Update]:
    """Returns the updated model, warmed up, and what was done. `old` stays as it was."""
    holdout, drop_promise = options["holdout"], options["drop_promise"]
    corrections, seed = options["corrections"], options["seed"]
    check_updatable(old)
    if old.promise and holdout is None and not drop_promise:
        raise SortalError(
            f"The model promises {promised(old)}, which an update could break. Pass --holdout "
            "DATA, with rows that it never learns from, to set the threshold again, or "
            "--drop-promise."
        )
    if seed < 0:
        raise SortalError(f"The seed must be 0 or more, not {seed}.")
    if isinstance(holdout, Real):
        raise SortalError(
            f"The holdout is a table, or a pair of texts and labels, not a share ({holdout}). "
            "Set some rows aside, and pass those."
        )
    with limit_threads(options["threads"]), collecting() as raised:
        dataset = labelled_for(old, old.labels, data, labels, options)
        known = dataset.targets.labels
        _warn_of_lookalikes(old.labels, known[len(old.labels) :])
        _refuse_unchecked_rows(old, dataset)
        held = None if holdout is None else _holdout(old, known, holdout, options)
        corrections = len(dataset) == 1 if corrections is None else corrections
        promise = None if drop_promise else old.promise
        start = old.with_promise(promise and promise.widened(len(known)))
        with limit_threads(1 if len(dataset) < _ROWS_FOR_THREADS else None):
            new = updated(start, dataset, corrections=corrections, seed=seed)
            if old.sketch is not None:
                added = TextSketch.of(Preparation().tokens(dataset.inputs.texts).fingerprints)
                new = replace(new, sketch=old.sketch + added)
        if held is not None:
            from sortal.training.measuring import measured_again

            new = measured_again(new, held, dataset, seed)
            _refuse_lost_promise(old, new)
        new.check()
        new.warm_up()
        missed = None
        if corrections:
            missed = int((~correct(dataset.targets, new.predict(dataset.inputs).values)).sum())
    return new, _result(old, new, missed, len(held) if held else 0, raised)


def _holdout(model: FittedModel, known: tuple[Label, ...], rows: Any, options: Options) -> Dataset:
    try:
        return to_measure(labelled_for(model, known, *data_and_labels(rows), options))
    except NoColumnError:  # the columns that were named are those of the corrections
        own = {**options, "text": None, "label": None}
        return to_measure(labelled_for(model, known, *data_and_labels(rows), own))


def _refuse_unchecked_rows(model: FittedModel, dataset: Dataset) -> None:
    usual = sum(model.card.label_rows) / model.card.rows
    is_sparse = dataset.targets.support().sum() < usual * len(dataset) / 2
    if is_sparse:
        check_filled_in(dataset.blank_labels, len(dataset), ", far more than in training")


def _refuse_lost_promise(old: FittedModel, new: FittedModel) -> None:
    had, has = old.promise, new.promise
    if not (had and has and had.accepts_some):
        return
    if had.labels and has.labels:
        _refuse_lost_labels(new, had.labels.widened(len(new.labels)), has.labels)
    if has.precision is None:
        return
    if has.accepts_some and (has.threshold is not None or had.threshold is None):
        return
    best = f" The most that it can show is {has.reachable:.0%}." if has.reachable else ""
    raise SortalError(
        f"The holdout cannot show {has.precision * 100:g}% precision at any threshold, so the "
        f"model would accept nothing{' but repeats' * has.accepts_some}.{best} The model stays "
        f"as it was. Pass a holdout of more rows (it takes {rows_needed(has.precision):,} without "
        "a mistake), or --drop-promise."
    )


def _refuse_lost_labels(model: FittedModel, had: LabelPromises, has: LabelPromises) -> None:
    """A label that was named must keep its threshold. Under `each`, some label must."""
    lost = had.shown & ~has.shown & (has.named | ~has.shown.any())
    if lost.any():
        names = some_of([quoted(model.labels[at]) for at in lost.nonzero()[0]], 5)
        needed = rows_needed(has.precisions[lost].max())
        raise SortalError(
            f"The holdout cannot show the promise for {names} at any threshold. The model stays as "
            f"it was. Pass a holdout of more rows (a label takes {needed:,} without a mistake), "
            "or --drop-promise."
        )


def _warn_of_lookalikes(old: tuple[Label, ...], new: tuple[Label, ...]) -> None:
    """A file's labels are matched already. Python's are taken as they are, but not silently."""
    twins = {folded(label): label for label in old} if new else {}
    for label in new:
        if (twin := twins.get(folded(label))) is not None:
            warn("similar_labels", f"Added {quoted(label)} as a new label, beside {quoted(twin)}")


def _result(
    old: FittedModel, new: FittedModel, missed: int | None, held: int, raised: list[Caution]
) -> Update:
    from sortal.report.model_text import new_features, update_lines

    lines = update_lines(old, new, missed, held)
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
        (*raised, *cautions_in(lines)),
        tuple(lines),
    )
