"""Chooses a blend on held-out scores, and scores that whole choice on rows that it did not see."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sortal.model.costs import Stakes
from sortal.model.decisions import DecisionRule
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Offsets
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import LabelTotals
from sortal.task import MultiLabel, Task
from sortal.training.blending.blend import Blend, Price, fit_blend
from sortal.training.blending.false_alarms import staked_shifts
from sortal.training.blending.objective import BlendObjective
from sortal.training.blending.shifts import fit_shifts
from sortal.training.blending.whole_answers import (
    INDEPENDENT,
    LEAST_SURE,
    MOST_ROWS,
    fit_confidence,
)
from sortal.training.held_out import HeldOutPredictions, HeldOutScores
from sortal.training.splitting.folds import stratified

_OUTER_FOLDS = 5  # times that the choice is made again without some of the rows


@dataclass(frozen=True, eq=False)
class Calibration:
    """The blend and the decision rule that held-out scores call for."""

    held: HeldOutScores
    totals: LabelTotals  # of all rows, of which the held-out ones may be few
    metric: str
    balance: bool = False
    price: Price = lambda member, others: 0.0
    stakes: Stakes | None = None
    routed: Bools | None = None  # in a cascade, the other rows keep the first member's scores

    @cached_property
    def blend(self) -> Blend:
        return fit_blend(self._objective, self.price)

    @property
    def kept(self) -> list[int]:
        """The members that the blend gives a weight."""
        return np.flatnonzero(self.blend.weights).tolist()

    def lightened(self) -> Calibration:
        """Returns a copy that keeps the scores, but not the large tables worked out from them."""
        return replace(self)

    def rule(self) -> DecisionRule:
        return self._rule(self.blend, np.arange(len(self.held)))

    def answers(self, *scores: Floats) -> list[Array]:
        """Returns the answers for each table of a lone member's scores of other rows."""
        rule = self.rule()
        return [rule.choose(self.blend.logits([own]))[0] for own in scores]

    def predictions(self) -> HeldOutPredictions:
        """Returns nested cross-validated predictions, in the order of the data set.

        Choosing on the rows that are then scored would flatter, so each part sits out once.
        """
        held, whole, outer = self.held, self.blend, self._outer_folds()

        def sit_out(number: int) -> tuple[Offsets, Floats, Array, Doubles]:
            own = outer == number
            blend = fit_blend(self._objective.among(~own), self.price, whole)
            logits, rule = self._logits(blend, own), self._rule(blend, np.flatnonzero(~own))
            return np.flatnonzero(own), logits, *rule.choose(logits)

        parts = parallel_map(sit_out, np.unique(outer).tolist())
        places, *found = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(held.rows[places])
        return held.bare().take(places[order]).with_predictions(*(part[order] for part in found))

    @cached_property
    def _objective(self) -> BlendObjective:
        report("Blending")
        return BlendObjective.of(self.held, self.totals.shares)

    def _outer_folds(self) -> Array:
        """Returns each row's part: its fold or, in a lone fold, its share of the units."""
        held = self.held
        if held.folds.any():
            return held.folds % _OUTER_FOLDS
        return stratified(held.targets, held.units, _OUTER_FOLDS, held.seed)

    def _logits(self, blend: Blend, rows: Array) -> Floats:
        logits = blend.logits(self.held.scores, rows)
        if self.routed is None:
            return logits
        return np.where(self.routed[rows, None], logits, self.held.scores[0][rows])

    def _rule(self, blend: Blend, rows: Offsets) -> DecisionRule:
        targets, weights = self.held.targets.take(rows), self.held.weights[rows]
        logits = self._logits(blend, rows)
        shifts = fit_shifts(logits, targets, weights, self.totals.shares, self.metric, self.balance)
        task = uncalibrated_task(self.totals)
        if self.stakes is not None:
            shifts = staked_shifts(self.stakes, task, shifts, logits, self.held.bare().take(rows))
        if isinstance(task, MultiLabel):
            some = slice(None, None, len(rows) // MOST_ROWS + 1)
            task = fit_confidence(task, logits[some], shifts, targets.values[some], weights[some])
        return DecisionRule(task, shifts, stakes=self.stakes)


def uncalibrated_task(totals: LabelTotals) -> Task:
    """Returns the task for a model of these rows: no answer is empty unless one of theirs is."""
    if not isinstance(task := totals.task, MultiLabel):
        return task
    return type(task)(False, INDEPENDENT) if totals.bare else type(task)(True, LEAST_SURE)
