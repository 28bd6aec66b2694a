"""Finds what each word and extra column adds to one label's margin over another."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

import numpy as np

from sortal.diagnosis.explain.leaving_out import Occlusion
from sortal.diagnosis.explain.linear_credit import margin, token_credits
from sortal.diagnosis.explain.reasons import ColumnPart, Span, Term
from sortal.diagnosis.explain.tree_paths import TreePaths, has_paths
from sortal.diagnosis.words import Words, merged, read_column
from sortal.model.fitted import FittedModel
from sortal.model.scorer import Scorer
from sortal.runtime.arrays import Array, Ids, chunks
from sortal.runtime.threads import checkpoint, parallel_map
from sortal.tables.dataset import Inputs
from sortal.text.preparation import Preparation

Result = TypeVar("Result")

# Bytes of copies of one text that a member which is not linear may score in a round.
ONE_TEXT_BUDGET, BATCH_BUDGET = 1 << 22, 1 << 15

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


@dataclass(frozen=True, eq=False)
class _Route:
    """What a cascade does to each row's score, so that a text is explained as it was answered."""

    scales: Array
    biases: Array
    occlusions: list[tuple[Preparation, Occlusion, Array]]  # with each row's weight in the blend

    @classmethod
    def of(cls, scorer: Scorer, inputs: Inputs, pairs: Ids, budget: int) -> _Route:
        ones, routed = np.ones(len(inputs), np.float32), np.zeros(len(inputs), np.bool_)
        if (cascade := scorer.cascade) is None:
            return cls(ones, np.zeros(1, np.float32), [])
        routed[scorer.routed(*scorer.score_quickly(inputs))] = True
        occlusions = [
            (m.recipe.features.preparation, Occlusion(m, inputs, pairs, budget, routed), w * ones)
            for m, w in scorer.slow
            if routed.any()
        ]
        return cls(
            np.where(routed, cascade.scale, ones), routed[:, None] * cascade.bias, occlusions
        )


class Explainer:
    """Members linear in their terms share a score out exactly. The rest go without each word."""

    _chunk_bytes = 1 << 21

    def __init__(self, scorer: Scorer, one_output: bool = False) -> None:
        self._one_output, self._scorer = one_output, scorer
        folded, self._others = scorer.folded_others()
        self._weights = scorer.weights, folded
        self._bias = self._weights[0].bias + self._weights[1].bias
        self._terms = [c for one in self._weights for table in one.tables for c in table.channels]
        self.exact, self._row_cost = not (self._others or scorer.slow), len(self._bias) // 4

    @staticmethod
    def of(model: FittedModel) -> Explainer:
        """Returns the model's explainer, which is built once and lives as long as the model."""
        if model not in _EXPLAINERS and model.task.shortlisted and has_paths(model.members[0]):
            _EXPLAINERS[model] = _TreeExplainer(model)
        elif model not in _EXPLAINERS:
            one_output = len(model.bias) < len(model.labels) and not model.task.shortlisted
            _EXPLAINERS[model] = Explainer(model.scorer, one_output)
        return _EXPLAINERS[model]

    def credit(self, inputs: Inputs, labels: Ids, budget: int = BATCH_BUDGET) -> Credits:
        """Explains the margin of `labels[row, 0]` over `labels[row, 1]`. Label -1 scores 0."""
        pairs = np.maximum(labels - self._one_output, -1).astype(np.int32)
        return self._shared_out(
            inputs, pairs, budget, _Route.of(self._scorer, inputs, pairs, budget)
        )

    def _shared_out(self, inputs: Inputs, pairs: Ids, budget: int, route: _Route) -> Credits:
        every, scales = np.ones(len(inputs), np.bool_), route.scales
        biases = scales[:, None] * self._bias + route.biases
        occlusions = [
            (m.recipe.features.preparation, Occlusion(m, inputs, pairs, budget, every), w * scales)
            for m, w in self._others
        ]
        occlusions += route.occlusions
        needed = {t.block.ngrams.preparation for t in self._terms} | {o[0] for o in occlusions}
        readings = []
        for preparation in sorted(needed, key=lambda one: (one != Preparation(), repr(one))):
            tokens, words = read_column(inputs, preparation)
            weights = np.zeros(len(words), np.float32)
            for terms in self._terms:
                if terms.block.ngrams.preparation == preparation:
                    weights += token_credits(terms, tokens, words.hashes, pairs)
            weights *= np.repeat(scales, sizes := np.diff(words.offsets))
            for own, occlusion, weight in occlusions:
                if own == preparation:
                    weights += np.repeat(weight, sizes) * occlusion.of_tokens(words)
            readings.append((words, weights))

        columns = {name: np.zeros(len(inputs)) for name in (*inputs.categories, *inputs.numbers)}
        for folded in self._weights if columns else ():
            for name, logits in folded.column_logits(inputs):
                columns[name] += scales * margin(logits, pairs)
        for _, occlusion, weight in occlusions:
            for name, losses in occlusion.of_columns().items():
                columns[name] += weight * losses
        # Past its last output a bias does not vary: a shortlist has one for all labels.
        bias = margin(biases, np.minimum(pairs, len(self._bias) - 1))
        return Credits(inputs, *reduce(merged, readings), columns, bias)

    def in_chunks(
        self, inputs: Inputs, labels: Ids, use: Callable[[Credits, slice], Result]
    ) -> list[Result]:
        """Applies `use` to the credits of each run of rows, so that memory stays bounded."""

        def work(bounds: tuple[int, int]) -> Result:
            checkpoint()
            rows = slice(*bounds)
            return use(self.credit(inputs.slice(*bounds), labels[rows]), rows)

        costs = inputs.texts.offsets + np.arange(len(inputs) + 1) * self._row_cost
        return parallel_map(work, chunks(costs, self._chunk_bytes)) if len(inputs) else []


class _TreeExplainer(Explainer):
    """Explains each few rows by a linear member that holds just their terms and their labels."""

    _chunk_bytes, _row_cost, exact = 1 << 17, 1 << 9, False

    def __init__(self, model: FittedModel) -> None:
        self._paths, self._blend = TreePaths(model.members[0]), model.blend[:1]
        self._scorer = model.scorer

    def credit(self, inputs: Inputs, labels: Ids, budget: int = BATCH_BUDGET) -> Credits:
        member, rows = self._paths.linear(inputs, labels), np.arange(len(inputs))
        scorer = Scorer([member], self._blend, np.zeros(len(rows), np.float32), None)
        pairs = np.column_stack([rows, np.full(len(rows), -1)]).astype(np.int32)
        route = _Route.of(self._scorer, inputs, labels, budget)
        return Explainer(scorer)._shared_out(inputs, pairs, budget, route)
