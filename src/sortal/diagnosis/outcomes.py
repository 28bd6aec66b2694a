"""Labelled rows beside what a model made of them, which is where every diagnosis starts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sortal.metrics import correct
from sortal.model.evaluation import widened
from sortal.model.fitted import FittedModel, Predictions
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Offsets
from sortal.tables.dataset import Dataset, Inputs, Targets
from sortal.training.run import Run


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The arrays have an entry for each of `rows`. No prediction has seen its own row's label."""

    model: FittedModel
    dataset: Dataset
    rows: Offsets
    logits: Floats
    predicted: Array  # as `truth.values`
    confidence: Doubles
    run: Run | None = None  # if the rows are training rows, each scored by a fold that lacked it

    @classmethod
    def on_new_rows(cls, model: FittedModel, dataset: Dataset) -> Outcomes:
        logits, evidence = model.scorer.score(dataset.inputs)
        return cls.of(model, dataset, logits, model.decide(logits, evidence))

    @classmethod
    def of(
        cls, model: FittedModel, dataset: Dataset, logits: Floats, chosen: Predictions
    ) -> Outcomes:
        predicted = widened(chosen, dataset.targets)
        return cls(model, dataset, np.arange(len(dataset)), logits, predicted, chosen.confidence)

    @classmethod
    def out_of_fold(cls, model: FittedModel, run: Run) -> Outcomes | None:
        if (held := run.held_out) is None:
            return None
        return cls(model, run.dataset, held.rows, held.logits, held.predicted, held.confidence, run)

    @cached_property
    def inputs(self) -> Inputs:
        whole = len(self.rows) == len(self.dataset)
        return self.dataset.inputs if whole else self.dataset.inputs.take(self.rows)

    @cached_property
    def truth(self) -> Targets:
        return self.dataset.targets.take(self.rows)

    @cached_property
    def right(self) -> Bools:
        return correct(self.truth, self.predicted)
