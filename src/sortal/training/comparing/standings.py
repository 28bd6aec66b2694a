"""Ranks the results of recipes, however they were fitted, and holds them as plain data."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sortal.areas import Area, Areas
from sortal.metrics import AREAS, Metrics, defined
from sortal.model.recipe import Losses, Recipe
from sortal.runtime.arrays import Array
from sortal.tables.dataset import Dataset
from sortal.training.comparing.lineup import Entry, Lineup, Skipped
from sortal.training.comparing.paired import LEVEL, flip_p, holm, paired_p
from sortal.training.estimate import measurable
from sortal.training.held_out import HeldOut
from sortal.training.settings import Settings
from sortal.training.splitting.folds import Fold


@dataclass(frozen=True, eq=False)
class Result(Metrics):
    """A result holds one recipe's scores, over the held-out rows of all folds together.

    ROC AUC and average precision are means over the folds, whose scores have no common scale.
    """

    recipe: str
    train_accuracy: float
    seconds: float
    losses: Losses  # by epoch, averaged over the folds; empty for most learners
    definition: Recipe = field(repr=False)
    predicted: Array = field(repr=False)  # for `Standings.held`, shaped as `Targets.values`
    p_value: float = 1.0  # against the best, adjusted for the number of recipes
    tied_with_best: bool = True  # the best itself, or not significantly worse
    area: Area | None = field(default=None, repr=False)  # if the comparison's metric is one


class FoldAreas(NamedTuple):
    """What is kept of a learner's scores for a fold, which could fill the memory."""

    values: list[float]  # of `AREAS`
    area: Area | None

    @classmethod
    def of(cls, areas: Areas, metric: str) -> FoldAreas:
        return cls(list(map(areas.score, AREAS)), areas.area(metric) if metric in AREAS else None)


def area_fields(folds: Sequence[FoldAreas], order: Array) -> dict[str, Any]:
    """Returns the fields of a `Result`. `order` sorts the folds' rows as `Standings.held` is."""
    values = [own.values for own in folds if not np.isnan(own.values).any()] or [folds[0].values]
    areas = [own.area for own in folds if own.area]
    means = dict(zip(AREAS, map(defined, np.mean(values, axis=0)), strict=True))
    return {**means, "area": Area.mean(areas).take(order) if areas else None}


@dataclass(frozen=True)
class Spread:
    """A spread says which share of the variance in a grid's scores each factor explains."""

    features: float
    learner: float
    pairing: float  # what neither explains alone


@dataclass(frozen=True)
class Point:
    value: str
    train_accuracy: float
    accuracy: float
    score: float  # by the comparison's metric


@dataclass(frozen=True)
class Curve:
    recipe: str
    setting: str
    points: tuple[Point, ...]  # in the order that the values were given


@dataclass(frozen=True, eq=False, repr=False)
class Standings:
    results: tuple[Result, ...]  # best first
    metric: str
    baseline: float  # of always guessing the commonest label
    skipped: tuple[Skipped, ...]
    spread: Spread | None
    curves: tuple[Curve, ...]
    seconds: float
    dataset: Dataset
    held: HeldOut  # the rows that every recipe was scored on
    folds: tuple[Fold, ...]  # none in shards
    settings: Settings  # with which `train` fits the best

    @property
    def best(self) -> Result:
        return self.results[0]


def spread_of(cells: Sequence[tuple[str, str]], scores: Sequence[float]) -> Spread | None:
    """Runs a two-way analysis of variance. With cells missing, the factors halve their overlap."""
    factors = [np.equal.outer(side, np.unique(side)) for side in np.array(cells, str).T]
    if len(cells) < 4 or min(factor.shape[1] for factor in factors) < 2 or np.ptp(scores) == 0:
        return None
    centred = np.subtract(scores, np.mean(scores))

    def explained(design: Array) -> float:
        fitted = design @ np.linalg.lstsq(design.astype(np.float64), centred)[0]
        return float(fitted @ fitted / (centred @ centred))

    features, learner, both = map(explained, [*factors, np.hstack(factors)])
    shares = (both + features - learner) / 2, (both + learner - features) / 2, 1 - both
    return Spread(*(max(share, 0.0) for share in shares))


def mean_losses(folds: Sequence[Losses]) -> Losses:
    """Averages losses over the epochs that every fold ran, so no early stop bends the curve."""
    names = [name for name in folds[0] if all(name in losses for losses in folds)]
    return {
        name: [sum(epoch) / len(folds) for epoch in zip(*(f[name] for f in folds), strict=False)]
        for name in names
    }


def standings_of(
    found: Sequence[tuple[Entry, Result]],
    lineup: Lineup,
    metric: str,
    *,
    dataset: Dataset,
    held: HeldOut,
    folds: tuple[Fold, ...],
    baseline: float,
    settings: Settings,
    started: float,
) -> Standings:
    if area := found[0][1].area:
        baseline = measurable(metric, area).baseline
    results = _ranked([result for _, result in found], metric, held)
    grid = {entry.cell: result.score(metric) for entry, result in found if entry.cell}
    if not held.targets.task.exclusive:  # cut-offs depend on the metric, so a refit needs the same
        settings = replace(settings, metric=metric)
    return Standings(
        results=results,
        metric=metric,
        baseline=baseline,
        skipped=tuple(lineup.skipped),
        spread=spread_of(list(grid), list(grid.values())) if grid else None,
        curves=_curves(lineup.setting, metric, found) if lineup.setting else (),
        seconds=time.monotonic() - started,
        dataset=dataset,
        held=held,
        folds=folds,
        settings=settings.for_recipe(results[0].definition),
    )


def _ranked(results: list[Result], metric: str, held: HeldOut) -> tuple[Result, ...]:
    truth, weights, units = held.targets, held.weights, held.units
    best, *others = sorted(results, key=lambda result: -result.score(metric))

    def against_best(own: Result) -> float:
        if best.area and own.area:
            return flip_p(np.bincount(units, best.area.parts - own.area.parts))
        return paired_p(metric, truth, best.predicted, own.predicted, weights, units)

    marked = zip(others, holm(list(map(against_best, others))), strict=True)
    return best, *(replace(r, p_value=p, tied_with_best=p >= LEVEL) for r, p in marked)


def _curves(setting: str, metric: str, found: Sequence[tuple[Entry, Result]]) -> tuple[Curve, ...]:
    points: dict[str, list[Point]] = {}
    for entry, result in found:
        if entry.point:
            scores = result.train_accuracy, result.accuracy, result.score(metric)
            points.setdefault(entry.point[0], []).append(Point(entry.point[1], *scores))
    return tuple(Curve(recipe, setting, tuple(own)) for recipe, own in points.items())
