"""Checks a correction before it is recorded, and teaches recorded ones to a model."""

from __future__ import annotations

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sortal.api.serving.journal import NUMBER, Record
from sortal.api.serving.served import Row, Served, UnusableError
from sortal.api.updating import next_model
from sortal.errors import SortalError
from sortal.model.fitted import FittedModel
from sortal.tables.loading import load_labelled
from sortal.tables.names import folded
from sortal.tables.reading import Reading
from sortal.tables.wording import counted, listed, quoted
from sortal.training.updates.updater import check_updatable

_ADDS_LABEL = "feedback_new_label"


def obstacle(fitted: FittedModel) -> str | None:
    """Why corrections are only recorded for this model, if they are."""
    if fitted.promise:
        return "The model promises a precision, so it needs `sortal update` with --holdout."
    try:
        check_updatable(fitted)
    except SortalError as error:
        return str(error)
    return None


def record_of(served: Served, item: str | Row, label: Any, *, new_label: bool) -> Record:
    """Returns a row in the model's own columns. No message quotes the item or the label."""
    row = served.columns.row_of(item)
    if not served.columns.text_of(row).strip():
        raise UnusableError("The text is blank, so there is nothing to learn from it.")
    served.inputs([row], alone=True)
    label = _matched(served.fitted, label, new_label, list(served.fitted.labels))
    record = {**row, _label_column(served): label}
    return record | {_ADDS_LABEL: True} if new_label else record


def taught(served: Served, records: list[Record]) -> FittedModel:
    """Records that were made for another model, and do not fit this one, are passed over."""
    column, fitted = _label_column(served), served.fitted
    known, usable = list(fitted.labels), []
    for record in records:
        with suppress(SortalError, KeyError, TypeError):
            row = {name: record[name] for name in served.columns.names}
            label = _matched(fitted, record[column], _ADDS_LABEL in record, known)
            if served.columns.text_of(row).strip():
                usable.append((row, label, record[NUMBER]))

    def learn(fitted: FittedModel, lessons: list[tuple[Record, Any, int]]) -> FittedModel:
        rows, labels, numbers = map(list, zip(*lessons, strict=True))
        data, text = served.data(rows)
        known = fitted.schema, fitted.labels, fitted.task
        dataset = load_labelled(data, labels, Reading(text=text), *known)  # with no notices logged
        marked = replace(fitted, card=replace(fitted.card, feedback=max(numbers)))
        return next_model(marked, dataset, corrections=True)[0]

    try:
        fitted = learn(fitted, usable) if usable else fitted
    except SortalError:  # one bad record must not hold up the rest
        for lesson in usable:
            with suppress(SortalError):
                fitted = learn(fitted, [lesson])
    if passed := len(records) - (fitted.card.rows - served.fitted.card.rows):
        logging.getLogger("sortal").warning(
            "Passed over %s whose columns or label this model lacks.", counted(passed, "correction")
        )
    return fitted


def _label_column(served: Served) -> str:
    names = served.fitted.schema.label
    return names[0] if len(names) == 1 else "label"


def _matched(fitted: FittedModel, label: Any, may_be_new: bool, known: list[Any]) -> Any:
    """Returns the label in the model's spelling. New labels are added to `known`."""
    if not fitted.task.exclusive:
        labels = label if isinstance(label, list) else [label]
        return list(dict.fromkeys(_one(each, known, may_be_new) for each in labels))
    if isinstance(label, list):
        raise UnusableError("This model gives each text one label. Send it alone, not in a list.")
    return _one(label, known, may_be_new)


def _one(label: Any, known: list[Any], may_be_new: bool) -> Any:
    for spell in str, folded:
        wanted = spell(label)
        for candidate in known:
            if spell(candidate) == wanted:
                return candidate
    if type(label) is int and label in known:  # JavaScript writes the label 1.0 as 1
        return known[known.index(label)]
    if not may_be_new:
        raise UnusableError(
            f"The model has no such label. It has {listed(list(map(quoted, known)))}. "
            'To add one, send "new_label": true.'
        )
    if label is None or not folded(label):
        raise UnusableError("The label is blank.")
    known.append(str(label).strip() if isinstance(known[0], str) else label)
    return known[-1]
