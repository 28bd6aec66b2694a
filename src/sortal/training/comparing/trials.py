"""Extends the search with what a comparison also shows: the fit to the training rows, and time."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sortal.errors import SortalError
from sortal.features.corpus import Corpus, Ngrams
from sortal.features.featurizer import Features
from sortal.model.decisions import highest
from sortal.model.recipe import Examples, Member, Recipe
from sortal.runtime.arrays import Array, Floats, Offsets
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.training.search import Search
from sortal.training.splitting.folds import Fold

_MOST_TRAINING_SCORES = 1 << 19  # kept for a recipe and fold; past that, of evenly spaced rows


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
            self.timed(_embedding(features), features.embed, corpus)
        return refused


@dataclass(eq=False)
class Trials(Search):
    """Runs a comparison's fits. A recipe that fails is dropped with its reason; the rest go on."""

    refused: dict[Recipe, str] = field(default_factory=dict)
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
        if not train.targets.task.exclusive:
            step = -(-scores.size // _MOST_TRAINING_SCORES)
            self.training_scores[recipe, fold] = fold.train[::step], scores[::step].copy()
        else:  # every recipe's score for every row and label could fill the memory
            self.choices[recipe, fold] = highest(scores), highest(trial.scores)
            self.trials[recipe, fold] = replace(trial, scores=trial.scores[:0].copy())
        return member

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
