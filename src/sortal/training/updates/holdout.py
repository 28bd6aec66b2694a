"""Measures an updated model on rows that it has not learned from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Corpus
from sortal.metrics import Tally, commonest_guess
from sortal.model.evaluation import widened
from sortal.model.familiarity import look_learned
from sortal.model.fitted import FittedModel
from sortal.model.linear_kernel import KNOWN, STRANGENESS
from sortal.tables.dataset import Dataset
from sortal.training.blending.selection import HeldOut
from sortal.training.duplicates import find_duplicates
from sortal.training.folds import Split
from sortal.training.measuring import measured
from sortal.training.overlap import seen_before


def measured_again(
    model: FittedModel, holdout: Dataset, learned: Dataset, seed: int
) -> FittedModel:
    """With a new estimate and threshold, from the rows that do not repeat a `learned` one."""
    fair = ~seen_before(learned.inputs.texts, holdout.inputs.texts)
    if not fair.any():
        raise SortalError(
            "Every row of the holdout repeats a row of the update, so it can measure nothing. "
            "Hold out rows that the model never learns from."
        )
    if look_learned(model, holdout.inputs.texts.take(np.flatnonzero(fair))):
        raise SortalError(
            "The holdout seems to be rows that the model was trained on: it knows nearly every "
            "word in them, even the rarest. Hold out rows that it never learns from."
        )
    logits, evidence = model.scorer.score(holdout.inputs)
    chosen, duplicates = model.decide(logits, evidence), find_duplicates(Corpus(holdout.inputs))
    held = HeldOut(
        np.arange(len(fair)), logits, widened(chosen, holdout.targets), chosen.confidence
    )
    strangeness = np.where(evidence[:, KNOWN] > 0, evidence[:, STRANGENESS], np.inf)
    truth = holdout.targets.take(np.flatnonzero(fair))
    baseline = Tally.of(truth, commonest_guess(truth)).score(model.card.metric)
    model = replace(model, card=replace(model.card, baseline=baseline))
    split = Split("random", (), duplicates, duplicates)
    return measured(model, holdout, split, held, lambda: strangeness, seed, fair)
