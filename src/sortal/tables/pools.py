"""Loads data in which few rows have a label, or none. The rest are a pool to learn from."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sortal.errors import SortalError
from sortal.runtime.arrays import Bools
from sortal.tables import assembly
from sortal.tables.cells import as_text
from sortal.tables.columns.extraction import draft_from
from sortal.tables.columns.labels import LabelColumn
from sortal.tables.columns.roles import choose_columns
from sortal.tables.dataset import Dataset, Inputs, Label, Schema
from sortal.tables.label_names import read_names
from sortal.tables.loading import load_draft, load_inputs, load_table
from sortal.tables.names import LABEL_NAMES, folded
from sortal.tables.reading import Reading
from sortal.tables.table import Table
from sortal.tables.texts import Texts
from sortal.tables.values import as_text_column, is_frame, is_path
from sortal.tables.wording import listed

__all__ = [
    "Pool", "among", "is_table", "load_partly_labelled", "load_with_pool", "read_names",
    "without",
]  # fmt: skip

_FILE_NAME = re.compile(r"(?i)-|.*\.([ct]sv|txt|(nd)?jsonl?|parquet|xlsx?|gz|zip|mbox|eml|ya?ml)")
_FEW = 20
_COMMONEST = 200  # of a column's values, which show whether it holds the names


class Pool(NamedTuple):
    """A pool is the texts that have no label, and each name's description, which may be empty."""

    inputs: Inputs
    names: Mapping[Label, str]


def load_with_pool(
    data: Any, labels: Any, reading: Reading, names: Any, unlabelled: Any
) -> tuple[Dataset, Pool]:
    """Returns the labelled rows of `data`, which may be none, and the pool.

    The pool has the other rows, then those of `unlabelled`, but no copy of a labelled text.
    """
    names = read_names(names)
    draft = load_partly_labelled(data, labels, reading, names, needs_labels=not names)[1]
    dataset, own = assembly.beside_pool(draft, list(names))
    if len(dataset.targets.labels) < 2:
        assembly.check_learnable(dataset.targets.labels, 0, 0, dataset.schema)
    pieces = [own, *_unlabelled(unlabelled, dataset.schema, reading)]
    pieces = [piece for piece in pieces if len(piece)] or [own]
    inputs = pieces[0] if len(pieces) == 1 else Inputs.joined(pieces)
    return dataset, Pool(without(inputs, dataset.inputs.texts), names)


def is_table(data: Any) -> bool:
    """Returns whether `data` is a frame, records or paths, rather than a list of texts."""
    if is_path(data) or is_frame(data):
        return True
    if not isinstance(data, list | tuple) or not data:
        return False
    if isinstance(data[0], Mapping) or all(map(_names_a_file, data)):
        return True
    # A file's name with a slip in it must not pass for a text, alone or beside a real one.
    are_few_names = len(data) <= _FEW and all(map(is_path, data))
    return are_few_names and (len(data) == 1 or any(map(os.path.isfile, data)))


def load_partly_labelled(
    data: Any, labels: Any, reading: Reading, names: Collection[Label], needs_labels: bool = False
) -> tuple[Table | None, assembly.Draft]:
    """Returns the data's table, if it has one, and a draft. It need have no label column."""
    data = _as_data(data)
    if labels is not None or not is_table(data):
        if not is_path(data) and not is_frame(data) and not len(data):
            raise SortalError("There are no texts in the data.")
        labels = [None] * len(data) if labels is None else labels
        return None, _blanks_named(load_draft(data, labels, reading, None))
    table = load_table(data, reading, None)
    if table.frame.is_empty():
        raise SortalError(f"There are no rows in {table.name}.")
    # One file may have the labels, and another only texts.
    sought = {*map(folded, reading.label), *LABEL_NAMES[0], *LABEL_NAMES[1]}
    table = replace(
        table, absent={n: f for n, f in table.absent.items() if folded(n) not in sought}
    )
    table, schema = choose_columns(table, reading, None)
    label = schema.label or _label_column(table, schema, names)
    rows, blanks = table.frame.height, None
    if not label and not needs_labels:
        blanks = LabelColumn([], np.full(rows, -1, np.int32), np.ones(rows, np.bool_))
    reading = replace(reading, text=schema.text, label=label)
    return table, _blanks_named(draft_from(table, blanks, reading, None))


def among(texts: Texts, others: Iterable[str]) -> Bools:
    """Returns which texts are among `others`, but for white space, which a spreadsheet changes."""
    keys = {"".join(text.split()) for text in others}
    if not keys:
        return np.zeros(len(texts), np.bool_)
    return np.fromiter(("".join(text.split()) in keys for text in texts), np.bool_, len(texts))


def without(inputs: Inputs, labelled: Texts) -> Inputs:
    """Returns the rows that have a text which is not among the labelled ones."""
    gone = inputs.texts.blank() | among(inputs.texts, labelled)
    return inputs.take(np.flatnonzero(~gone)) if gone.any() else inputs


def _blanks_named(draft: assembly.Draft) -> assembly.Draft:
    """Beside a pool, an empty row is left out for lack of a text, and not of a label."""
    return replace(draft, unusable={**draft.unusable, "without text": draft.inputs.texts.blank()})


def _as_data(data: Any) -> Any:
    return data if is_path(data) or is_frame(data) else as_text_column(data)


def _names_a_file(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    return bool(_FILE_NAME.fullmatch(item)) or os.path.lexists(item)


def _label_column(table: Table, schema: Schema, names: Collection[Label]) -> tuple[str, ...]:
    """Finds the label by its heading or by the names. An inbox's other columns repeat too."""
    if table.label:
        return table.label if len(table.label) == 1 else ()
    shown = {*schema.text, *schema.categories, *schema.numbers}
    free = [name for name in table.frame.columns if name not in shown]
    found = [name for name in free if folded(name) in LABEL_NAMES[0]]
    if names:
        found = found or [name for name in free if _holds_names(table.frame[name], names)]
    else:
        found = found or [name for name in free if folded(name) in LABEL_NAMES[1]]
    if len(found) > 1:
        raise SortalError(
            f"Several columns of {table.name} could be the label ({listed(found)}). "
            "Name one with --label."
        )
    return tuple(found)


def _holds_names(column: pl.Series, names: Collection[Label]) -> bool:
    cells, keys = (
        as_text(column).replace("", None).drop_nulls().alias("cell"),
        {*map(folded, names)},
    )
    counts = cells.value_counts(sort=True).head(_COMMONEST).iter_rows()
    parts = ((map(folded, [cell, *re.split(r"""[][|;,"']""", cell)]), n) for cell, n in counts)
    return 2 * sum(n for own, n in parts if not keys.isdisjoint(own)) > len(cells)


def _unlabelled(given: Any, schema: Schema, reading: Reading) -> list[Inputs]:
    """Loads each source by itself, with the labelled rows' columns. Any labels are ignored."""
    if given is None:
        return []
    given = _as_data(given)
    several = isinstance(given, list | tuple) and is_table(given) and is_path(given[0])
    reading = replace(reading, label=(), weight=None, group=None, date=None)
    loaded = []
    for source in given if several else [given]:
        inputs = load_inputs(Path(source) if is_path(source) else source, schema, reading)
        if inputs.texts.blank().all():
            name = source if is_path(source) else "unlabelled="
            raise SortalError(f"There are no texts in {name}. Give it some, or leave it out.")
        loaded.append(inputs)
    return loaded
