"""Chooses a blend on held-out rows, and scores that whole choice on rows that it did not see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sortal.model.decisions import decide
from sortal.model.recipe import Recipe
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Offsets
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.training.blending.blend import Blend, fit_blend
from sortal.training.blending.contests import Contests
from sortal.training.blending.shifts import fit_shifts
from sortal.training.candidates import price
from sortal.training.folds import Fold, stratified
from sortal.training.search import Search

_CHECKS = 5  # times that the choice is made again without some of the folds


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions for rows that neither the members nor their weights and shifts had seen."""

    rows: Offsets
    logits: Floats
    predicted: Array
    confidence: Doubles


class Selection:
    def __init__(
        self,
        search: Search,
        recipes: Sequence[Recipe],
        folds: Sequence[Fold],
        metric: str,
        support: Array | None = None,  # each label's share, if the examples are only a sample
    ) -> None:
        self._examples = examples = search.examples
        self._candidates, self._metric = list(recipes), metric
        self._rows = np.concatenate([fold.held for fold in folds])
        self._sizes = [len(fold.held) for fold in folds]
        self._scores = [search.scores(recipe, folds) for recipe in recipes]
        self._targets = examples.targets.take(self._rows)
        self._weights = examples.row_weights()[self._rows]
        own = examples.targets.support(examples.row_weights()) / len(examples)
        self._support = own if support is None else support

        report("Blending")
        weights = self._weights * np.concatenate([self._learnable(fold) for fold in folds])
        self._contests = Contests.of(
            self._scores, self._targets, weights, self._support, examples.seed
        )
        self._blend = fit_blend(self._contests, self._price)
        kept = np.flatnonzero(self._blend.weights)
        self.recipes = [self._candidates[at] for at in kept]
        self.weights, self.bias = self._blend.weights[kept], self._blend.bias

    def shifts(self) -> Floats:
        return self._shifts(self._blend, np.arange(len(self._rows)))

    def held_out(self) -> HeldOut:
        """Choosing on the rows that are then scored would flatter, so each part sits out once."""
        check_of = self._checks()

        def check(number: int) -> tuple[Offsets, Floats, Array, Doubles]:
            own = check_of == number
            blend = fit_blend(self._contests.among(~own), self._price, self._blend)
            logits = blend.logits(self._scores, own)
            shifts = self._shifts(blend, np.flatnonzero(~own))
            return self._rows[own], logits, *decide(logits, shifts, self._targets.multi_label)

        parts = parallel_map(check, np.unique(check_of).tolist())
        rows, logits, predicted, confidence = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows)
        return HeldOut(rows[order], logits[order], predicted[order], confidence[order])

    def _checks(self) -> Array:
        """Each row's part: its fold, or in a lone fold its share of the units."""
        if len(self._sizes) > 1:
            return np.repeat(np.arange(len(self._sizes)) % _CHECKS, self._sizes)
        groups = self._examples.groups
        units = None if groups is None else groups[self._rows]
        return stratified(self._targets, units, _CHECKS, self._examples.seed)

    def _price(self, member: int, others: list[int]) -> float:
        return price(self._candidates[member], [self._candidates[at] for at in others])

    def _shifts(self, blend: Blend, rows: Offsets) -> Floats:
        targets, weights = self._targets.take(rows), self._weights[rows]
        logits, balance = blend.logits(self._scores, rows), self._examples.balance
        return fit_shifts(logits, targets, weights, self._support, self._metric, balance)

    def _learnable(self, fold: Fold) -> Bools:
        """A label that the fold never saw is an error, but says nothing about the members."""
        targets = self._examples.targets
        if targets.multi_label:
            return np.ones(len(fold.held), np.bool_)
        seen: Bools = targets.take(fold.train).support() > 0
        return seen[targets.values[fold.held]]
