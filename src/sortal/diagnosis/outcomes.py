"""Pairs labelled rows with a model's predictions for them. Every diagnosis starts here."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sortal.areas import Areas
from sortal.diagnosis.explain.reasons import Mistake
from sortal.features.corpus import Corpus
from sortal.metrics import RankScores, correct, rank_scores
from sortal.model.decisions import Predictions
from sortal.model.evaluation import widened
from sortal.model.fitted import FittedModel
from sortal.model.ranking import best_labels
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids, Offsets
from sortal.tables.dataset import Dataset, Inputs, Label, Targets
from sortal.training.held_out import HeldOut, HeldOutPredictions
from sortal.training.run import Run
from sortal.training.splitting.duplicates import find_duplicates

Answer = Label | list[Label]  # a list for multi-label data


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The arrays have an entry for each of `rows`. No prediction has seen its own row's label."""

    model: FittedModel
    dataset: Dataset
    rows: Offsets
    logits: Floats
    chosen: Predictions
    run: Run | None = None  # if the rows are training rows, each scored by a fold that lacked it
    evidence: Floats | None = None  # from the scorer, if the rows are new
    # By place, so that the sheet of errors and the report share the work.
    explained: dict[int, Mistake] = field(default_factory=dict, init=False)

    @classmethod
    def on_new_rows(cls, model: FittedModel, dataset: Dataset) -> Outcomes:
        logits, evidence = model.scorer.score(dataset.inputs)
        chosen = model.rule.decide(logits, evidence)
        return cls(model, dataset, np.arange(len(dataset)), logits, chosen, evidence=evidence)

    @classmethod
    def out_of_fold(cls, model: FittedModel, run: Run) -> Outcomes | None:
        if (held := run.held_out) is None:
            return None
        # The final model has seen these rows, so it is not asked which it would accept.
        accepted = np.ones(len(held.rows), np.bool_)
        chosen = Predictions(held.predicted, held.confidence, accepted)
        return cls(model, run.dataset, held.rows, held.logits, chosen, run)

    @cached_property
    def inputs(self) -> Inputs:
        whole = len(self.rows) == len(self.dataset)
        return self.dataset.inputs if whole else self.dataset.inputs.take(self.rows)

    @cached_property
    def truth(self) -> Targets:
        return self.dataset.targets.take(self.rows)

    @cached_property
    def predicted(self) -> Array:
        """Returns the predictions shaped as `truth.values`, whose labels the model may lack."""
        return widened(self.chosen, self.truth)

    @property
    def confidence(self) -> Doubles:
        return self.chosen.confidence

    @cached_property
    def right(self) -> Bools:
        return correct(self.truth, self.predicted)

    @cached_property
    def weights(self) -> Doubles:
        given = self.dataset.weights
        return np.ones(len(self.rows)) if given is None else given[self.rows].astype(float)

    def duplicates(self, corpus: Corpus | None = None) -> Ids:
        """Numbers the rows so that duplicates are equal. `corpus` covers the whole data set."""
        if self.run and self.run.split:
            return self.run.split.duplicates[self.rows]
        return find_duplicates(corpus or Corpus(self.dataset.inputs))

    @cached_property
    def held_out(self) -> HeldOutPredictions:
        if self.run and (split := self.run.split):
            seed = self.run.examples.seed
            rows = HeldOut.of(self.dataset, split.duplicates, self.rows, split.kind, seed)
        else:
            rows = HeldOut.of(self.dataset, self.duplicates())
        return rows.with_predictions(self.logits, self.predicted, self.confidence)

    @cached_property
    def areas(self) -> Areas:
        """Ranks the rows by the probabilities that `predict_proba` gives. Each row counts once."""
        model, logits = self.model, self.logits
        if self.evidence is not None and model.rule.repeats:
            logits = model.rule.with_repeats(logits.copy(), self.evidence)
        return Areas(self.truth, logits, known=len(model.labels), label_rows=model.card.label_rows)

    def ranking(self, k: int) -> tuple[RankScores, ...]:
        """Scores the best 1 to `k` labels of new rows."""
        assert self.evidence is not None
        return rank_scores(self.truth, best_labels(self.model, self.logits, self.evidence, k)[0])

    def surest_first(self, among: Bools) -> Offsets:
        places = np.flatnonzero(among)
        return places[np.argsort(-self.confidence[places], kind="stable")]

    def answers_at(self, place: int) -> list[Answer]:
        """Returns a row's given label and its predicted one."""
        both = np.concatenate([self.truth.values[[place]], self.predicted[[place]]])
        return self.truth.task.names(both, self._names)

    @cached_property
    def _names(self) -> Array:
        return np.fromiter(self.truth.labels, object)
