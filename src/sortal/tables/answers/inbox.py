"""An `Inbox` holds the texts to ask about, and the labels that the data has already."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.runtime.arrays import Offsets
from sortal.runtime.forks import check_polars_usable
from sortal.tables.answers.known_labels import KnownLabels
from sortal.tables.assembly import beside_pool
from sortal.tables.cells import as_text, series_from
from sortal.tables.columns.marks import GIVEN, LABEL, MODEL
from sortal.tables.dataset import Inputs, Label, Schema
from sortal.tables.names import LABELLED_BY, MARKS, PICK, folded, is_unnamed
from sortal.tables.pools import load_partly_labelled
from sortal.tables.reading import Reading
from sortal.tables.wording import quoted


@dataclass(frozen=True, eq=False)
class Inbox:
    inputs: Inputs  # the rows that have no label
    schema: Schema
    text: tuple[str, ...]  # the text columns, as the answers name them
    known: KnownLabels
    named: tuple[Label, ...]  # the labels that the user listed, if any
    multi_label: bool
    given: pl.DataFrame  # the other rows, as answers
    summary: str
    cautions: tuple[Caution, ...]
    _columns: pl.DataFrame  # the data's text and extra columns
    _places: Offsets  # of the inputs in those columns

    @classmethod
    def load(cls, data: Any, reading: Reading, names: Mapping[Label, str]) -> Inbox:
        check_polars_usable()
        table, draft = load_partly_labelled(data, None, reading, names)
        given, inputs = beside_pool(draft, list(names))
        schema, places = draft.schema, np.flatnonzero(draft.unlabelled())
        if not len(inputs):
            raise SortalError(
                f"Every text in {table.name if table else 'the data'} has a label already, so "
                f"there is nothing to ask. {given.summary}".strip()
            )
        is_bare = not schema.text or (len(schema.text) == 1 and is_unnamed(schema.text[0]))
        text, extras = ("text",) if is_bare else schema.text, schema.categories + schema.numbers
        for name in (*text, *extras):
            if folded(name) in (LABEL, *MARKS):
                raise SortalError(f"The answers need the name {quoted(name)}. Rename that column.")
        columns = table.frame[[*schema.text, *extras]] if table else _frame_of(draft.inputs)
        columns.columns = [*text, *extras]

        known = KnownLabels(names, reading.label_separator).adding(given.targets.labels)
        rows = given.origins.rows
        by_model = np.zeros(len(rows), np.bool_) if draft.by_model is None else draft.by_model[rows]
        cells: dict[str, Sequence[Any]] = {
            LABEL: _cells(known, given.targets.answers()),
            PICK: [GIVEN] * len(rows),
            LABELLED_BY: [MODEL if own else None for own in by_model.tolist()],
        }
        several = bool(reading.label_separator) or not given.targets.task.exclusive
        answers = _answers(columns[rows], len(text), cells)
        told = given.summary, given.cautions
        return cls(inputs, schema, text, known, (*names,), several, answers, *told, columns, places)

    def answers(self, rows: Sequence[int], cells: Mapping[str, Sequence[Any]]) -> pl.DataFrame:
        """Returns these rows of the inputs as answers, with a label and marks from `cells`."""
        return _answers(self._columns[self._places[list(rows)]], len(self.text), cells)

    def continued(
        self, answers: pl.DataFrame, known: KnownLabels, names: Mapping[Label, str]
    ) -> Inbox:
        """Returns the inbox with earlier answers as its given rows, and perhaps new names."""
        known = KnownLabels(names, known.separator).adding(known.names) if names else known
        return replace(self, given=answers, known=known, named=(*names,) or self.named)


def _frame_of(inputs: Inputs) -> pl.DataFrame:
    return pl.DataFrame({"text": list(inputs.texts)})


def _cells(known: KnownLabels, answers: list[Any]) -> list[str | None]:
    keys = [tuple(answer) if isinstance(answer, list) else answer for answer in answers]
    spelled = {key: known.cell(key) for key in set(keys)}
    return [spelled[key] for key in keys]


def _answers(rows: pl.DataFrame, texts: int, cells: Mapping[str, Sequence[Any]]) -> pl.DataFrame:
    """The label follows the text columns, which is how training later tells them from the rest."""
    own = [as_text(column) for column in rows]
    added = [series_from(name, values, pl.String) for name, values in cells.items()]
    return pl.DataFrame([*own[:texts], *added, *own[texts:]])
