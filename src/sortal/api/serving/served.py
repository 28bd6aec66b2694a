"""Holds one version of a served model. It never changes, so a request can keep it."""

from __future__ import annotations

import hashlib
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sortal.errors import SortalError
from sortal.model.decisions import Predictions
from sortal.model.familiarity import known_words
from sortal.model.fitted import FittedModel
from sortal.model.ranking import (
    best_labels,
    check_every_probability,
    every_probability,
    ranks_to_give,
)
from sortal.runtime.arrays import Array, Floats
from sortal.tables.assembly import without_extras
from sortal.tables.dataset import Inputs
from sortal.tables.loading import Reading, load_inputs
from sortal.tables.texts import Texts
from sortal.text.tokens import is_punctuation

Row = Mapping[str, Any]
Items = Sequence[str | Row]  # all of one kind

_QUICK_CELLS = 100_000  # texts by labels
_TREE_CELLS = 2_000  # a text's way down a label tree takes about as long as so many
MOST_PROBABILITIES = 1_000_000  # in one answer
_SAMPLES = "A first text, to warm up", "Un café 好"  # other scripts take other kernels


class UnusableError(SortalError):
    """A value has the right type, but this model can make nothing of it."""


class Columns(NamedTuple):
    text: tuple[str, ...]
    categories: tuple[str, ...]
    numbers: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.text, *self.categories, *self.numbers)

    def row_of(self, item: str | Row) -> Row:
        """A bare text fills the first column, and leaves the others missing."""
        return dict.fromkeys(self.names) | {self.text[0]: item} if isinstance(item, str) else item

    def text_of(self, item: str | Row) -> str:
        return item if isinstance(item, str) else "\n".join(item[name] or "" for name in self.text)


class Answers(NamedTuple):
    predicted: Sequence[Any]
    confidence: Sequence[float]
    accepted: Sequence[bool]


Details = dict[str, Any]  # more about one answer


def file_id(content: bytes) -> str:
    """Names a model by the start of what `sha256sum` says of its file."""
    return hashlib.sha256(content).hexdigest()[:12]


class Served:
    """Items are texts, or rows that have every one of `columns`."""

    def __init__(self, fitted: FittedModel, id: str = "") -> None:
        schema = fitted.schema
        self.fitted, self.id = fitted, id
        self.columns = Columns(schema.text or ("text",), schema.categories, schema.numbers)
        self.has_extras = bool(schema.categories or schema.numbers)
        self.since = datetime.now(UTC).isoformat(timespec="seconds")
        self._words = known_words(fitted)

    def warm_up(self) -> None:
        for items in _SAMPLES[:1], _SAMPLES, list(map(self.columns.row_of, _SAMPLES)):
            self.predict(items)
        self.predict_in_detail(_SAMPLES, 2, probabilities=False)
        self.count_words(_SAMPLES)

    def is_quick(self, count: int) -> bool:
        """Tells whether so many short texts take no more than a few milliseconds."""
        fitted = self.fitted
        cells = _TREE_CELLS if fitted.task.shortlisted else len(fitted.labels)
        return fitted.scorer.all_in_tables and count * cells <= _QUICK_CELLS

    def predict(self, items: Items) -> Answers:
        if len(items) == 1 and (alone := self.fitted.predict_one(items[0])):
            return Answers(alone[:1], alone[1:2], alone[2:])
        return self._answers(self.fitted.predict(self.inputs(items)))

    def predict_in_detail(
        self, items: Items, top: int, probabilities: bool
    ) -> tuple[Answers, list[Details]]:
        """Also gives each item's best labels, unless `top` is 0, or every label's probability."""
        fitted, top = self.fitted, self._checked_top(len(items), top, probabilities)
        batches, details = [], []
        for batch in fitted.batches(self.inputs(items)):
            scores = fitted.scorer.score(batch)
            batches.append(self._answers(fitted.rule.decide(*scores)))
            details += self._details(*scores, top, probabilities)
        return Answers(*(list(chain(*parts)) for parts in zip(*batches, strict=True))), details

    def _details(self, logits: Array, evidence: Floats, top: int, every: bool) -> list[Details]:
        fitted = self.fitted
        details: list[Details] = [{} for _ in range(len(logits))]
        if top:
            numbers, chances = best_labels(fitted, logits, evidence, top)
            ranked = map(zip, fitted.names_or_none(numbers), chances.tolist())
            for own, pairs in zip(details, ranked, strict=True):
                own["top"] = [{"label": n, "probability": p} for n, p in pairs if n is not None]
        if every:
            keys, rows = list(map(str, fitted.labels)), every_probability(fitted, logits, evidence)
            for own, row in zip(details, rows.tolist(), strict=True):
                own["probabilities"] = dict(zip(keys, row, strict=True))
        return details

    def _checked_top(self, count: int, top: int, probabilities: bool) -> int:
        try:
            if probabilities:
                check_every_probability(self.fitted)
            top = top and ranks_to_give(self.fitted, top)
        except SortalError as error:
            raise UnusableError(str(error)) from None
        each = top + probabilities * len(self.fitted.labels)
        if count * each > MOST_PROBABILITIES:
            raise UnusableError(
                f"An answer holds at most {MOST_PROBABILITIES:,} probabilities. "
                f"Send up to {MOST_PROBABILITIES // each:,} texts at a time."
            )
        return top

    def _answers(self, chosen: Predictions) -> Answers:
        names, confidence = self.fitted.answers(chosen)
        return Answers(names, confidence.tolist(), chosen.accepted.tolist())

    def explain(self, items: Items) -> list[dict[str, Any]]:
        from sortal.api.explanation import Explanation

        inputs = self.inputs(items)
        rows = (inputs.take(np.array([row])) for row in range(len(inputs)))
        return [Explanation.of(self.fitted, row).to_dict() for row in rows]

    def inputs(self, items: Items, *, alone: bool = False) -> Inputs:
        """With `alone`, an error names the request's `row`, and not one of its `rows`."""
        data, text = self.data(items)
        if not text:
            return without_extras(Texts.from_strings(data), self.fitted.schema)
        try:
            return load_inputs(data, self.fitted.schema, Reading(text=text))
        except SortalError:
            if not self.columns.numbers:
                raise
        row, name = self._first_unreadable(data, text)  # the reader's message quotes the cell
        place = f"row.{name}" if alone else f"rows[{row}].{name}"
        raise UnusableError(f"`{place}` cannot be read. Send a number, an ISO date or null.")

    def _first_unreadable(
        self, data: dict[str, list[Any]], text: tuple[str, ...]
    ) -> tuple[int, str]:
        """Finds the row and column of a bad number, by trying parts of the data."""

        def fails(rows: int, numbers: Sequence[str]) -> bool:
            blank = {name: [None] * rows for name in self.columns.numbers if name not in numbers}
            part = {name: cells[:rows] for name, cells in data.items()} | blank
            try:
                load_inputs(part, self.fitted.schema, Reading(text=text))
            except SortalError:
                return True
            return False

        count, numbers = len(data[text[0]]), self.columns.numbers
        row = bisect_left(range(1, count), True, key=lambda rows: fails(rows, numbers))
        return row, next((name for name in numbers if fails(row + 1, [name])), numbers[0])

    def data(self, items: Items) -> tuple[Any, tuple[str, ...]]:
        """Returns the items as data to load, and the names of their text columns, if any."""
        if not items or isinstance(items[0], str):
            return items, ()
        if not self.has_extras and len(self.columns.text) == 1:
            return list(map(self.columns.text_of, items)), ()
        rows = list(map(self.columns.row_of, items))
        return {name: [row[name] for row in rows] for name in self.columns.names}, self.columns.text

    def count_words(self, texts: Sequence[str]) -> tuple[int, int]:
        """How many words there are, and how many of them the model lacks."""
        if self._words is None:
            return 0, 0
        preparation, vocabulary = self._words
        tokens = preparation.tokens(Texts.from_strings(texts))
        uses = np.bincount(tokens.ids, minlength=len(tokens.hashes)) * ~is_punctuation(tokens.units)
        return int(uses.sum()), int(uses[vocabulary.index.find(tokens.hashes) < 0].sum())
