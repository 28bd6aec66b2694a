"""Ranks the recipes' results, however the recipes were fitted."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from sortal.tables.dataset import Dataset
from sortal.training.comparing.lineup import Entry, Lineup
from sortal.training.comparing.paired import LEVEL, holm, paired_p
from sortal.training.comparing.standings import Curve, Point, Result, Standings, spread_of
from sortal.training.held_out import HeldOut
from sortal.training.settings import Settings
from sortal.training.splitting.folds import Fold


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
    p_values = holm(
        [paired_p(metric, truth, best.predicted, r.predicted, weights, units) for r in others]
    )
    marked = zip(others, p_values, strict=True)
    return best, *(replace(r, p_value=p, tied_with_best=p >= LEVEL) for r, p in marked)


def _curves(setting: str, metric: str, found: Sequence[tuple[Entry, Result]]) -> tuple[Curve, ...]:
    points: dict[str, list[Point]] = {}
    for entry, result in found:
        if entry.point:
            scores = result.train_accuracy, result.accuracy, result.score(metric)
            points.setdefault(entry.point[0], []).append(Point(entry.point[1], *scores))
    return tuple(Curve(recipe, setting, tuple(own)) for recipe, own in points.items())
