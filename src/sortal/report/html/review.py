"""Everything that a page says about a model's predictions, worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sortal.diagnosis import curves
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.patterns.pattern import Pattern
from sortal.diagnosis.patterns.search import find_patterns
from sortal.metrics import Confusion, Tally, commonest_guess, default_metric
from sortal.model.card import Estimate
from sortal.model.evaluation import Scores
from sortal.model.fitted import Predictions
from sortal.runtime.arrays import Ids
from sortal.tables.dataset import Label
from sortal.training.estimate import estimate
from sortal.training.folds import Split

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
        metric = default_metric(outcomes.truth.multi_label)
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
        """What can be accepted at each precision, from the highest that accepts everything."""
        found = {goal: curves.safe_cut(self.outcomes, self._duplicates, goal) for goal in _GOALS}
        cuts = {goal: cut for goal, cut in found.items() if cut}
        easy = max((goal for goal, cut in cuts.items() if cut.share == 1), default=0)
        return {goal: cut for goal, cut in cuts.items() if goal >= easy}

    @cached_property
    def learning(self) -> curves.LearningCurve | None:
        run = self.outcomes.run
        return curves.learning_curve(run, self.outcomes.model.card.metric) if run else None

    @cached_property
    def taken_for(self) -> dict[Label, Confusion]:
        """Each label's commonest mistake."""
        return {cell.label: cell for cell in reversed(self.scores.confusion)}

    @cached_property
    def _duplicates(self) -> Ids:
        return curves.duplicates_of(self.outcomes)

    @property
    def _units(self) -> Ids:
        groups = self.outcomes.dataset.groups
        return self._duplicates if groups is None else groups[self.outcomes.rows]
