"""Measures an updated model on rows that it has not learned from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Corpus
from sortal.metrics import Tally, correct
from sortal.model.evaluation import widened
from sortal.model.fitted import FittedModel
from sortal.model.linear_kernel import KNOWN, STRANGENESS
from sortal.tables.dataset import Dataset
from sortal.training.duplicates import find_duplicates
from sortal.training.estimate import estimate
from sortal.training.folds import Split
from sortal.training.overlap import seen_before
from sortal.training.promise import fit_promise


def measured(model: FittedModel, holdout: Dataset, learned: Dataset, seed: int) -> FittedModel:
    """With a new estimate and threshold, from the rows that do not repeat a `learned` one."""
    fair = np.flatnonzero(~seen_before(learned.inputs.texts, holdout.inputs.texts))
    if not len(fair):
        raise SortalError(
            "Every row of the holdout repeats a row of the update, so it can measure nothing. "
            "Hold out rows that the model never learns from."
        )
    inputs, truth, card = holdout.inputs.take(fair), holdout.targets.take(fair), model.card
    logits, evidence = model.scorer.score(inputs)
    chosen = model.decide(logits, evidence)
    predicted, duplicates = widened(chosen, truth), find_duplicates(Corpus(inputs))
    split = Split("random", (), duplicates, duplicates)
    expected = estimate(card.metric, truth, predicted, np.ones(len(fair)), duplicates, split)
    commonest = int(np.argmax(card.label_rows))
    guess = np.full_like(predicted, commonest)
    if model.multi_label:
        guess[:] = np.arange(len(truth.labels)) == commonest
    card = replace(card, estimate=expected, baseline=Tally.of(truth, guess).score(card.metric))
    if model.promise is None:
        return replace(model, card=card)
    strangeness = np.where(evidence[:, KNOWN] > 0, evidence[:, STRANGENESS], np.inf)
    right, precision = correct(truth, predicted), model.promise.precision
    promise = fit_promise(precision, chosen.confidence, right, strangeness, duplicates, None, seed)
    return replace(model, card=card, promise=promise)
