"""Scores one text with the batch's kernels, but none of its wrapping."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sortal.features.extras import Numbers
from sortal.features.vocabulary import Vocabulary
from sortal.model.linear_kernel import score_texts
from sortal.model.recipe import Member
from sortal.model.scorer import Scorer
from sortal.runtime.arrays import Array, Floats, Offsets
from sortal.tables.assembly import without_extras
from sortal.tables.dataset import Inputs, Schema
from sortal.tables.texts import Texts
from sortal.text.characters import fold
from sortal.text.cleaners import MOST_GROWTH, Cleaner

_LONGEST = 1 << 16  # characters; the batch checks longer texts, and its wrapping is nothing to them
_NO_EVIDENCE = np.zeros((1, 2), np.float32)
_MOST_REMEMBERED = 10_000  # values of categories


class OneTextScorer(Scorer):
    """A scorer with a short way for one text, where every member is in a table."""

    def __init__(
        self,
        members: Sequence[Member],
        blend: Floats,
        bias: Floats,
        lexicon: Vocabulary | None,
        schema: Schema,
    ) -> None:
        super().__init__(members, blend, bias, lexicon)
        self.all_in_tables = not self.others
        self._schema = schema
        self._passes = [(table.preparation.steps, table.arguments) for table in self.tables]
        self._unsaid = self.extra_logits(without_extras(Texts.from_strings([""]), schema))
        self._start = self.bias + self._unsaid
        self._categories: dict[tuple[str, str], Floats] = {}
        self._numbers = {name: self._at_knots(name) for name in schema.numbers}

    def score_one(self, text: Any) -> tuple[Floats, Floats] | None:
        """As `score`, for a text or a dict of plain values. None where only `score` will do."""
        if not self.all_in_tables:
            return None
        logits = self._start.copy()
        if not isinstance(text, str):
            text = self._read_row(text, logits) if type(text) is dict else None
        if text is None or len(text) > _LONGEST:
            return None
        evidence, plain = _NO_EVIDENCE.copy(), text.isascii()
        content = text.encode("utf-8", "replace")
        for cleaners, arguments in self._passes:
            data = _cleaned(content, cleaners) if cleaners else content
            if not plain:
                data = fold(data.decode()).encode()
            rows = _bounds(len(data))
            score_texts(np.frombuffer(data, np.uint8), rows, *arguments, logits, evidence)
        return logits, evidence

    def _read_row(self, row: Mapping[Any, Any], logits: Floats) -> str | None:
        """Adds the extra columns' logits, and returns the text. None if a value needs parsing."""
        for name in self._schema.categories:
            if type(value := row.get(name)) is not str:
                return None
            logits += self._category(name, value)
        for name, (knots, effects, slopes) in self._numbers.items():
            number: Any = row.get(name)
            if type(number) not in (int, float) or not abs(number) < 1e15:
                return None
            below = max(bisect.bisect(knots, number) - 1, 0)
            logits += effects[below] + slopes[below] * max(number - knots[below], 0)
        try:
            return "\n".join([row[name] for name in self._schema.text]) or None
        except (KeyError, TypeError):
            return None

    def _category(self, name: str, value: str) -> Floats:
        if (effect := self._categories.get((name, value))) is None:
            inputs = without_extras(Texts.from_strings([""]), self._schema)
            given = {**inputs.categories, name: Texts.from_strings([value])}
            effect = self.extra_logits(Inputs(inputs.texts, given, inputs.numbers)) - self._unsaid
            if len(self._categories) < _MOST_REMEMBERED and len(value) < 200:
                self._categories[name, value] = effect
        return effect

    def _at_knots(self, name: str) -> tuple[list[float], list[Array], list[Array]]:
        """A number's effect is a straight line between knots: its value and slope at each."""
        extras = [extra for featurizer, _ in self.extras for extra in featurizer.extras]
        own = [extra.knots for extra in extras if isinstance(extra, Numbers) and extra.name == name]
        knots = np.unique(np.concatenate(own or [np.zeros(1)]))
        inputs = without_extras(Texts.from_strings([""] * len(knots)), self._schema)
        given = Inputs(inputs.texts, inputs.categories, {**inputs.numbers, name: knots})
        effects = self.extra_logits(given) - self._unsaid
        slopes = (
            np.diff(effects, axis=0, append=effects[-1:]) / np.append(np.diff(knots), 1)[:, None]
        )
        return knots.tolist(), list(effects[:, None]), list(slopes[:, None])


@functools.lru_cache(2048)
def _bounds(size: int) -> Offsets:
    """Remembered, since making it is a tenth of the work for a short text."""
    return np.array((0, size))


def _cleaned(content: bytes, cleaners: list[Cleaner]) -> bytes:
    for cleaner in cleaners:
        if any(map(content.__contains__, cleaner.signs)):
            out, end = np.empty(MOST_GROWTH * len(content) + 1, np.uint8), np.empty(1, np.int64)
            cleaner.rewrite(np.frombuffer(content, np.uint8), _bounds(len(content)), out, end)
            content = out[: end.item()].tobytes()
    return content
