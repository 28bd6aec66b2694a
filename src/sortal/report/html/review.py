"""Everything that a page says about a model's predictions, worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sortal.diagnosis import curves
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.patterns.pattern import Pattern
from sortal.diagnosis.promises import promiser
from sortal.diagnosis.refits import is_slow_tree
from sortal.metrics import Confusion, baseline, calibration_error
from sortal.model.card import Estimate, SliceScore
from sortal.model.evaluation import Scores
from sortal.model.promises import Promise
from sortal.report import expectation_text as expectation
from sortal.tables.dataset import Label
from sortal.training.estimate import estimate
from sortal.training.held_out import HeldOutPredictions
from sortal.training.promise import fit_promise

_GOALS = (0.8, 0.9, 0.95, 0.99)
_EVERYTHING = 0.98  # as a share accepted, since the check for off-topic texts declines a few
_ON_THE_CURVE = 0.03


class Goal(NamedTuple):
    """A goal is a row of the table of precisions. `own` marks the model's own promise."""

    promise: Promise
    own: bool
    peak: float  # the curve's highest precision

    @property
    def obstacle(self) -> str:
        """Returns why the precision cannot be shown, in words that agree with the curve."""
        if self.peak < (self.promise.precision or 0):
            return "the curve never gets there"
        return "the curve gets there, but that could be chance"


@dataclass(frozen=True, eq=False)
class Review:
    outcomes: Outcomes
    patterns: Sequence[Pattern]
    test: Scores | None = None  # of the `outcomes` themselves, unless those are training rows

    @cached_property
    def scores(self) -> Scores:
        outcomes = self.outcomes
        scores = Scores.of(outcomes.truth, outcomes.chosen, outcomes.model, outcomes.areas)
        error = calibration_error(self._drawn.confidence, self._drawn.right)
        return replace(scores, calibration_error=error)

    @cached_property
    def _drawn(self) -> HeldOutPredictions:
        """Returns the rows of the curves. A promise too ignores weights and counts copies once."""
        held = self.outcomes.held_out
        if self.repeats:
            held = held.take(np.unique(held.duplicates, return_index=True)[1])
        return replace(held, weights=(held.weights > 0).astype(float))

    @property
    def weighted(self) -> bool:
        return self.outcomes.dataset.weighted

    @property
    def repeats(self) -> Estimate | None:
        """Returns the estimate for repeats, where these rows were scored as if they were new."""
        return expectation.repeats_estimate(self.outcomes.model.card) if self.outcomes.run else None

    @cached_property
    def fall(self) -> SliceScore | None:
        return expectation.late_fall(self.outcomes.model.card) if self.outcomes.run else None

    @property
    def learned(self) -> bool:
        """Tells whether the model had learned many of the rows that the page draws."""
        return self.outcomes.run is None and self.test is not None and self.test.on_learned_rows

    @property
    def tested_lower(self) -> bool:
        card, test = self.outcomes.model.card, self.test
        return test is not None and expectation.falls_short(
            card, test.score(card.metric), test.rows
        )

    @property
    def may_be_guessing(self) -> bool:
        card = self.outcomes.model.card
        if self.outcomes.run and card.estimate:
            return expectation.may_be_guessing(card.estimate, card.baseline)
        return expectation.may_be_guessing(self.estimate, self.baseline)

    @property
    def useful_on_repeats(self) -> bool:
        return self.repeats is not None and self.repeats.low > self.outcomes.model.card.baseline

    @property
    def caveat(self) -> str:
        """Returns why these rows cannot say how much to automate, or nothing if they can."""
        if self.learned:
            return "The model has learned many of these texts, and is surer of those than of new."
        if self.fall:
            return "The newest texts score clearly lower than the rest of those that were held out."
        if self.outcomes.run and self.tested_lower:
            return "The test texts score clearly lower than those that were held out."
        return ""

    @cached_property
    def wrong(self) -> int:
        return int((~self.outcomes.right).sum())

    @cached_property
    def estimate(self) -> Estimate:
        """From these rows alone."""
        return estimate(self.outcomes.truth.task.metric, self.outcomes.held_out)

    @cached_property
    def baseline(self) -> float:
        return baseline(self.estimate.metric, self.outcomes.truth.totals(self.outcomes.weights))

    @cached_property
    def bins(self) -> tuple[curves.Bin, ...]:
        return curves.calibration(self._drawn)

    @property
    def trust(self) -> str:
        """On few texts, a perfectly calibrated model also shows an error of several points."""
        if self.caveat:
            return "Its confidence may not hold on texts to come"
        if self.scores.calibration_error < 0.03:
            return "Its confidence can be taken at face value"
        if all(own.low <= own.confidence <= own.high for own in self.bins):
            return "To judge its confidence, more texts are needed"
        if self.scores.calibration_error < 0.1:
            return "Its confidence is only a rough guide"
        return "Do not take its confidence at face value"

    @cached_property
    def cuts(self) -> tuple[curves.Cut, ...]:
        return curves.acceptance(self._drawn)

    @cached_property
    def tradeoffs(self) -> curves.Tradeoffs | None:
        return curves.tradeoffs(self.outcomes.areas, self.outcomes.truth.labels)

    @cached_property
    def goals(self) -> list[Goal]:
        """Returns what can be accepted at each precision, from the highest that takes all."""
        model, run = self.outcomes.model, self.outcomes.run
        own, peak = model.promise, max(cut.precision for cut in self.cuts)
        if self.caveat or (own and own.labels):  # no one threshold stands for the labels' own
            return []
        if own and not run:  # a threshold that was fitted to these rows would be a second one
            return [Goal(replace(own, share=self.scores.accepted.share), True, peak)]
        ask = promiser(model, run) if run else self._on_these_rows
        found = {_GOALS[0]: ask(_GOALS[0])}
        for lower, goal in pairwise(_GOALS):  # above one that is out of reach, so are all
            below = found[lower]
            found[goal] = ask(goal) if below.accepts_some else replace(below, precision=goal)
        found |= {own.precision: own} if own and own.precision else {}
        lowest = found[min(found)]
        if not lowest.accepts_some and lowest.reachable and not self.may_be_guessing:
            found[lowest.reachable] = ask(lowest.reachable)
        easy = max((goal for goal, one in found.items() if one.share >= _EVERYTHING), default=0)
        kept = (one for goal, one in sorted(found.items()) if goal >= easy or one is own)
        return [Goal(one, one is own, peak) for one in kept]

    @property
    def best(self) -> Promise | None:
        """Returns the promise to suggest: 95% where it is in reach, or else the nearest."""
        if self.may_be_guessing and not self.useful_on_repeats:
            return None
        kept = (goal.promise for goal in self.goals if goal.promise.accepts_some)
        high = (one for one in kept if (one.precision or 0) >= _GOALS[0])
        return min(high, key=lambda one: abs((one.precision or 0) - 0.95), default=None)

    @property
    def marks(self) -> list[curves.Cut]:
        """Returns the goals' places on the curve. One that counts repeats too may not lie on it."""
        marks, accepted = [], self.scores.accepted
        if self.outcomes.model.promise and not self.outcomes.run:
            if self.caveat or accepted.precision is None:
                return []
            return [curves.Cut(0, accepted.share, accepted.precision)]
        for one in (goal.promise for goal in self.goals):
            if one.threshold is not None:
                cut = curves.cut_at(self._drawn, one.threshold)
                if abs(cut.share - one.share) < _ON_THE_CURVE:
                    marks.append(replace(cut, share=one.share))
        return marks

    def _on_these_rows(self, precision: float) -> Promise:
        if cut := curves.safe_cut(self._drawn, precision):
            return Promise(precision, cut.confidence, share=cut.share)
        return fit_promise(precision, self._drawn)

    @cached_property
    def learning(self) -> curves.LearningCurve | None:
        run = self.outcomes.run
        return curves.learning_curve(run, self.outcomes.model.card.metric) if run else None

    @property
    def too_slow_to_refit(self) -> bool:
        run = self.outcomes.run
        return run is not None and not run.traffic and is_slow_tree(run.dataset)

    @cached_property
    def taken_for(self) -> dict[Label, Confusion]:
        """Each label's commonest mistake."""
        return {cell.label: cell for cell in reversed(self.scores.confusion)}
