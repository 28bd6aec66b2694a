"""Describes a served model's columns to clients, and notes values that the model cannot use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sortal.api.serving.served import Items, Served
from sortal.features.extras import Categories, category_hashes
from sortal.tables.wording import listed

MOST_VALUES = 1_000  # of a category, in its description
_DATES = "date", "day-first", "month-first"


@dataclass(frozen=True)
class InputCaution:
    """The request was answered, but without the help of these columns."""

    kind: Literal["missing_columns", "unknown_category"]
    message: str
    columns: tuple[str, ...]
    row: int | None = None  # counted from 0; None for all


def fields(served: Served) -> list[dict[str, Any]]:
    """Returns each column's name and kind, with a category's values or a number's unit.

    A model does not spell a value that only one text had, so it may know more than are listed.
    """
    schema, found = served.fitted.schema, list[dict[str, Any]]()
    found += [{"name": name, "kind": "text"} for name in served.columns.text]
    for name in schema.categories:
        values = {value for own in _categories(served, name) for value in own.spellings if value}
        found.append({"name": name, "kind": "category", "values": sorted(values)[:MOST_VALUES]})
    notations = dict(zip(schema.numbers, schema.notations, strict=False))
    units = dict(zip(schema.numbers, schema.units, strict=False))
    for name in schema.numbers:
        kind = "date" if notations.get(name) in _DATES else "number"
        found.append({"name": name, "kind": kind, "unit": units.get(name) or None})
    return found


def missing_columns(served: Served, items: Items) -> list[InputCaution]:
    """Bare texts leave a model's extra columns empty, which can change its answers."""
    if not (served.has_extras and items and isinstance(items[0], str)):
        return []
    names = (*served.columns.categories, *served.columns.numbers)
    message = (
        f"Only text was sent, so the model took {listed([f'`{name}`' for name in names])} as "
        "missing. Send rows with every column."
    )
    return [InputCaution("missing_columns", message, names)]


def unknown_categories(served: Served, items: Items) -> list[InputCaution]:
    if not served.columns.categories:
        return []
    found = []
    for name, values in served.inputs(items).categories.items():
        hashes, known = category_hashes(values), values.blank()
        for own in _categories(served, name):
            known = known | np.isin(hashes, own.hashes)
        for row in np.flatnonzero(~known).tolist():
            message = f"The model has never seen the value of `rows[{row}].{name}`, and ignores it."
            found.append(InputCaution("unknown_category", message, (name,), row))
    return found


def _categories(served: Served, name: str) -> list[Categories]:
    extras = (extra for member in served.fitted.members for extra in member.featurizer.extras)
    return [own for own in extras if isinstance(own, Categories) and own.name == name]
