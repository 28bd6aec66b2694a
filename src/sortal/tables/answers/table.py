"""`Answers` holds every question that was put, with its answer, as a table of text cells.

Rows are told apart by their text and never by their number, so the data may grow or be sorted.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from sortal.errors import SortalError
from sortal.tables.answers.inbox import Inbox
from sortal.tables.answers.known_labels import KnownLabels
from sortal.tables.assembly import Draft, beside_pool
from sortal.tables.columns import marks
from sortal.tables.columns.extraction import inputs_for
from sortal.tables.columns.marks import GIVEN, LABEL, MODEL, PERSON, RANDOM, SKIPPED
from sortal.tables.dataset import Dataset, Inputs, Origins
from sortal.tables.names import LABELLED_BY, PICK
from sortal.tables.pools import among
from sortal.tables.reading import Reading
from sortal.tables.table import Table
from sortal.tables.wording import counted, places

_LABEL, _PICK, _BY = pl.col(LABEL), pl.col(PICK).fill_null(""), pl.col(LABELLED_BY).fill_null("")


class Counts(NamedTuple):
    answered: int
    skipped: int
    random: int  # of the answered rows
    pool: int  # the rows of the data that have no label there
    given: int = 0  # the rows that have one
    waiting: int = 0  # in a sheet, for an answer


@dataclass(frozen=True, eq=False)
class Answers:
    """Answers never change, so a refit can read them while new ones are made."""

    inbox: Inbox
    frame: pl.DataFrame
    known: KnownLabels

    @classmethod
    def read(cls, inbox: Inbox, table: Table) -> Answers:
        """Takes in a file that a person may have filled in, and adds the data's new labels."""
        absent = [name for name in (PICK, LABELLED_BY) if name not in table.frame.columns]
        frame = table.frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        frame = frame.with_columns(pl.col(PICK, LABELLED_BY).str.strip_chars().str.to_lowercase())
        is_filled_in = (_PICK != GIVEN) & ~_BY.is_in([PERSON, MODEL])
        # With names, a new label that was typed into a sheet is likelier to be a slip.
        trusted = frame.filter(~is_filled_in) if inbox.named else frame
        known = inbox.known.adding(_labels_in(trusted, inbox.known))
        frame = frame.with_columns(_spelled(frame[LABEL], known, table)).with_columns(
            pl.when(_LABEL.is_null())
            .then(pl.when(_BY == SKIPPED).then(_BY))
            .when(is_filled_in)
            .then(pl.lit(PERSON))
            .otherwise(LABELLED_BY)
            .alias(LABELLED_BY)
        )
        is_row = pl.any_horizontal(pl.exclude(LABEL, LABELLED_BY).is_not_null())
        return cls(inbox, frame.filter(is_row), known)._with_given()

    def adding(self, rows: pl.DataFrame) -> Answers:
        # The order of the new rows' columns wins, since they may bring a column of suggestions.
        frame = pl.concat([self.frame, rows], how="diagonal", rechunk=True)
        return replace(self, frame=frame[rows.columns] if rows.width == frame.width else frame)

    def without_last(self, text: str) -> Answers:
        last = np.flatnonzero(among(self.inputs.texts, [text]))[-1:]
        return replace(self, frame=self.frame.filter(~np.isin(np.arange(len(self.frame)), last)))

    def to_write(self) -> pl.DataFrame:
        """Returns the rows, and a row without text for each new label that has none yet."""
        kept = {*map(str, self.inbox.known.names)} if self.inbox.named else set()
        kept |= {*map(str, _labels_in(self.frame, self.known))}
        unused = [name for name in map(str, self.known.names) if name not in kept]
        rows = pl.DataFrame({LABEL: unused, LABELLED_BY: [PERSON] * len(unused)})
        return pl.concat([self.frame, rows], how="diagonal") if unused else self.frame

    @cached_property
    def counts(self) -> Counts:
        answered = _LABEL.is_not_null() & (_PICK != GIVEN)
        found = self.frame.select(
            answered=answered.sum(),
            skipped=(_BY == SKIPPED).sum(),
            random=(answered & (_PICK == RANDOM)).sum(),
            given=(_LABEL.is_not_null() & ~answered).sum(),
            waiting=(_LABEL.is_null() & (_BY != SKIPPED)).sum(),
        )
        return Counts(pool=len(self.inbox.inputs), **found.row(0, named=True))

    @cached_property
    def multi_label(self) -> bool:
        return self.inbox.multi_label or marks.has_several(self.frame[LABEL])

    @cached_property
    def inputs(self) -> Inputs:
        schema = replace(self.inbox.schema, text=self.inbox.text, label=())
        return inputs_for(self._table, schema, Reading(text=self.inbox.text))

    @cached_property
    def dataset(self) -> Dataset:
        """The rows that have a label, in the order of answering."""
        table, schema = self._table, self.inbox.schema
        labels = marks.labels_in(self.frame[LABEL], marks.SEPARATOR if self.multi_label else None)
        random, by_model = marks.random_and_by_model(table)
        schema = replace(schema, label=schema.label or ((LABEL,) if schema.text else ()))
        draft = Draft(self.inputs, labels, table.origins, schema, random=random, by_model=by_model)
        return beside_pool(draft, list(self.known.names))[0]

    @property
    def _table(self) -> Table:
        return Table(self.frame, Origins(np.arange(self.frame.height)))

    def _with_given(self) -> Answers:
        given = replace(self, frame=self.inbox.given)
        answered = replace(self, frame=self.frame.drop_nulls(LABEL))
        is_blank = given.frame[LABEL].is_null().to_numpy()
        is_in = among(given.inputs.texts, answered.inputs.texts)
        if is_blank.any():
            is_in |= is_blank & among(given.inputs.texts, self.inputs.texts)
        return self if is_in.all() else self.adding(given.frame.filter(~is_in))


def _labels_in(frame: pl.DataFrame, known: KnownLabels) -> list[str]:
    cells = frame[LABEL].drop_nulls().unique(maintain_order=True)
    return [label for cell in cells for label in known.parts(cell) or ()]


def _spelled(cells: pl.Series, known: KnownLabels, table: Table) -> pl.Series:
    """Returns the cells with each label as it is known, or says where the unknown ones are."""
    spelled, problems = {}, {}
    for cell in cells.drop_nulls().unique(maintain_order=True):
        try:
            spelled[cell] = known.cell(cell)
        except SortalError as error:
            problems[cell] = str(error)
    if problems:
        rows = np.flatnonzero(cells.is_in(list(problems)).fill_null(False).to_numpy())
        raise SortalError(
            f"{table.name} has an unknown label in {counted(len(rows), 'row')} "
            f"({places(table.origins, rows)}): {problems[cells[int(rows[0])]]} Correct it, or add "
            "it to the names. The file is as you left it."
        )
    return cells.replace_strict(spelled, default=None, return_dtype=pl.String)
