"""How a model does on labelled rows, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from sortal.areas import Areas
from sortal.cautions import Caution
from sortal.metrics import (
    AREAS,
    Confusion,
    LabelScores,
    Metrics,
    RankScores,
    Tally,
    calibration_error,
    confusions,
    correct,
    defined,
    label_scores,
)
from sortal.model.decisions import Predictions
from sortal.model.fitted import FittedModel
from sortal.model.level_scores import LevelOutcome, level_outcomes
from sortal.model.promise_outcomes import LabelOutcome, label_outcomes
from sortal.model.stakes_scores import StakesScores
from sortal.runtime.arrays import Array, Offsets
from sortal.tables.dataset import Label, Targets


@dataclass(frozen=True)
class Accepted:
    share: float
    precision: float | None  # None where nothing is accepted


@dataclass(frozen=True)
class Overlap:
    """Test rows that repeat, or nearly repeat, a training row, and the accuracy on each kind."""

    rows: int
    accuracy: float | None
    accuracy_on_the_rest: float | None


@dataclass(frozen=True, repr=False)
class Scores(Metrics):
    rows: int
    calibration_error: float
    accepted: Accepted
    promised_precision: float | None
    per_label: tuple[LabelScores, ...]
    confusion: tuple[Confusion, ...]
    unknown_labels: tuple[Label, ...]  # in the data, but not in the model
    multi_label: bool
    overlap: Overlap | None = None
    ranking: tuple[RankScores, ...] = ()
    levels: tuple[LevelOutcome, ...] = ()  # of a taxonomy
    label_promises: tuple[LabelOutcome, ...] = ()
    stakes: StakesScores = field(default_factory=StakesScores)
    raised: tuple[Caution, ...] = field(default=(), compare=False)  # while the rows were scored
    positive_label: Label | None = None  # of two, the one that the two areas are of

    @property
    def labels(self) -> list[Label]:
        """Returns the labels of `per_label`, which are also those of `confusion_matrix`."""
        return [own.label for own in self.per_label]

    @property
    def confusion_matrix(self) -> Offsets:
        """Counts rows by their label (down) and their prediction (across), as scikit-learn does.

        For multi-label data, each label has its own `[[neither, wrongly given], [missed, found]]`.
        """
        support, given = np.array([(own.support, own.predicted) for own in self.per_label]).T
        hits = np.rint(support * [own.recall for own in self.per_label]).astype(np.int64)
        if self.multi_label:
            cells = self.rows - support - given + hits, given - hits, support - hits, hits
            return np.stack(cells, axis=1).reshape(-1, 2, 2)
        matrix, place = np.diag(hits), {label: at for at, label in enumerate(self.labels)}
        for cell in self.confusion:
            matrix[place[cell.label], place[cell.predicted]] = cell.rows
        return matrix

    @property
    def on_learned_rows(self) -> bool:
        """Tells whether the model had learned many of these rows, so that the scores flatter it."""
        all_seen = self.overlap is not None and self.overlap.rows == self.rows
        return all_seen or any(own.kind == "training_rows" for own in self.raised)

    def weakest(self, most: int) -> list[LabelScores]:
        """Returns the labels of lowest F1. Many may have 0, and then those with most rows lead.

        A label with no rows cannot be found, so its F1 says nothing, and it comes last.
        """
        ranked = sorted(self.per_label, key=lambda own: (not own.support, own.f1, -own.support))
        return ranked[:most]

    @classmethod
    def of(
        cls,
        truth: Targets,
        predictions: Predictions,
        model: FittedModel,
        areas: Areas | None = None,
    ) -> Self:
        """The model's labels are the first of `truth`'s."""
        predicted, accepted = widened(predictions, truth), predictions.accepted
        tally, right = Tally.of(truth, predicted), correct(truth, predicted)
        levels, kept = level_outcomes(model.schema, truth, predictions, right)
        overall = tally.scores()
        overall.update((name, defined(areas.score(name))) for name in AREAS if areas)
        positive = areas.positive if areas else None
        return cls(
            levels=levels,
            stakes=StakesScores.of(model.rule.stakes, truth, predicted, tally),
            **overall,
            positive_label=None if positive is None else truth.labels[positive],
            rows=len(truth),
            calibration_error=calibration_error(predictions.confidence, right),
            accepted=Accepted(float(accepted.mean()), share_of(kept[accepted])),
            promised_precision=model.promise.precision if model.promise else None,
            label_promises=label_outcomes(model.promise, truth, predicted, accepted),
            per_label=label_scores(
                tally, truth.labels, *map(areas.per_label, AREAS) if areas else ()
            ),
            confusion=confusions(truth, predicted),
            unknown_labels=truth.labels[len(model.labels) :],
            multi_label=not truth.task.exclusive,
        )


def widened(predictions: Predictions, truth: Targets) -> Array:
    """Returns the predicted values among `truth`'s labels, some of which the model may lack."""
    return truth.task.widened(predictions.values, len(truth.labels))


def share_of(flags: Array) -> float | None:
    return float(flags.mean()) if len(flags) else None
