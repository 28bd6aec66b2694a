"""Loads whatever the user passes as a `Dataset` or as `Inputs`.

Modules that need polars are imported only once the data proves to be a table.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sortal.errors import SortalError
from sortal.tables import assembly
from sortal.tables.columns.labels import LabelColumn, labels_from, labels_from_indicators
from sortal.tables.columns.paths import as_paths, with_levels
from sortal.tables.dataset import Dataset, Inputs, Label, Origins, Schema
from sortal.tables.names import LABEL_NAMES, folded, is_unnamed
from sortal.tables.reading import Reading
from sortal.tables.values import as_column, as_text_column, is_frame, is_path, texts_from, texts_in
from sortal.tables.wording import flags, listed, quoted
from sortal.task import Task

if TYPE_CHECKING:
    import polars as pl

    from sortal.tables.table import Table

__all__ = [
    "Reading", "load_draft", "load_inputs", "load_labelled", "load_rows", "load_table",
    "load_training",
]  # fmt: skip

_DEFAULT_READING = Reading()


def load_training(data: Any, labels: Any = None, reading: Reading = _DEFAULT_READING) -> Dataset:
    """Loads texts beside `labels`, or a frame, columns, records, a path or several paths."""
    return assembly.for_training(load_draft(data, labels, reading, None))


def load_labelled(
    data: Any, labels: Any, reading: Reading, schema: Schema, known: tuple[Label, ...], task: Task
) -> Dataset:
    """Loads rows for an existing model. Their labels are `known`, then those that it never saw."""
    separator = reading.label_separator or schema.label_separator
    if not task.exclusive and not any("|" in str(label) for label in known):
        separator = separator or "|"  # as `predict` writes them
    draft = load_draft(data, labels, replace(reading, label_separator=separator), schema)
    dataset = assembly.for_known_labels(draft, known, task)
    if not (reading.label or reading.levels) and not dataset.targets.support()[: len(known)].any():
        # A column with neither the model's name nor any of its labels is about something else.
        for name in dataset.schema.label:
            if folded(name) not in {*map(folded, schema.label), *LABEL_NAMES[0]}:
                found = listed(list(map(quoted, dataset.targets.labels[len(known) :])), 4)
                raise SortalError(
                    f"The column {quoted(name)} holds none of the model's labels, but {found}. "
                    f"If those are new labels, pass {flags('--label', [name])}."
                )
    return dataset


def load_inputs(data: Any, schema: Schema, reading: Reading = _DEFAULT_READING) -> Inputs:
    """Returns every row, for prediction. Here a string is never a path."""
    columns = None
    if is_frame(data):
        if not schema.categories and not schema.numbers:
            by_place = any(map(is_unnamed, schema.text))
            columns = texts_in(data, reading.text or (() if by_place else schema.text))
    elif not isinstance(data, os.PathLike):
        data = as_text_column(data)
        if not _starts_with(data, Mapping | os.PathLike):
            columns = [texts_from(data)]
    if columns is not None:
        inputs = assembly.without_extras(columns[0], schema)
        if len(columns) > 1:
            inputs = inputs.with_columns(columns).for_model(schema)
        assembly.check_text_sizes(inputs.texts, Origins(np.arange(len(inputs))))
        return inputs
    from sortal.tables.columns.extraction import inputs_for

    return inputs_for(load_table(data, reading, schema), schema, reading)


def load_rows(data: Any, reading: Reading = _DEFAULT_READING) -> pl.DataFrame:
    """Returns a table's own rows and columns, which `Origins.rows` indexes.

    The columns that were found in nested data follow. Standard input can be read only once.
    """
    from sortal.tables.columns.roles import flattened

    return flattened(load_table(data, reading, None), reading, None).frame


def load_draft(data: Any, labels: Any, reading: Reading, schema: Schema | None) -> assembly.Draft:
    """Returns every row with its label, usable or not. `schema` is None in training."""
    reading = with_levels(reading, schema)
    draft = _draft(data, labels, reading, schema)
    if (separator := reading.level_separator) is None:
        return draft
    paths = as_paths(draft.label_column, separator, draft.origins)
    own = replace(draft.schema, level_separator=separator)
    return replace(draft, label_column=paths, schema=own)


def _draft(data: Any, labels: Any, reading: Reading, schema: Schema | None) -> assembly.Draft:
    if isinstance(labels, str) and (is_frame(data) or is_path(data)):
        raise SortalError(
            f"Expected a list of labels, but got the single string {quoted(labels)}. "
            f"To name a column, pass label={quoted(labels)}."
        )
    label_column = None if labels is None else _given_labels(labels, reading)
    names_a_file = is_path(data) and (labels is None or not isinstance(data, str))
    if not is_frame(data) and not names_a_file:
        data = as_text_column(data)
        if label_column is not None and not _starts_with(data, Mapping):
            for role in ("text", "levels", "label", "extra", "weight", "group", "date"):
                if getattr(reading, role):
                    raise SortalError(
                        f"{role}= names a column, but the data is a plain list of texts. "
                        "Pass a frame, a dict of columns or a file."
                    )
            inputs = assembly.without_extras(texts_from(data), schema or Schema())
            return assembly.Draft(inputs, label_column, Origins(np.arange(len(inputs))))
    from sortal.tables.columns.extraction import draft_from

    return draft_from(load_table(data, reading, schema), label_column, reading, schema)


def _given_labels(labels: Any, reading: Reading) -> LabelColumn:
    if is_frame(labels):
        from sortal.tables.columns.extraction import labels_in_columns
        from sortal.tables.table import table_from

        table = table_from(labels)
        return labels_in_columns(table, table.frame.columns, reading.label_separator)
    if hasattr(labels, "toarray"):  # a sparse matrix
        labels = labels.toarray()
    wide = isinstance(labels, np.ndarray) and labels.ndim == 2 and labels.shape[1] > 1
    if wide and labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all():
        return labels_from_indicators(range(labels.shape[1]), labels)
    column = as_column(labels.tolist() if wide else labels, "labels")
    return labels_from(column, reading.label_separator)


def _starts_with(column: Any, kind: Any) -> bool:
    return isinstance(column, list | tuple) and len(column) > 0 and isinstance(column[0], kind)


def load_table(data: Any, reading: Reading, schema: Schema | None) -> Table:
    """Returns a frame, records or files as one table."""
    if is_frame(data) or _starts_with(data, Mapping):
        from sortal.tables.table import table_from

        return table_from(data)
    if _starts_with(data, list | tuple):
        raise SortalError(
            "Got a list of lists or pairs. Pass the texts and the labels as two arguments; "
            "for (text, label) pairs, that is *zip(*pairs)."
        )
    paths = [data] if is_path(data) else data
    if len(paths) == 0:
        raise SortalError("There are no rows in the data.")
    if not isinstance(paths, list | tuple) or not all(map(is_path, paths)) or _are_texts(paths):
        raise SortalError(
            "Got texts without labels. Pass the labels as the second argument, "
            "or pass a frame or a file that has both."
        )
    from sortal.tables.formats.files import read_files

    return read_files(list(map(os.fspath, paths)), reading, schema)


def _are_texts(items: Any) -> bool:
    """Returns whether these are sentences, rather than file names with a slip in them."""
    first = items[0]
    if len(items) == 1 or not isinstance(first, str) or os.path.lexists(first):
        return False
    ending = first.rpartition(".")[2]
    return " " in first and not (ending.isalnum() and len(ending) <= 7)
