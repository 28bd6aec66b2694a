"""What each word and extra column of some rows adds to one label's lead over another."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

import numpy as np

from sortal.diagnosis.explain.leaving_out import Omissions
from sortal.diagnosis.explain.linear_credit import TermWeights, lead
from sortal.diagnosis.explain.reasons import ColumnPart, Span, Term
from sortal.diagnosis.words import Words, merged, read_words
from sortal.features.corpus import Corpus
from sortal.features.extras import Categories, Numbers
from sortal.features.featurizer import TermBlock
from sortal.learners.base import LinearHead
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Member
from sortal.runtime.arrays import Array, Floats, Ids, chunks
from sortal.runtime.threads import checkpoint, parallel_map
from sortal.tables.dataset import Inputs
from sortal.text.preparation import Preparation

Result = TypeVar("Result")

# Bytes of copies of one text that a member which is not linear may score in a round.
CLOSE_LOOK, QUICK_LOOK = 1 << 22, 1 << 15
_CHUNK_BYTES = 1 << 21

_EXPLAINERS: weakref.WeakKeyDictionary[FittedModel, Explainer] = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Credits:
    inputs: Inputs
    words: Words
    weights: Array  # of each token
    columns: dict[str, Array]  # a weight for each row
    bias: Array

    def spans(self, tokens: Array) -> tuple[Span, ...]:
        """Tokens that folding made of one character become one span."""
        weights: dict[int, float] = {}
        ends: dict[int, int] = {}
        places = self.words.characters[tokens].tolist()
        for (start, end), weight in zip(places, self.weights[tokens].tolist(), strict=True):
            weights[start], ends[start] = weights.get(start, 0) + weight, end
        return tuple(map(Span, ends, ends.values(), weights.values()))

    def terms(self, tokens: Array, totals: Array) -> tuple[Term, ...]:
        return tuple(map(Term, map(self.words.spelling, tokens.tolist()), totals[tokens].tolist()))

    def column_parts(self, row: int) -> tuple[ColumnPart, ...]:
        return tuple(
            ColumnPart(name, self._value(name, row), float(weights[row]))
            for name, weights in self.columns.items()
        )

    def _value(self, name: str, row: int) -> str | float | None:
        if name in self.inputs.categories:
            return self.inputs.categories[name][row] or None
        number = float(self.inputs.numbers[name][row])
        return number if np.isfinite(number) else None


class Explainer:
    """Members linear in their terms share a score out exactly. The rest go without each word."""

    def __init__(self, model: FittedModel, members: Sequence[Member] | None = None) -> None:
        """`members` stand in for the model's own: the same recipes, fitted to other rows."""
        self._bias = model.bias.copy()
        self._one_output = len(model.bias) < len(model.labels)
        self._terms: dict[TermBlock, TermWeights] = {}
        self._extras: list[tuple[Categories | Numbers, Floats]] = []
        self._others: list[tuple[Member, float]] = []
        for member, weight in zip(members or model.members, model.blend.tolist(), strict=True):
            member = member.on_terms()
            on_terms = member.featurizer.dense is None
            if not on_terms or (head := member.linear()) is None:
                self._others.append((member, weight))
            else:
                self._add_linear(member, head, weight)

    @classmethod
    def of(cls, model: FittedModel) -> Explainer:
        """Its tables are built once, and live as long as the model."""
        if model not in _EXPLAINERS:
            _EXPLAINERS[model] = cls(model)
        return _EXPLAINERS[model]

    @property
    def exact(self) -> bool:
        return not self._others

    def credit(self, inputs: Inputs, labels: Ids, effort: int = QUICK_LOOK) -> Credits:
        """For the lead of label `labels[row, 0]` over `labels[row, 1]`; -1 is a score of 0."""
        sides = np.maximum(labels - self._one_output, -1).astype(np.int32)
        omissions = [
            (m.recipe.features.preparation, Omissions(m, inputs, sides, effort), weight)
            for m, weight in self._others
        ]
        needed = {block.ngrams.preparation for block in self._terms} | {o[0] for o in omissions}
        readings = []
        for preparation in sorted(needed, key=lambda one: (one != Preparation(), repr(one))):
            tokens, words = read_words(inputs.texts, preparation)
            weights = np.zeros(len(words), np.float32)
            for block, terms in self._terms.items():
                if block.ngrams.preparation == preparation:
                    weights += terms.credit(tokens, words.hashes, sides)
            for own, omitted, weight in omissions:
                if own == preparation:
                    weights += weight * omitted.of_tokens(words)
            readings.append((words, weights))

        columns = {name: np.zeros(len(inputs)) for name in (*inputs.categories, *inputs.numbers)}
        rows = Corpus(inputs).rows()
        for extra, table in self._extras:
            columns[extra.name] += lead(extra.transform(rows) @ table, sides)
        for _, omitted, weight in omissions:
            for name, losses in omitted.of_columns().items():
                columns[name] += weight * losses
        bias = lead(np.broadcast_to(self._bias, (len(inputs), len(self._bias))), sides)
        return Credits(inputs, *reduce(merged, readings), columns, bias)

    def in_chunks(
        self, inputs: Inputs, labels: Ids, use: Callable[[Credits, slice], Result]
    ) -> list[Result]:
        """What `use` makes of the credits of each run of rows, so that memory stays bounded."""

        def work(bounds: tuple[int, int]) -> Result:
            checkpoint()
            rows = slice(*bounds)
            return use(self.credit(inputs.slice(*bounds), labels[rows]), rows)

        costs = inputs.texts.offsets + np.arange(len(inputs) + 1) * len(self._bias) // 4
        return parallel_map(work, chunks(costs, _CHUNK_BYTES)) if len(inputs) else []

    def _add_linear(self, member: Member, head: LinearHead, weight: float) -> None:
        featurizer = member.featurizer
        self._bias += weight * head.bias
        for block in featurizer.blocks:
            if block not in self._terms:
                self._terms[block] = TermWeights(block, len(self._bias))
            self._terms[block].add(featurizer, head, weight)
        start = featurizer.width - sum(map(len, featurizer.extras))
        for extra in featurizer.extras:
            table = head.weights[start : start + len(extra)] * head.steps * weight
            self._extras.append((extra, table.astype(np.float32)))
            start += len(extra)
