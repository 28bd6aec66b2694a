"""Says how the labels' own promises fared on labelled rows."""

from __future__ import annotations

from dataclasses import dataclass

from sortal.metrics import Tally
from sortal.model.promises import Promise
from sortal.runtime.arrays import Array, Bools
from sortal.tables.dataset import Label, Targets


@dataclass(frozen=True)
class LabelOutcome:
    label: Label
    promised: float
    accepted: int  # the accepted texts that were given the label
    right: int
    recall: float | None  # of the texts that have the label; None where there are none

    @property
    def precision(self) -> float | None:
        return self.right / self.accepted if self.accepted else None

    @property
    def falls_short(self) -> bool:
        return self.precision is not None and self.precision < self.promised


def label_outcomes(
    promise: Promise | None, truth: Targets, predicted: Array, accepted: Bools
) -> tuple[LabelOutcome, ...]:
    """Returns one for each label that has a promise."""
    if promise is None or (own := promise.labels) is None:
        return ()
    tally, support = Tally.of(truth, predicted, accepted), truth.support()
    return tuple(
        LabelOutcome(
            truth.labels[at],
            own.precisions.item(at),
            int(tally.predicted[at]),
            int(tally.hits[at]),
            float(tally.hits[at] / support[at]) if support[at] else None,
        )
        for at in own.promised.tolist()
    )
