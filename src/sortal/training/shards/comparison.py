"""Scores recipes, one at a time, on the same held-out rows."""

from __future__ import annotations

import time

import numpy as np

from sortal.areas import Areas
from sortal.errors import SortalError
from sortal.features.featurizer import Featurizer
from sortal.metrics import Tally, baseline, metric_named
from sortal.model.decisions import highest
from sortal.model.recipe import Member, Recipe
from sortal.runtime.progress import report
from sortal.training.comparing.comparer import METRIC
from sortal.training.comparing.lineup import Entry, Lineup, Skipped, nothing_ran
from sortal.training.comparing.standings import (
    FoldAreas,
    Result,
    Standings,
    area_fields,
    standings_of,
)
from sortal.training.shards.chunks import Chunked
from sortal.training.shards.job import Job, obstacle
from sortal.training.shards.rounds import learner_obstacle


def workable(lineup: Lineup) -> Lineup:
    reasons = [
        (entry, learner_obstacle(entry.recipe.learner) or obstacle(entry.recipe))
        for entry in lineup.entries
    ]
    skipped = [*lineup.skipped, *(Skipped(str(e.recipe), why) for e, why in reasons if why)]
    if not (entries := [entry for entry, why in reasons if not why]):
        raise nothing_ran(skipped)
    return Lineup(entries, skipped, lineup.setting)


def compare(job: Job, lineup: Lineup, started: float) -> tuple[Standings, int]:
    """Returns the standings on the held-out rows, and the most terms that a recipe had to drop."""
    intake, metric = job.intake, metric_named(job.settings.metric, METRIC)
    if intake.held is None:
        raise SortalError(
            "The rows are too few, or too alike, to hold a tenth of them out. "
            "Compare them in memory, without --memory or --cluster."
        )
    results: dict[Entry, Result] = {}
    cut = 0
    for features in dict.fromkeys(entry.recipe.features for entry in lineup.entries):
        start = time.monotonic()
        with job.featurized(features) as found:
            rows = job.chunked(found)
            shared, cut = time.monotonic() - start, max(cut, found.cut_terms)
            for entry in lineup.entries:
                if entry.recipe.features == features:
                    results[entry] = _result(
                        job, entry.recipe, found.featurizer, rows, metric, shared
                    )
    return standings_of(
        [(entry, results[entry]) for entry in lineup.entries],
        lineup,
        metric,
        dataset=job.held,
        held=job.held_out,
        folds=(),
        baseline=baseline(metric, intake.labelling.totals),
        settings=job.settings,
        started=started,
    ), cut


def _result(
    job: Job,
    recipe: Recipe,
    featurizer: Featurizer,
    rows: Chunked,
    metric: str,
    shared_seconds: float,
) -> Result:
    """Fits and scores a recipe. Several labels a row need cut-offs, as in training."""
    report(f"Trying {recipe}")
    start, truth = time.monotonic(), job.held.targets
    head = job.rounds(recipe, rows).fit(with_held=False)
    scores = job.held_scores(Member(recipe, featurizer, head))
    seconds = shared_seconds + time.monotonic() - start
    sample = rows.chunks[0].problem(rows.shape, with_held=False)
    own = head.scores(sample.matrix)
    if not truth.task.exclusive:
        found = job.calibration(scores, metric)
        predicted, fitted = found.predictions().predicted, found.answers(own)[0]
    else:
        predicted, fitted = highest(scores), highest(own)
    areas = Areas(truth, scores, job.held.weights, raw=True)
    return Result(
        recipe=str(recipe),
        **Tally.of(truth, predicted, job.held.weights).scores(),
        **area_fields([FoldAreas.of(areas, metric)], np.arange(len(truth))),
        train_accuracy=Tally.of(sample.targets, fitted, sample.weights).accuracy,
        seconds=seconds,
        losses={},
        definition=recipe,
        predicted=predicted,
    )
