"""Scores recipes on the same folds, and says which differences are real."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from sortal.errors import SortalError
from sortal.metrics import Tally, baseline, metric_named
from sortal.model.recipe import Examples, Recipe
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset, taken
from sortal.training.comparing.lineup import Lineup, Skipped, nothing_ran
from sortal.training.comparing.ranking import standings_of
from sortal.training.comparing.standings import Result, Standings, mean_losses
from sortal.training.comparing.trials import SharedWork, Trials
from sortal.training.held_out import HeldOut
from sortal.training.settings import Settings
from sortal.training.sources import Sources
from sortal.training.splitting.folds import MOST_FOLDS, split

METRIC = "weighted_f1"


def check_folds(folds: int) -> None:
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= MOST_FOLDS:
        raise SortalError(f"folds must be a whole number from 2 to {MOST_FOLDS}, not {folds!r}.")


def compare(dataset: Dataset, lineup: Lineup, count: int, settings: Settings) -> Standings:
    started, metric = time.monotonic(), metric_named(settings.metric, METRIC)
    examples = Examples.of(dataset, balance=settings.balance, seed=settings.seed)
    corpus, shared = examples.rows.corpus, SharedWork()
    attach = Sources(settings, corpus).attach
    entries = [replace(entry, recipe=attach(entry.recipe)) for entry in lineup.entries]
    refused = shared.read(corpus, [entry.recipe for entry in entries])
    parts = split(dataset, corpus, count, settings.seed)
    if not parts.enough:
        raise SortalError(
            "The rows are too few, or too alike in text, group or date, to hold any out. "
            "Nothing can be compared without more of them."
        )
    trials = Trials(dataset, examples, parts, refused=refused, shared=shared)
    held = trials.held_out(np.sort(np.concatenate([fold.held for fold in parts.folds])))
    if not held.weights.any():
        raise SortalError("Every held-out row has a weight of 0, so nothing can be measured.")
    trials.run([e.recipe for e in entries if e.recipe not in refused], parts.folds, optional=False)

    failed = [entry.recipe for entry in entries if entry.recipe in refused]
    skipped = [*lineup.skipped, *(Skipped(str(recipe), refused[recipe]) for recipe in failed)]
    ran = [entry for entry in entries if entry.recipe not in refused]
    if not ran:
        raise nothing_ran(skipped)
    every = dataset.targets.totals(dataset.weights)
    return standings_of(
        [(entry, _result(trials, entry.recipe, held, metric)) for entry in ran],
        replace(lineup, skipped=skipped),
        metric,
        dataset=dataset,
        held=held,
        folds=parts.folds,
        baseline=baseline(metric, held.targets.totals(held.weights), every),
        settings=settings,
        started=started,
    )


def _result(trials: Trials, recipe: Recipe, held: HeldOut, metric: str) -> Result:
    """Scores one recipe. With one label a row, the prediction is the learner's own choice.

    Several labels need a cut-off, and a learner's own would decide the ranking, so it is set as
    in training: on other folds than the one that it serves.
    """
    report(f"Scoring {recipe}")
    folds, targets, weights = trials.split.folds, trials.examples.targets, trials.examples.weights
    if targets.task.exclusive:
        order = np.argsort(np.concatenate([fold.held for fold in folds]))
        predicted = np.concatenate([trials.choices[recipe, fold][1] for fold in folds])[order]
        learned = [(fold.train, trials.choices[recipe, fold][0]) for fold in folds]
    else:
        found = trials.calibration([recipe], folds, metric)
        rows, scores = zip(*(trials.training_scores[recipe, fold] for fold in folds), strict=True)
        predicted = found.predictions().predicted
        learned = list(zip(rows, found.answers(*scores), strict=True))
    seen = [Tally.of(targets.take(at), own, taken(weights, at)).accuracy for at, own in learned]
    return Result(
        recipe=str(recipe),
        **Tally.of(held.targets, predicted, held.weights).scores(),
        train_accuracy=float(np.mean(seen)),
        seconds=trials.seconds(recipe, folds),
        losses=mean_losses([trials.trials[recipe, fold].losses for fold in folds]),
        definition=recipe,
        predicted=predicted,
    )
