"""Chooses which fits are worth running, for the size of the data and the time allowed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.areas import Areas
from sortal.metrics import AREAS, Tally
from sortal.model.recipe import Examples, Recipe
from sortal.tables.dataset import Dataset
from sortal.training.blending.calibration import Calibration
from sortal.training.candidates import work
from sortal.training.search import Search
from sortal.training.splitting.folds import SMALL_ROWS, Fold, Split, fold_count, split

_MOST_HELD_CELLS = 10_000_000  # rows times labels
_ENOUGH_HELD = 9_000  # rows
_SCREEN_FROM_WORK = 600_000


@dataclass(frozen=True, eq=False)
class Shortlist:
    """Each of `recipes` has been scored on each of `folds`."""

    tried: list[Recipe]
    recipes: list[Recipe]
    folds: list[Fold]
    screening: Calibration | None  # of `tried`, on rows that then cannot judge the choice
    out_of_time: bool


def plan_folds(dataset: Dataset, examples: Examples) -> Split:
    """Plans the folds. Large data is cut into more folds, and only some of them are used."""
    parts = split(dataset, examples.rows.corpus, fold_count(len(dataset), "some"), examples.seed)
    if len(dataset) <= SMALL_ROWS:
        return parts
    if dataset.targets.task.shortlisted:  # a fit is slow, so only as many as the estimate needs
        needed = np.searchsorted(np.cumsum([len(fold.held) for fold in parts.folds]), _ENOUGH_HELD)
        return replace(
            parts, folds=parts.folds if parts.kind == "newest" else parts.folds[: needed + 1]
        )
    cells = np.cumsum([len(fold.held) for fold in parts.folds]) * len(dataset.targets.labels)
    return replace(parts, folds=parts.folds[: np.clip((cells <= _MOST_HELD_CELLS).sum(), 3, 5)])


def plan_one_fold(dataset: Dataset, examples: Examples) -> Split:
    """Picks for a recipe that is fitted once the usual fold whose rows it can best spare."""
    rows, count = len(dataset), fold_count(len(dataset), "one")
    parts = split(dataset, examples.rows.corpus, count, examples.seed)
    if parts.kind == "newest":
        return replace(parts, folds=parts.folds[-1:])

    def merit(fold: Fold) -> tuple[bool, int]:
        labels = np.count_nonzero(dataset.targets.take(fold.train).support())
        return rows / count / 2 <= len(fold.held) <= len(fold.train), int(labels)

    return replace(parts, folds=(max(parts.folds, key=merit),) if parts.folds else ())


def _best(search: Search, recipes: list[Recipe], folds: list[Fold], metric: str) -> Recipe:
    def score(recipe: Recipe) -> float:
        found = search.calibration([recipe], folds, metric)
        held = found.held
        if metric in AREAS:
            return Areas(held.targets, found.blend.logits(held.scores), held.weights).score(metric)
        (answers,) = found.answers(*held.scores)
        return Tally.of(held.targets, answers, held.weights).score(metric)

    return max(recipes, key=score) if len(recipes) > 1 else recipes[0]


def shortlist(search: Search, candidates: list[Recipe], metric: str) -> Shortlist:
    """Scores the recipes. Large data screens all on one fold, and runs only useful ones further."""
    folds = list(search.split.folds)
    large = work(search.examples) > _SCREEN_FROM_WORK and len(search.examples) > SMALL_ROWS
    screen = folds[:1] if large and len(candidates) > 2 and len(folds) > 2 else []
    if search.deadline:  # the least that gives an estimate
        search.run(candidates[:1], folds[:2], optional=False)
    search.run(candidates, screen or folds, optional=True)
    tried = search.finished(candidates, screen or folds) or candidates[:1]
    if search.examples.targets.task.shortlisted:  # trees cannot be blended, so the best is kept
        screening, recipes = None, [_best(search, tried, screen or folds, metric)]
    else:
        screening = search.calibration(tried, screen, metric) if screen else None
        recipes = [tried[at] for at in screening.kept] if screening else tried
    if search.deadline:  # two folds at a time, so that whole folds get done
        for start in range(0, len(folds), 2):
            search.run(recipes, folds[start : start + 2], optional=start > 0)
    else:
        search.run(recipes, folds, optional=False)
    done = [fold for fold in folds if search.finished(recipes, [fold]) == recipes]
    out_of_time = len(tried) < len(candidates) or len(done) < len(folds)
    return Shortlist(tried, recipes, done, screening, out_of_time)
