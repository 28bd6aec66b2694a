"""Gives a model its estimate and its threshold, from rows that it has not learned from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sortal.errors import SortalError
from sortal.metrics import correct
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Bools, Floats
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset
from sortal.training.blending.selection import HeldOut
from sortal.training.estimate import estimate
from sortal.training.folds import Split
from sortal.training.promise import fit_promise


def measured(
    model: FittedModel,
    dataset: Dataset,
    split: Split,
    held: HeldOut,
    strangeness: Callable[[], Floats],
    seed: int,
    fair: Bools | bool = True,
) -> FittedModel:
    """From the rows of `held` that are `fair`. `strangeness` is of every row of `dataset`."""
    weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights.astype(float)
    used = fair & (weights[held.rows] > 0)
    rows, predicted = held.rows[used], held.predicted[used]
    if not len(rows):
        raise SortalError("Every held-out row has a weight of 0, so nothing can be measured.")
    truth, metric = dataset.targets.take(rows), model.card.metric
    expected = estimate(metric, truth, predicted, weights[rows], split.units[rows], split)
    model = replace(model, card=replace(model.card, estimate=expected))
    if model.promise is None:
        return model
    report("Setting the threshold")
    promise = fit_promise(
        model.promise.precision,
        held.confidence[used],
        correct(truth, predicted),
        strangeness()[rows],
        split.duplicates[rows],
        None if dataset.groups is None else dataset.groups[rows],
        seed,
    )
    return replace(model, promise=promise)
