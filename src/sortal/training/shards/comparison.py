"""Scores recipes, one at a time, on the same held-out rows."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from sortal.errors import SortalError
from sortal.metrics import METRICS, Tally, metric_named
from sortal.model.decisions import decide
from sortal.model.recipe import Member, Recipe
from sortal.runtime.progress import report
from sortal.training.comparison import METRIC, curves_of, ranked
from sortal.training.lineup import Entry, Lineup, Skipped, nothing_ran
from sortal.training.shards.calibration import calibrate, held_split
from sortal.training.shards.chunks import Shown
from sortal.training.shards.job import Job, baseline, obstacle
from sortal.training.standings import Result, Standings, spread_of


def workable(lineup: Lineup) -> Lineup:
    reasons = [(entry, obstacle(entry.recipe)) for entry in lineup.entries]
    skipped = [*lineup.skipped, *(Skipped(str(e.recipe), why) for e, why in reasons if why)]
    if not (entries := [entry for entry, why in reasons if not why]):
        raise nothing_ran(skipped)
    return Lineup(entries, skipped, lineup.setting)


def compare(job: Job, lineup: Lineup, started: float) -> tuple[Standings, int]:
    """Its data set is the held-out rows. Also gives the most terms that a recipe had to drop."""
    intake, metric = job.intake, metric_named(job.settings.metric, METRIC)
    if (held := intake.held) is None:
        raise SortalError(
            "The rows are too few, or too alike, to hold a tenth of them out. "
            "Compare them in memory, without --memory or --cluster."
        )
    results: dict[Entry, Result] = {}
    cut = 0
    for features in dict.fromkeys(entry.recipe.features for entry in lineup.entries):
        with job.folder() as folder:
            start = time.monotonic()
            shown = job.show(features, folder)
            shared, cut = time.monotonic() - start, max(cut, shown.cut_terms)
            for entry in lineup.entries:
                if entry.recipe.features == features:
                    results[entry] = _result(job, entry.recipe, shown, metric, shared)
    found, split = [(entry, results[entry]) for entry in lineup.entries], held_split(job)
    assert held.weights is not None
    best_first = ranked([r for _, r in found], metric, held.targets, held.weights, split.units)
    grid = {entry.cell: result.score(metric) for entry, result in found if entry.cell}
    aim = metric if held.targets.multi_label else job.settings.metric
    return Standings(
        results=best_first,
        metric=metric,
        baseline=baseline(intake.labelling, intake.rows, metric),
        skipped=tuple(lineup.skipped),
        spread=spread_of(list(grid), list(grid.values())) if grid else None,
        curves=curves_of(lineup.setting, metric, found) if lineup.setting else (),
        seconds=time.monotonic() - started,
        dataset=held,
        split=split,
        held_rows=np.arange(len(held)),
        settings=replace(job.settings, recipe=best_first[0].definition, metric=aim),
    ), cut


def _result(job: Job, recipe: Recipe, shown: Shown, metric: str, shared_seconds: float) -> Result:
    """One label is the learner's own choice. Several need cut-offs, as in training."""
    report(f"Trying {recipe}")
    start, held = time.monotonic(), job.intake.held
    assert held is not None
    head = job.rounds(recipe, shown).fit(with_held=False)
    scores = job.held_scores(Member(recipe, shown.featurizer, head))[0]
    seconds = shared_seconds + time.monotonic() - start
    sample = shown.chunks[0].problem(job.shape(shown), with_held=False)
    own, level = head.scores(sample.matrix), np.zeros(len(held.targets.labels), np.float32)
    if held.targets.multi_label:
        found = calibrate(job, scores, metric)
        predicted, fitted = (
            found.predicted,
            decide(found.blend.logits([own]), found.shifts, True)[0],
        )
    else:
        predicted, fitted = (decide(logits, level, False)[0] for logits in (scores, own))
    tally = Tally.of(held.targets, predicted, held.weights)
    measures: dict[str, Any] = {name: tally.score(name) for name in METRICS}
    return Result(
        recipe=str(recipe),
        **measures,
        train_accuracy=Tally.of(sample.targets, fitted, sample.weights).accuracy,
        seconds=seconds,
        losses={},
        definition=recipe,
        predicted=predicted,
    )
