"""Reads a table that `sortal label` wrote: text columns, then the label, then marks for each row.

One mark says how the row was picked, since only random rows can measure a model. Another says who
gave the label.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

import polars as pl

from sortal.runtime.arrays import Bools
from sortal.tables.cells import as_text
from sortal.tables.columns.labels import LabelColumn, labels_from
from sortal.tables.names import LABELLED_BY, MARKS, PICK, added_columns
from sortal.tables.table import Table

LABEL = "label"
RANDOM, CHOSEN, GIVEN = "random", "chosen", "given"  # a given row had its label in the data
PERSON, MODEL, SKIPPED = "person", "model", "skipped"
SEPARATOR, NO_LABELS = "|", "[]"


def is_marked(table: Table) -> bool:
    return any(map(table.find, MARKS))


def with_roles(table: Table) -> Table | None:
    """Returns a marked table with its text and label columns named, or None for any other."""
    if not is_marked(table) or not (label := table.find(LABEL)):
        return None
    others = {*added_columns(table.frame.columns), *table.absent}
    before = takewhile(lambda name: name != label, table.frame.columns)
    text = tuple(name for name in before if name not in others)
    return replace(table, text=text, label=(label,))


def labels_in(column: pl.Series, separator: str | None) -> LabelColumn:
    """Encodes the label cells. An empty one is a row that has no answer yet."""
    cells = as_text(column).str.strip_chars().replace("", None)
    if separator := separator or (SEPARATOR if has_several(cells) else None):
        cells = cells.str.replace_all(SEPARATOR, separator, literal=True)
    return labels_from(cells, separator, as_text=True)


def has_several(cells: pl.Series) -> bool:
    """Returns whether some answer is other than one label."""
    return (cells.str.contains(SEPARATOR, literal=True) | (cells == NO_LABELS)).any()


def random_and_by_model(table: Table) -> tuple[Bools | None, Bools | None]:
    if not is_marked(table):
        return None, None
    return having(table, PICK, RANDOM), having(table, LABELLED_BY, MODEL)


def having(table: Table, mark: str, value: str) -> Bools:
    """Returns which rows have this value for a mark. A missing mark is empty."""
    name = table.find(mark)
    cells = as_text(table.frame[name]) if name else pl.repeat("", table.frame.height, eager=True)
    return (cells.fill_null("").str.strip_chars().str.to_lowercase() == value).to_numpy()
