"""Computes the calibration, precision-coverage and learning curves, and each recipe's score."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.areas import Areas, LabelCurve
from sortal.diagnosis.refits import can_refit
from sortal.features.corpus import Corpus
from sortal.metrics import AREAS, Tally, ratio
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Examples
from sortal.runtime.arrays import Array, Ids
from sortal.runtime.progress import listening, report
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import Label, Targets
from sortal.training.comparing.paired import flip_p, paired_p
from sortal.training.estimate import effective_rows, wilson
from sortal.training.held_out import HeldOutPredictions
from sortal.training.promise import fit_promise
from sortal.training.run import Run
from sortal.training.splitting.folds import Fold, stratified

_Z = 1.96
_BINS = 10
_STEPS = 100
_PARTS = 8
_PARTS_TAKEN = (1, 2, 4, 8)
_ENOUGH_HELD = 2_000
_WEAKEST_DRAWN, _ROWS_TO_DRAW = 3, 5


@dataclass(frozen=True)
class Bin:
    """A bin holds rows of like confidence, and the share that is right with its 95% interval."""

    rows: int
    confidence: float
    right: float
    low: float
    high: float


@dataclass(frozen=True)
class Cut:
    """A cut records the result of accepting every row of at least this confidence."""

    confidence: float
    share: float
    precision: float


@dataclass(frozen=True)
class LearningCurve:
    """A learning curve scores one recipe, fitted on ever more rows, on the same held-out rows."""

    recipe: str
    metric: str
    rows: tuple[int, ...]  # each about twice the last
    scores: tuple[float, ...]
    p_value: float  # of `gain`

    @property
    def gain(self) -> float:
        """Returns how much the last doubling of the training rows raised the score."""
        return self.scores[-1] - self.scores[-2]


def calibration(held: HeldOutPredictions) -> tuple[Bin, ...]:
    """Returns the bins, least confident first. Copies or a group's rows narrow no interval."""
    confidence, weights, right, units = held.confidence, held.weights, held.right, held.units
    bin_of = np.clip(np.ceil(confidence * _BINS), 1, _BINS)
    bins = []
    for number in np.unique(bin_of[weights > 0]):
        own = (bin_of == number) & (weights > 0)
        said, share = (float(np.average(x[own], weights=weights[own])) for x in (confidence, right))
        trials = effective_rows(right[own], weights[own], units[own])
        low, high = wilson(share, trials, -_Z), wilson(share, trials, _Z)
        bins.append(Bin(int(own.sum()), said, share, low, high))
    return tuple(bins)


def acceptance(held: HeldOutPredictions) -> tuple[Cut, ...]:
    """Returns the cuts, strictest first. None parts rows of equal confidence, such as copies."""
    weights = held.weights
    order = np.argsort(-held.confidence, kind="stable")
    order = order[weights[order] > 0]
    confidence, taken = held.confidence[order], weights[order].cumsum()
    kept, shares = (weights * held.right)[order].cumsum(), taken / taken[-1]
    ends = np.flatnonzero(np.append(confidence[1:] < confidence[:-1], True))
    ends = np.unique(ends[np.searchsorted(shares[ends], np.arange(1, _STEPS + 1) / _STEPS)])
    columns = confidence[ends], shares[ends], kept[ends] / taken[ends]
    return tuple(map(Cut, *(column.tolist() for column in columns)))


def safe_cut(held: HeldOutPredictions, precision: float) -> Cut | None:
    """Finds the threshold as training does: the best cut in hindsight would promise too much."""
    least = fit_promise(precision, held).threshold
    return None if least is None else cut_at(held, least)


def cut_at(held: HeldOutPredictions, least: float) -> Cut:
    """Returns the result of accepting every row of at least this confidence."""
    taken = held.weights * (held.confidence >= least)
    share, right = taken.sum() / held.weights.sum(), ratio(taken @ held.right, taken.sum())
    return Cut(least, float(share), float(right))


@dataclass(frozen=True, eq=False)
class Tradeoffs:
    """Precision against recall: of the positive label, or else the weakest few and the mean."""

    labels: dict[Label, LabelCurve]  # weakest first
    mean: LabelCurve | None  # over the labels, at each recall


def tradeoffs(areas: Areas, labels: tuple[Label, ...]) -> Tradeoffs | None:
    if not (numbers := np.flatnonzero(areas.averaged).tolist()):
        return None
    marks, every = np.arange(1, _STEPS + 1) / _STEPS - 1e-9, list(map(areas.curve, numbers))
    reaching = [np.searchsorted(own.recall, marks) for own in every]
    precision = np.mean([own.precision[at] for own, at in zip(every, reaching, strict=True)], 0)
    few = (
        np.array([len(own.recall) for own in every]) < _ROWS_TO_DRAW
    )  # such a curve is mostly chance
    weakest = np.lexsort((areas.per_label("average_precision")[numbers], few))[:_WEAKEST_DRAWN]
    drawn = {
        labels[numbers[at]]: LabelCurve(*(part[np.union1d(0, reaching[at])] for part in every[at]))
        for at in weakest
    }
    return Tradeoffs(drawn, LabelCurve(marks * np.nan, precision, marks) if every[1:] else None)


def learning_curve(run: Run, metric: str) -> LearningCurve | None:
    """Returns the first recipe's curve, or None if nothing was held out or the rows are too few.

    A group of duplicates joins the training rows whole: more copies are not more data.
    """
    if run.split is None or run.held_out is None or run.split.taught or not can_refit(run):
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
        train = examples.take(fold.train)
        with listening(None):
            scores = recipe.fit(train).scores(examples.rows.take(fold.held))
        return scores if metric in AREAS else _answers(scores, train.targets)

    largest_first = [fold for step in reversed(steps) for fold in step]
    found = dict(zip(largest_first, parallel_map(fit, largest_first), strict=True))
    predicted = [np.concatenate([found[fold] for fold in step]) for step in steps]
    held = np.concatenate([fold.held for fold in folds])
    truth, weights = examples.targets.take(held), examples.row_weights()[held]
    if metric in AREAS:
        areas = [Areas(truth, own, weights, raw=True).area(metric) for own in predicted]
        scores = tuple(own.value for own in areas)
        p_value = flip_p(np.bincount(units[held], areas[-1].parts - areas[-2].parts))
    else:
        scores = tuple(Tally.of(truth, own, weights).score(metric) for own in predicted)
        p_value = paired_p(metric, truth, predicted[-1], predicted[-2], weights, units[held])
    sizes = tuple(round(np.mean([len(fold.train) for fold in step])) for step in steps)
    return (
        None if np.isnan(scores[0]) else LearningCurve(str(recipe), metric, sizes, scores, p_value)
    )


def _answers(scores: Array, learned: Targets) -> Array:
    """Returns a learner's own choice, which needs no calibration and so no held-out label."""
    task, labels = learned.task, learned.task.column_labels(scores)
    scores = task.label_logits(scores)
    if task.exclusive:
        return np.asarray(labels[np.arange(len(scores)), scores.argmax(axis=1)])
    # It gives as many labels a row as the training rows have.
    share = min(learned.support().sum() / len(learned) / scores.shape[1], 1)
    rows, places = np.nonzero(scores > np.quantile(scores, 1 - share))
    return task.values_of(rows, labels[rows, places], len(scores), len(learned.labels))


def _growing(examples: Examples, fold: Fold, units: Ids) -> list[Fold]:
    """Returns folds with nested, ever larger training sets that keep the labels in proportion."""
    part = stratified(examples.targets.take(fold.train), units[fold.train], _PARTS, examples.seed)
    # The last parts first: the others got the largest groups, which would skew a small step.
    return [Fold(fold.train[part >= _PARTS - taken], fold.held) for taken in _PARTS_TAKEN]


@dataclass(frozen=True)
class RecipeScore:
    recipe: str
    score: float
    kept: bool


@dataclass(frozen=True)
class RecipeScores:
    """Holds the scores of the model and each recipe, by its metric on the same held-out rows."""

    rows: int
    model: float
    recipes: tuple[RecipeScore, ...]  # best first


def recipe_scores(model: FittedModel, run: Run) -> RecipeScores | None:
    """Scores each recipe that was tried by itself. Returns None if there was no choice to make."""
    if run.held_out is None or (choice := run.choice) is None:
        return None
    kept = {str(member.recipe) for member in model.members}  # by name, which pruning keeps
    with listening(None):
        alone = [replace(choice, held=choice.held.of_member(at)) for at in range(len(run.tried))]
        scores = [
            RecipeScore(str(recipe), own.predictions().score(choice.metric), str(recipe) in kept)
            for recipe, own in zip(run.tried, alone, strict=True)
        ]
    whole = run.held_out.take(np.isin(run.held_out.rows, choice.held.rows)).score(choice.metric)
    if np.isnan(whole):
        return None
    return RecipeScores(len(choice.held), whole, tuple(sorted(scores, key=lambda own: -own.score)))
