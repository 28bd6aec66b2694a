"""Everything that a page says about a model's predictions, worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sortal.diagnosis import curves
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.patterns.pattern import Pattern
from sortal.metrics import Confusion, baseline
from sortal.model.card import Estimate
from sortal.model.evaluation import Scores
from sortal.tables.dataset import Label
from sortal.training.estimate import estimate

_GOALS = (0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True, eq=False)
class Review:
    outcomes: Outcomes
    patterns: Sequence[Pattern]

    @cached_property
    def scores(self) -> Scores:
        outcomes = self.outcomes
        return Scores.of(outcomes.truth, outcomes.chosen, outcomes.model)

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
        return curves.calibration(self.outcomes.held_out)

    @property
    def trust(self) -> str:
        """On few texts, a perfectly calibrated model also shows an error of several points."""
        if self.scores.calibration_error < 0.03:
            return "Its confidence can be taken at face value"
        if all(own.low <= own.confidence <= own.high for own in self.bins):
            return "Its confidence may be sound, but more texts are needed to tell"
        if self.scores.calibration_error < 0.1:
            return "Its confidence is only a rough guide"
        return "Do not take its confidence at face value"

    @cached_property
    def cuts(self) -> tuple[curves.Cut, ...]:
        return curves.acceptance(self.outcomes.held_out)

    @cached_property
    def goals(self) -> dict[float, curves.Cut]:
        """What can be accepted at each precision, from the highest that accepts everything."""
        found = {goal: curves.safe_cut(self.outcomes.held_out, goal) for goal in _GOALS}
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
