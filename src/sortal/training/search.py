"""Scores recipes on held-out rows, sharing counts and matrices, within a time limit."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from sortal.model.memory import fits_at_once
from sortal.model.recipe import Examples, Losses, Member, Recipe
from sortal.runtime.arrays import Bools, Floats
from sortal.runtime.progress import listening, report
from sortal.runtime.threads import limit_threads, parallel_map
from sortal.training.folds import Fold


@dataclass(frozen=True, eq=False)
class Trial:
    """One recipe on one fold."""

    scores: Floats  # of the held-out rows
    known: Bools
    seconds: float
    losses: Losses


@dataclass(eq=False)
class Search:
    examples: Examples
    deadline: float | None = None  # by `time.monotonic`
    trials: dict[tuple[Recipe, Fold], Trial] = field(default_factory=dict)

    def run(self, recipes: Sequence[Recipe], folds: Sequence[Fold], *, optional: bool) -> None:
        """Fits what is missing. If `optional`, a fit that might overrun the deadline is skipped."""
        families: dict[object, list[Recipe]] = {}
        for recipe in dict.fromkeys(recipes):
            shared = *recipe.features.ngrams(), recipe.features.source
            families.setdefault(shared, []).append(recipe)
        tasks = [
            (fold, missing)
            for family in families.values()
            for fold in folds
            if (missing := [recipe for recipe in family if (recipe, fold) not in self.trials])
        ]
        for recipe in recipes:
            recipe.features.embed(self.examples.rows.corpus)
        threads = None
        if self.deadline is None:  # or threads would wait for each other's counts
            ngrams = {part: None for recipe in recipes for part in recipe.features.ngrams()}
            parallel_map(self.examples.rows.corpus.counts, list(ngrams))
            threads = self._fits_at_once(recipes)
            tasks.sort(key=lambda task: -sum(map(self._entries, task[1])))  # longest first

        def fit_family(number: int) -> None:
            fold, family = tasks[number]
            # These two hold the family's shared matrices, and are dropped with them.
            train, held = self.examples.take(fold.train), self.examples.take(fold.held)
            for recipe in family:
                if optional and not self.has_time_for(recipe):
                    return
                report(f"Trying {recipe} ({number + 1} of {len(tasks)})")
                with nullcontext() if recipe.costly else listening(None):
                    self.try_recipe(recipe, fold, train, held)

        if any(recipe.costly for recipe in recipes):  # such a fit uses every thread itself
            for number in range(len(tasks)):
                fit_family(number)
            return
        with limit_threads(threads):
            parallel_map(fit_family, range(len(tasks)))

    def try_recipe(
        self, recipe: Recipe, fold: Fold, train: Examples, held: Examples
    ) -> Member | None:
        """Records the trial. A subclass may measure more, or give None for a recipe it drops."""
        start, losses = time.perf_counter(), Losses()
        member = recipe.fit(train, losses, watched=held)
        scores, known = member.scores(held.rows), member.knows(held.rows)
        self.trials[recipe, fold] = Trial(scores, known, time.perf_counter() - start, losses)
        return member

    def _entries(self, recipe: Recipe) -> int:
        return sum(len(self.examples.rows.corpus.counts(n).ids) for n in recipe.features.ngrams())

    def _fits_at_once(self, recipes: Sequence[Recipe]) -> int:
        corpus, largest = self.examples.rows.corpus, 0
        for recipe in recipes:
            sizes = [len(corpus.counts(ngrams).terms) for ngrams in recipe.features.ngrams()]
            terms = sum(min(size, recipe.features.top_k or size) for size in sizes)
            largest = max(largest, recipe.bytes_needed(terms, self.examples))
        return fits_at_once(largest)

    def has_time_for(self, recipe: Recipe) -> bool:
        """Whether it could be tried, and then every recipe so far be fitted again on all rows."""
        if self.deadline is None:
            return True
        seconds = {tried: trial.seconds for (tried, _), trial in list(self.trials.items())}
        unknown = max(seconds.values(), default=0) * (6 if recipe.features.subwords else 1)
        own = seconds.pop(recipe, unknown)
        return time.monotonic() + own + 1.25 * (own + sum(seconds.values())) < self.deadline

    def finished(self, recipes: Sequence[Recipe], folds: Sequence[Fold]) -> list[Recipe]:
        return [r for r in recipes if all((r, fold) in self.trials for fold in folds)]

    def scores(self, recipe: Recipe, folds: Sequence[Fold]) -> Floats:
        """Of the folds' held-out rows, one fold after another."""
        return np.concatenate([self.trials[recipe, fold].scores for fold in folds])

    def known(self, recipes: Sequence[Recipe], folds: Sequence[Fold]) -> Bools:
        each = [[self.trials[recipe, fold].known for fold in folds] for recipe in recipes]
        known: Bools = np.any([np.concatenate(parts) for parts in each], axis=0)
        return known
