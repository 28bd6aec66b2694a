"""Extracts inputs, labels, weights, groups and times from a table's columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.runtime.arrays import Bools, Doubles, Ids
from sortal.tables.assembly import Draft, check_text_sizes, without_extras
from sortal.tables.cells import as_text, numbered_values, to_texts, without_errors
from sortal.tables.columns import marks
from sortal.tables.columns.label_cells import labels_in_cells, one_or_several
from sortal.tables.columns.labels import LabelColumn, labels_from, labels_from_indicators
from sortal.tables.columns.paths import joined_levels
from sortal.tables.columns.quantities import extra_numbers, quantities
from sortal.tables.columns.roles import choose_columns
from sortal.tables.dataset import Inputs, Schema
from sortal.tables.names import is_unnamed
from sortal.tables.reading import Reading
from sortal.tables.table import Table
from sortal.tables.texts import Texts
from sortal.tables.wording import counted, listed, places

_INDICATORS = {"": np.nan, **dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), 1.0)}
_INDICATORS |= dict.fromkeys(("0", "0.0", "false", "no", "n"), 0.0)


def draft_from(
    table: Table, label_column: LabelColumn | None, reading: Reading, model: Schema | None
) -> Draft:
    """Returns a draft of the table, using `label_column` if given. `model` is None in training."""
    if table.frame.is_empty():
        raise SortalError(f"There are no rows in {table.name}.")
    table = _without_errors(table)
    table, schema = choose_columns(table, reading, model, find_label=label_column is None)
    unusable = dict(table.unusable) if label_column is None else {}
    if label_column is None and schema.levels and schema.level_separator:
        cells = [as_text(table.frame[name]).fill_null("").to_list() for name in schema.levels]
        label_column = joined_levels(cells, schema.levels, schema.level_separator)
    if label_column is None:
        label_column = labels_in_columns(table, schema.label, reading.label_separator)
    repeated = _header_rows(table, schema)
    if len(label_column) == len(repeated):
        table = _without_quantities(table, label_column.unlabelled | repeated, schema, reading)
    weights = _weights(table, table.require(reading.weight), reading) if reading.weight else None
    times = quantities(table, table.require(reading.date), reading) if reading.date else None
    optional = {"without a weight": weights, "without a date": times}
    unusable["repeating the header"] = repeated
    unusable |= {why: np.isnan(values) for why, values in optional.items() if values is not None}
    groups = _groups(table.frame[table.require(reading.group)]) if reading.group else None
    told = (
        summary(len(repeated), table.details, schema),
        (*table.cautions, *_overflow_cautions(table, schema)),
    )
    inputs, schema = _inputs(table, schema, reading, learning=model is None)
    inputs = inputs if model is None else inputs.for_model(model)
    optional_columns = weights, groups, times
    return Draft(
        inputs,
        label_column,
        table.origins,
        schema,
        *optional_columns,
        *told,
        unusable,
        table.denial,
        *marks.random_and_by_model(table),
    )


def inputs_for(table: Table, model: Schema, reading: Reading) -> Inputs:
    if not table.frame.height:
        return without_extras(Texts.from_strings([]), model)
    inputs, _ = _inputs(*choose_columns(_without_errors(table), reading, model), reading)
    check_text_sizes(inputs.texts, table.origins)
    return inputs.for_model(model)


def labels_in_columns(table: Table, columns: Sequence[str], separator: str | None) -> LabelColumn:
    if len(columns) > 1:
        return labels_from_indicators(
            columns, np.column_stack([_indicators(table, c) for c in columns])
        )
    column = table.frame[columns[0]]
    if marks.is_marked(table):
        return marks.labels_in(column, separator)
    if not table.origins.files:
        return labels_from(column, separator)
    repeats = [name for name in table.frame.columns if table.heading(name) == column.name]
    if len(repeats) > 1:  # as Jira writes them, with one label in each
        rows = zip(*(as_text(table.frame[n]).str.strip_chars() for n in repeats), strict=True)
        return labels_from([one_or_several([*filter(None, row)]) for row in rows], separator)
    return labels_from(labels_in_cells(column, separator), separator, as_text=True)


def _without_errors(table: Table) -> Table:
    return replace(table, frame=without_errors(table.frame)) if table.origins.files else table


def _inputs(
    table: Table, schema: Schema, reading: Reading, learning: bool = False
) -> tuple[Inputs, Schema]:
    """Returns the inputs and the schema, which with `learning` gains the numbers' notations."""

    def cells(name: str) -> pl.Series:
        return as_text(table.frame[table.require(name)]).fill_null("")

    columns = [to_texts(cells(name)) for name in schema.text]
    categories = {name: to_texts(cells(name).str.strip_chars()) for name in schema.categories}
    numbers, schema = extra_numbers(table, schema, reading, learning)
    return Inputs(columns[0], categories, numbers).with_columns(columns), schema


def _indicators(table: Table, column: str) -> Doubles:
    names, codes = numbered_values(as_text(table.frame[column]).fill_null(""))
    values: Doubles = np.array([_INDICATORS.get(n.strip().lower(), -1.0) for n in names])[codes]
    if (values < 0).any():
        raise SortalError(
            f"Several label columns must each hold 0 or 1, but there is "
            f"{table.cell(column, int((values < 0).argmax()))}. Name one label column."
        )
    return values


def _without_quantities(table: Table, rows: Bools, schema: Schema, reading: Reading) -> Table:
    """A row of units or totals is left out, so it must not stop numbers from being read."""
    names = set(map(table.require, filter(None, (*schema.numbers, reading.weight, reading.date))))
    spelled_out = [table.frame[name] for name in names if table.frame[name].dtype == pl.String]
    emptied = [column.set(pl.Series(rows), None) for column in spelled_out]
    return replace(table, frame=table.frame.with_columns(emptied))


def _weights(table: Table, column: str, reading: Reading) -> Doubles:
    weights = quantities(table, column, reading)
    wrong = (weights < 0) | (weights > np.finfo(np.float32).max)
    if wrong.any():
        raise SortalError(
            "A weight cannot be negative or enormous, but there is "
            f"{table.cell(column, int(wrong.argmax()))}."
        )
    return weights


def _groups(column: pl.Series) -> Ids:
    """Returns each row's group number. A row that names no group is a group of its own."""
    names, codes = numbered_values(as_text(column).str.strip_chars().replace("", None))
    return np.where(codes < 0, len(names) + np.arange(len(codes)), codes).astype(np.int32)


def _header_rows(table: Table, schema: Schema) -> Bools:
    """Returns which rows repeat the header, as happens when files are pasted together."""
    rows = np.full(table.frame.height, table.origins.lines is not None and bool(schema.label))
    for name in (*schema.label, *schema.text):
        if rows.any():
            rows &= as_text(table.frame[name]).eq_missing(name).to_numpy()
    return rows


def summary(rows: int, details: Sequence[str], schema: Schema) -> str:
    aside = f" ({', '.join(details)})" if details else ""
    roles = {
        "Text": schema.text,
        "Levels" if schema.levels else "Label": schema.label,
        "Categories": schema.categories,
        "Numbers": schema.numbers,
    }
    taken = "".join(f" {role}: {listed(names)}." for role, names in roles.items() if names)
    return f"Read {counted(rows, 'row')}{aside}.{taken}"


def _overflow_cautions(table: Table, schema: Schema) -> list[Caution]:
    """A few cells in a nameless column beside the text are usually the rest of that text."""
    columns = table.frame.columns
    text = schema.text[-1]
    beside = columns[columns.index(text) + 1 :][:1]
    if is_unnamed(text) or not beside or not is_unnamed(beside[0]):
        return []
    rows = np.flatnonzero((as_text(table.frame[beside[0]]).fill_null("") != "").to_numpy())
    if not 0 < len(rows) < table.frame.height / 2:
        return []
    message = (
        f"In {counted(len(rows), 'row')} the text may run on into {beside[0]}, which has no name "
        f"and is not used ({places(table.origins, rows)}). To use it, name both with --text"
    )
    return [Caution("text_runs_on", message)]
