"""Curves that answer: can confidence be believed, what can be automated, would more rows help?"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.diagnosis.outcomes import Outcomes
from sortal.features.corpus import Corpus
from sortal.metrics import Tally, ratio
from sortal.model.decisions import highest
from sortal.model.evaluation import claims_kept
from sortal.model.recipe import Examples, Recipe
from sortal.runtime.arrays import Array, Ids
from sortal.runtime.progress import listening, report
from sortal.runtime.threads import parallel_map
from sortal.training.comparing.paired import paired_p
from sortal.training.estimate import effective_rows, wilson
from sortal.training.folds import Fold, stratified
from sortal.training.promise import fit_promise
from sortal.training.run import Run

_Z = 1.96
_BINS = 10
_STEPS = 100
_PARTS = 8
_PARTS_TAKEN = (1, 2, 4, 8)
_ENOUGH_HELD = 2_000


@dataclass(frozen=True)
class Bin:
    """Rows of like confidence, and the share that is right, with its 95% interval."""

    rows: int
    confidence: float
    right: float
    low: float
    high: float


@dataclass(frozen=True)
class Cut:
    """What accepting every row of at least this confidence would have given."""

    confidence: float
    share: float
    precision: float


@dataclass(frozen=True)
class LearningCurve:
    """One recipe, fitted on ever more rows and always scored on the same held-out ones."""

    recipe: str
    metric: str
    rows: tuple[int, ...]  # each about twice the last
    scores: tuple[float, ...]
    p_value: float  # of `gain`

    @property
    def gain(self) -> float:
        """From the last doubling."""
        return self.scores[-1] - self.scores[-2]


def calibration(outcomes: Outcomes, units: Ids) -> tuple[Bin, ...]:
    """Least sure first. Rows of one unit, such as copies, do not narrow an interval."""
    confidence, weights = outcomes.confidence, outcomes.weights
    right = claims_kept(outcomes.truth, outcomes.chosen)
    bin_of = np.clip(np.ceil(confidence * _BINS), 1, _BINS)
    bins = []
    for number in np.unique(bin_of[weights > 0]):
        own = (bin_of == number) & (weights > 0)
        said, share = (float(np.average(x[own], weights=weights[own])) for x in (confidence, right))
        trials = effective_rows(right[own], weights[own], units[own])
        low, high = wilson(share, trials, -_Z), wilson(share, trials, _Z)
        bins.append(Bin(int(own.sum()), said, share, low, high))
    return tuple(bins)


def acceptance(outcomes: Outcomes) -> tuple[Cut, ...]:
    """Strictest first. No cut falls between rows of equal confidence, such as copies."""
    weights = outcomes.weights
    order = np.argsort(-outcomes.confidence, kind="stable")
    order = order[weights[order] > 0]
    confidence, taken = outcomes.confidence[order], weights[order].cumsum()
    kept, shares = (weights * outcomes.right)[order].cumsum(), taken / taken[-1]
    ends = np.flatnonzero(np.append(confidence[1:] < confidence[:-1], True))
    ends = np.unique(ends[np.searchsorted(shares[ends], np.arange(1, _STEPS + 1) / _STEPS)])
    columns = confidence[ends], shares[ends], kept[ends] / taken[ends]
    return tuple(map(Cut, *(column.tolist() for column in columns)))


def safe_cut(outcomes: Outcomes, duplicates: Ids, precision: float) -> Cut | None:
    """By training's own test for a threshold. The best cut in hindsight would promise too much."""
    confidence, right, groups = outcomes.confidence, outcomes.right, outcomes.dataset.groups
    on_topic = np.zeros(len(right), np.float32)
    groups = None if groups is None else groups[outcomes.rows]
    seed = outcomes.run.examples.seed if outcomes.run else 0
    least = fit_promise(precision, confidence, right, on_topic, duplicates, groups, seed).threshold
    if least is None:
        return None
    weights = outcomes.weights
    taken = weights * (confidence >= least)
    return Cut(least, float(taken.sum() / weights.sum()), float(ratio(taken @ right, taken.sum())))


def learning_curve(run: Run, metric: str) -> LearningCurve | None:
    """Of the first recipe that was tried. None if nothing was held out, or the rows are too few.

    A group of duplicates joins the training rows whole: more copies are not more data.
    """
    if run.split is None or run.held_out is None or run.tried[0].costly:
        return None
    recipe, units = run.tried[0], run.split.units
    examples = replace(run.examples, rows=Corpus(run.dataset.inputs).rows())  # freed on return
    held_so_far = np.cumsum([len(fold.held) for fold in run.split.folds])
    folds = run.split.folds[: np.searchsorted(held_so_far, _ENOUGH_HELD) + 1]
    steps = [
        step
        for step in zip(*(_growing(examples, fold, units) for fold in folds), strict=True)
        if all(len(np.unique(units[fold.train])) >= len(examples.targets.labels) for fold in step)
    ]
    if len(steps) < 2:
        return None

    def fit(fold: Fold) -> Array:
        report("Drawing the learning curve")
        with listening(None):
            return _predictions(recipe, examples.take(fold.train), examples.take(fold.held))

    largest_first = [fold for step in reversed(steps) for fold in step]
    found = dict(zip(largest_first, parallel_map(fit, largest_first), strict=True))
    predicted = [np.concatenate([found[fold] for fold in step]) for step in steps]
    held = np.concatenate([fold.held for fold in folds])
    truth, weights = examples.targets.take(held), examples.row_weights()[held]
    return LearningCurve(
        str(recipe),
        metric,
        tuple(round(np.mean([len(fold.train) for fold in step])) for step in steps),
        tuple(Tally.of(truth, own, weights).score(metric) for own in predicted),
        paired_p(metric, truth, predicted[-1], predicted[-2], weights, units[held]),
    )


def _growing(examples: Examples, fold: Fold, units: Ids) -> list[Fold]:
    """Each holds the training rows of the one before, with the labels in proportion."""
    part = stratified(examples.targets.take(fold.train), units[fold.train], _PARTS, examples.seed)
    # The last parts first: the others got the largest groups, which would skew a small step.
    return [Fold(fold.train[part >= _PARTS - taken], fold.held) for taken in _PARTS_TAKEN]


def _predictions(recipe: Recipe, train: Examples, held: Examples) -> Array:
    scores = recipe.fit(train).scores(held.rows)
    if not train.targets.multi_label:
        return highest(scores)
    # As many labels a row as the training rows have: a cut-off that needs no held-out label.
    given: Array = scores > np.quantile(scores, 1 - train.targets.values.mean())
    return given
