"""Scores one text with the batch's kernels, but none of its wrapping."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sortal.features.matrix import Matrix
from sortal.model.column_kernel import add_numbers
from sortal.model.folded_weights import NO_HASHES, FoldedWeights, LinearTable
from sortal.model.linear_kernel import EVIDENCE_FIELDS, KNOWN
from sortal.model.recipe import Member
from sortal.model.tree_weights import LISTED_A_BYTE, listing_tables
from sortal.runtime.arrays import Floats, Offsets
from sortal.tables.assembly import without_extras
from sortal.tables.dataset import Inputs, Schema
from sortal.tables.texts import Texts
from sortal.task.shortlists import weighted_sum
from sortal.text.characters import fold
from sortal.text.cleaners import MOST_GROWTH, Cleaner

_LONGEST = 1 << 16  # characters; the batch checks longer texts, and its wrapping is nothing to them
_NO_EVIDENCE = np.zeros((1, EVIDENCE_FIELDS), np.float32)
_MOST_REMEMBERED = 10_000  # values of categories
_BYTE = np.dtype(np.uint8)
_Pass = tuple[int, list[Cleaner], Callable[..., Any]]  # a column, its cleaners and the kernel


class OneTextScorer:
    """Scores one text or row quickly, for a model whose members are all folded.

    It also takes a label `tree` that needs several readings of a text, with its weight.
    """

    def __init__(
        self, weights: FoldedWeights, schema: Schema, tree: tuple[Member, float] | None = None
    ) -> None:
        self._weights, self._schema, self._tree = weights, schema, tree
        self._passes = _passes(weights.tables)
        self._listings = _passes(listing_tables(tree[0]) if tree else [])
        self._bias, self._blank = weights.bias[None], Texts.from_strings([""])
        self._text_alone = self._bias + self._column_logits(without_extras(self._blank, schema))
        self._categories: dict[tuple[str, str], Floats] = {}

    def score(self, text: Any) -> tuple[Floats, Floats] | None:
        """Scores a text or a dict of plain values. Returns None where only a batch will do."""
        if isinstance(text, str):
            logits, row = self._text_alone.copy(), None
        else:
            logits, row = self._bias.copy(), text
            text = self._read_row(row, logits) if type(row) is dict else None
        if text is None or len(text) > _LONGEST:
            return None
        self._read(self._passes, text, row, logits, evidence := _NO_EVIDENCE.copy())
        if self._tree is None:
            return self._weights.as_logits(logits), evidence
        member, weight = self._tree
        listed = np.zeros((1, LISTED_A_BYTE * (len(text) + 1)), np.float32)
        self._read(self._listings, text, row, listed, _NO_EVIDENCE.copy())
        end = 2 + 2 * (count := int(listed.view(np.int32)[0, 1]))
        columns, values = listed.view(np.int32)[0, 2:end:2].copy(), listed[0, 3:end:2].copy()
        features = Matrix(_bounds(count), columns, values, member.featurizer.width)
        evidence[0, KNOWN] = evidence[0, KNOWN] or count > 0
        return weighted_sum([weight], [member.head.scores(features)], logits), evidence

    def _read(
        self, passes: list[_Pass], text: str, row: Any, logits: Floats, evidence: Floats
    ) -> None:
        plain = text.isascii()
        for column, cleaners, run in passes:
            cell = self._cell(text, row, column) if column else text
            content = cell.encode() if plain else cell.encode("utf-8", "replace")
            data = _cleaned(content, cleaners) if cleaners else content
            if not plain:
                data = fold(data.decode()).encode()
            run(np.frombuffer(data, _BYTE), _bounds(len(data)), NO_HASHES, logits, evidence)

    def _cell(self, text: str, row: Mapping[Any, Any] | None, column: int) -> str:
        """Returns a text column. A plain text is cut as `Inputs.for_model` cuts it."""
        names = self._schema.text
        if row is None:
            return "".join(text.split("\n", len(names) - 1)[column - 1 : column])
        cell: str = row[names[column - 1]]
        return cell

    def _read_row(self, row: Mapping[Any, Any], logits: Floats) -> str | None:
        """Adds the extra columns' logits. Returns the text, or None if a value needs parsing."""
        for name in self._schema.categories:
            if type(value := row.get(name)) is not str:
                return None
            logits += self._category(name, value)
        for name in self._schema.numbers:
            number: Any = row.get(name)
            if type(number) not in (int, float) or not abs(number) < 1e15:
                return None
            if name in self._weights.columns:
                add_numbers(*self._weights.columns[name], np.array((float(number),)), logits)
        try:
            return "\n".join([row[name] for name in self._schema.text]) or None
        except (KeyError, TypeError):
            return None

    def _column_logits(self, inputs: Inputs) -> Floats:
        zeros = np.zeros((len(inputs), self._bias.size), np.float32)
        return sum((logits for _, logits in self._weights.column_logits(inputs)), zeros)

    def _category(self, name: str, value: str) -> Floats:
        if (effect := self._categories.get((name, value))) is None:
            effect = self._column_logits(Inputs(self._blank, {name: Texts.from_strings([value])}))
            if len(self._categories) < _MOST_REMEMBERED and len(value) < 200:
                self._categories[name, value] = effect
        return effect


def _passes(tables: Sequence[LinearTable]) -> list[_Pass]:
    return [(own.preparation.column, own.preparation.steps, own.run) for own in tables]


@functools.lru_cache(2048)
def _bounds(size: int) -> Offsets:
    """Returns one text's offsets. Making them afresh is a tenth of the work for a short text."""
    return np.array((0, size))


def _cleaned(content: bytes, cleaners: list[Cleaner]) -> bytes:
    for cleaner in cleaners:
        if cleaner.may_change(content):
            out, end = np.empty(MOST_GROWTH * len(content) + 1, np.uint8), np.empty(1, np.int64)
            cleaner.rewrite(np.frombuffer(content, np.uint8), _bounds(len(content)), out, end)
            content = out[: end.item()].tobytes()
    return content
