"""Scores recipes on held-out rows, sharing counts and matrices, within a time limit."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np

from sortal.cautions import warn
from sortal.model.costs import Stakes
from sortal.model.finetuning import FinetuneRecipe
from sortal.model.fitted import FittedModel
from sortal.model.memory import fits_at_once
from sortal.model.recipe import Examples, Losses, Member, Recipe
from sortal.runtime.arrays import Bools, Floats, Offsets
from sortal.runtime.progress import listening, report
from sortal.runtime.threads import limit_threads, parallel_map
from sortal.tables.dataset import Dataset
from sortal.tables.wording import counted, listed, printable
from sortal.task.shortlists import weighted_sum
from sortal.training.blending.calibration import Calibration
from sortal.training.candidates import price
from sortal.training.held_out import HeldOut, learnable
from sortal.training.promise import novelty_of
from sortal.training.size import lexicon_of
from sortal.training.splitting.folds import Fold, Split


@dataclass(frozen=True, eq=False)
class Trial:
    """One recipe on one fold."""

    scores: Floats  # of the held-out rows
    seconds: float
    losses: Losses

    @classmethod
    def of(cls, member: Member, held: Examples, start: float, losses: Losses) -> Trial:
        return cls(member.scores(held.rows), time.perf_counter() - start, losses)


@dataclass(eq=False)
class Search:
    dataset: Dataset
    examples: Examples
    split: Split
    deadline: float | None = None  # by `time.monotonic`
    stakes: Stakes | None = None
    trials: dict[tuple[Recipe, Fold], Trial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A learner that splits its rows again must keep duplicates together too.
        self.examples = replace(self.examples, groups=self.split.units)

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
            recipe.embed(self.examples)
        threads = None
        if self.deadline is None:  # or threads would wait for each other's counts
            ngrams = {part: None for recipe in recipes for part in recipe.features.ngrams()}
            parallel_map(self.examples.rows.corpus.counts, list(ngrams))
            threads = self._fits_at_once(recipes)
            tasks.sort(key=lambda task: -sum(map(self._entries, task[1])))  # longest first

        def fit_family(number: int) -> None:
            fold, family = tasks[number]
            # These two hold the family's shared matrices, and are dropped with them.
            train, held = fold.training(self.examples), self.examples.take(fold.held)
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
        self.trials[recipe, fold] = Trial.of(member, held, start, losses)
        return member

    def fit_once(self, recipe: FinetuneRecipe, fold: Fold) -> Member:
        """Records the fold's trial, from a member that stopped on it and will be saved as it is."""
        start, losses = time.perf_counter(), Losses()
        train, held = fold.training(self.examples), self.examples.take(fold.held)
        _announce_one_fit(train, held)
        member = recipe.fit_until(train, held, self.deadline, losses)
        report("Scoring the held-out rows")
        self.trials[recipe, fold] = Trial.of(member, held, start, losses)
        return member

    def logits(self, model: FittedModel, folds: Sequence[Fold]) -> list[Floats]:
        """Returns each fold's held-out logits, from the model's recipes under its blend."""
        self.run([member.recipe for member in model.members], folds, optional=False)
        slow = np.array([bool(model.cascade) and own.runs_transformer for own in model.members])

        def of_fold(fold: Fold) -> Floats:
            def blended(members: Bools, start: Floats) -> Floats:
                recipes = (member.recipe for member in compress(model.members, members))
                scores = (self.trials[recipe, fold].scores for recipe in recipes)
                return weighted_sum(model.blend[members], scores, start)

            quick = blended(~slow, model.bias)
            if (cascade := model.cascade) is None:
                return quick
            routed = cascade.routed(quick, self.knows_a_word(fold))
            return np.where(routed[:, None], blended(slow, cascade.start(quick)), quick)

        return list(map(of_fold, folds))

    def novelty(self, fold: Fold, max_size: int | None = None) -> Floats:
        """Returns how unfamiliar each held-out row's words are to its fold's training rows."""
        lexicon = lexicon_of(self.examples.take(fold.train), max_size)
        return novelty_of(self.dataset.inputs.take(fold.held), lexicon)

    def knows_a_word(self, fold: Fold) -> Bools:
        return np.isfinite(self.novelty(fold))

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

    def held_out(self, rows: Offsets) -> HeldOut:
        split = self.split
        return HeldOut.of(self.dataset, split.duplicates, rows, split.kind, self.examples.seed)

    def calibration(
        self,
        recipes: Sequence[Recipe],
        folds: Sequence[Fold],
        metric: str,
        copies: Offsets | None = None,
    ) -> Calibration:
        """Takes recipes that were scored on all these folds. Given `copies`, a text counts once."""
        targets = self.examples.targets
        held = self.held_out(np.concatenate([fold.held for fold in folds])).with_scores(
            [np.concatenate([self.trials[r, fold].scores for fold in folds]) for r in recipes],
            np.repeat(np.arange(len(folds), dtype=np.int32), [len(fold.held) for fold in folds]),
            np.concatenate(
                [learnable(targets.take(f.held), targets.take(f.train).support()) for f in folds]
            ),
        )
        if copies is not None:
            held = replace(held, weights=held.weights / copies[held.rows])
        totals = targets.totals(self.examples.weights)
        balance = self.examples.balance
        return Calibration(held, totals, metric, balance, partial(price, recipes), self.stakes)


def _announce_one_fit(train: Examples, held: Examples) -> None:
    log, learnt = logging.getLogger("sortal"), counted(len(train), "row")
    log.info(
        "  Fitting once, on %s, with %s held out for early stopping and the estimate",
        learnt,
        f"{len(held):,}",
    )
    unseen = [str(train.targets.labels[at]) for at in np.flatnonzero(train.targets.support() == 0)]
    if unseen:
        held_out = f"Every row of {printable(listed(unseen))} is among those held out"
        warn("label_not_learned", f"{held_out}, so the model cannot learn it.")
