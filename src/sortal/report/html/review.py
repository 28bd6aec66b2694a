"""Everything that a page says about a model's predictions, worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sortal.diagnosis import curves
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.pattern import Pattern
from sortal.diagnosis.patterns import find_patterns
from sortal.metrics import Confusion, Tally, commonest_guess
from sortal.model.card import Estimate
from sortal.model.evaluation import Scores
from sortal.model.fitted import Predictions
from sortal.runtime.arrays import Ids
from sortal.tables.dataset import Label
from sortal.training.estimate import estimate
from sortal.training.folds import Split
from sortal.training.promise import rows_needed

_GOALS = (0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True, eq=False)
class Review:
    outcomes: Outcomes
    given_scores: Scores | None = None
    given_patterns: Sequence[Pattern] | None = None

    @cached_property
    def scores(self) -> Scores:
        if self.given_scores:
            return self.given_scores
        outcomes, model = self.outcomes, self.outcomes.model
        if outcomes.run is None:
            chosen = model.predict(outcomes.inputs)
        else:  # the final model has seen these rows, so it is not asked what it would accept
            everyone = np.ones(len(outcomes.rows), np.bool_)
            about = curves.claimed_labels(outcomes)
            chosen = Predictions(outcomes.predicted, outcomes.confidence, everyone, about)
        return Scores.of(outcomes.truth, chosen, len(model.labels))

    @cached_property
    def patterns(self) -> Sequence[Pattern]:
        if self.given_patterns is not None:
            return self.given_patterns
        return find_patterns(self.outcomes, measure_cleaners=True)

    @cached_property
    def wrong(self) -> int:
        return int((~self.outcomes.right).sum())

    @cached_property
    def estimate(self) -> Estimate:
        """From these rows alone."""
        outcomes, units = self.outcomes, self._units
        metric = "micro_f1" if outcomes.truth.multi_label else "accuracy"
        weights, split = curves.weights_of(outcomes), Split("random", (), units, units)
        return estimate(metric, outcomes.truth, outcomes.predicted, weights, units, split)

    @cached_property
    def baseline(self) -> float:
        truth, weights = self.outcomes.truth, curves.weights_of(self.outcomes)
        return Tally.of(truth, commonest_guess(truth, weights), weights).score(self.estimate.metric)

    @cached_property
    def bins(self) -> tuple[curves.Bin, ...]:
        return curves.calibration(self.outcomes, self._units)

    @cached_property
    def cuts(self) -> tuple[curves.Cut, ...]:
        return curves.acceptance(self.outcomes)

    @cached_property
    def goals(self) -> dict[float, curves.Cut]:
        """The most that could be accepted at each precision, if enough distinct rows show it."""
        distinct = len(np.unique(self._units))
        return {
            goal: cut
            for goal in _GOALS
            for cut in self.cuts
            if self.cuts[-1].precision < goal <= cut.precision
            and cut.share * distinct >= rows_needed(goal)
        }

    @cached_property
    def learning(self) -> curves.LearningCurve | None:
        run = self.outcomes.run
        return run and curves.learning_curve(run, self.outcomes.model.card.metric)

    @cached_property
    def taken_for(self) -> dict[Label, Confusion]:
        """Each label's commonest mistake."""
        return {cell.label: cell for cell in reversed(self.scores.confusion)}

    @cached_property
    def _units(self) -> Ids:
        return curves.units_of(self.outcomes)
