"""Scores recipes on the same folds, and says which differences are real."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sortal.areas import Areas
from sortal.errors import SortalError
from sortal.features.corpus import Corpus, Ngrams
from sortal.features.featurizer import Features
from sortal.metrics import Tally, baseline, metric_named
from sortal.model.decisions import highest
from sortal.model.recipe import Examples, Member, Recipe
from sortal.runtime.arrays import Array, Floats, Offsets
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import Dataset, taken
from sortal.training.comparing.lineup import Lineup, Skipped, nothing_ran
from sortal.training.comparing.standings import (
    FoldAreas,
    Result,
    Standings,
    area_fields,
    mean_losses,
    standings_of,
)
from sortal.training.held_out import HeldOut
from sortal.training.search import Search
from sortal.training.settings import Settings
from sortal.training.sources import Sources
from sortal.training.splitting.folds import MOST_FOLDS, Fold, split

METRIC = "weighted_f1"
_MOST_TRAINING_SCORES = 1 << 19  # kept for a recipe and fold; past that, of evenly spaced rows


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
    trials = Trials(dataset, examples, parts, metric=metric, refused=refused, shared=shared)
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
    order = np.argsort(np.concatenate([fold.held for fold in folds]))
    if targets.task.exclusive:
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
        **area_fields([trials.areas[recipe, fold] for fold in folds], order),
        train_accuracy=float(np.mean(seen)),
        seconds=trials.seconds(recipe, folds),
        losses=mean_losses([trials.trials[recipe, fold].losses for fold in folds]),
        definition=recipe,
        predicted=predicted,
    )


@dataclass(eq=False)
class SharedWork:
    """Times the work that recipes share, so that each can be charged for it."""

    seconds: dict[Hashable, float] = field(default_factory=dict)

    def timed(self, key: Hashable, work: Callable[..., object], *arguments: Any) -> None:
        start = time.perf_counter()
        work(*arguments)
        self.seconds.setdefault(key, time.perf_counter() - start)

    def read(self, corpus: Corpus, recipes: Sequence[Recipe]) -> dict[Recipe, str]:
        """Does the work on single rows. Returns the recipes for which it failed, and why."""
        refused: dict[Recipe, str] = {}
        # So that no recipe is charged for starting the compiler.
        Corpus(corpus.inputs.slice(0, 1)).counts(Ngrams())
        for preparation in dict.fromkeys(recipe.features.preparation for recipe in recipes):
            report("Reading the words")
            try:
                self.timed(preparation, corpus.tokens, preparation)
            except SortalError as error:  # such as a lemmatiser that is not installed
                lacking = (r for r in recipes if r.features.preparation == preparation)
                refused.update(dict.fromkeys(lacking, str(error)))
        usable = [recipe for recipe in recipes if recipe not in refused]
        ngrams = list({part: None for recipe in usable for part in recipe.features.ngrams()})
        parallel_map(lambda part: self.timed(part, corpus.counts, part), ngrams)
        for features in (recipe.features for recipe in usable):
            self.timed(_embedding(features), features.embed, corpus.rows())
        return refused


@dataclass(eq=False)
class Trials(Search):
    """Runs a comparison's fits. A recipe that fails is dropped with its reason; the rest go on."""

    metric: str = METRIC
    refused: dict[Recipe, str] = field(default_factory=dict)
    areas: dict[tuple[Recipe, Fold], FoldAreas] = field(default_factory=dict)
    # With one label a row: the predictions for a fold's training rows, and for those held out.
    choices: dict[tuple[Recipe, Fold], tuple[Array, Array]] = field(default_factory=dict)
    # With several: some training rows, and their scores.
    training_scores: dict[tuple[Recipe, Fold], tuple[Offsets, Floats]] = field(default_factory=dict)
    shared: SharedWork = field(default_factory=SharedWork)

    def try_recipe(
        self, recipe: Recipe, fold: Fold, train: Examples, held: Examples
    ) -> Member | None:
        if recipe in self.refused:
            return None

        def build_matrices() -> None:
            recipe.check_memory(train)
            for rows in train.rows, held.rows:
                recipe.features.fit(train.rows).transform(rows)

        try:
            self.shared.timed((recipe.features, fold), build_matrices)
            member = super().try_recipe(recipe, fold, train, held)
        except SortalError as error:
            self.refused[recipe] = str(error)
            return None
        assert member is not None
        scores, trial = member.scores(train.rows), self.trials[recipe, fold]
        areas = Areas(
            held.targets,
            trial.scores,
            taken(self.dataset.weights, fold.held),
            label_rows=self._rows,
            raw=True,
        )
        self.areas[recipe, fold] = FoldAreas.of(areas, self.metric)
        if not train.targets.task.exclusive:
            step = -(-scores.size // _MOST_TRAINING_SCORES)
            self.training_scores[recipe, fold] = fold.train[::step], scores[::step].copy()
        else:  # every recipe's score for every row and label could fill the memory
            self.choices[recipe, fold] = highest(scores), highest(trial.scores)
            self.trials[recipe, fold] = replace(trial, scores=trial.scores[:0].copy())
        return member

    @cached_property
    def _rows(self) -> Array:
        return self.dataset.targets.support()

    def seconds(self, recipe: Recipe, folds: Sequence[Fold]) -> float:
        """Returns a recipe's time. Each is charged for shared work, so order does not matter.

        The median fold stands for all, since the first also waits for its kernels to load.
        """
        features, shared = recipe.features, self.shared.seconds
        each = [self.trials[recipe, fold].seconds + shared[features, fold] for fold in folds]
        parts = features.preparation, *features.ngrams(), _embedding(features)
        counting = sum(shared[part] for part in parts)
        return counting + len(folds) * statistics.median(each)


def _embedding(features: Features) -> Hashable:
    return features.source, features.preparation.cleaners
