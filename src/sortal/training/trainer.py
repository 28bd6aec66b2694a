"""From a data set to a model: split, search, blend, estimate, promise, and the final fit."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Corpus, Ngrams
from sortal.features.vocabulary import Vocabulary, fit_vocabulary
from sortal.metrics import Tally, commonest_guess
from sortal.model.card import Promise
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Examples, Losses, Member, Recipe
from sortal.runtime.arrays import Floats
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import Dataset
from sortal.training.blending.selection import HeldOut, Selection
from sortal.training.candidates import auto_recipes, quick_recipe
from sortal.training.costly import fit_once
from sortal.training.draft import draft_model
from sortal.training.folds import Fold, Split
from sortal.training.measuring import measured
from sortal.training.promise import strangeness_of
from sortal.training.run import Run
from sortal.training.schedule import Shortlist, plan_folds, plan_one_fold, shortlist
from sortal.training.search import Search
from sortal.training.settings import Settings
from sortal.training.size import fit_within
from sortal.training.sources import Sources


def train(dataset: Dataset, settings: Settings) -> tuple[FittedModel, Run]:
    settings.check_used_by(None if settings.recipe is None else [settings.recipe])
    return _Trainer(dataset, settings).train()


class _Trainer:
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.started = time.monotonic()
        self.dataset, self.settings, self.targets = dataset, settings, dataset.targets
        self.metric = settings.aim(self.targets.multi_label)
        self.examples = Examples.of(dataset, balance=settings.balance, seed=settings.seed)
        self.costly = settings.recipe is not None and settings.recipe.costly
        if self.costly and settings.max_size is not None:
            raise SortalError(
                f"{settings.recipe} cannot be pruned to a size: its file is as large as its "
                "encoder. Leave out the size limit, or choose a smaller encoder."
            )
        plan = plan_one_fold if self.costly else plan_folds
        self.parts = None if settings.effort == "quick" else plan(dataset, self.examples)
        if self.parts:  # a learner that splits its rows again must keep duplicates together too
            self.examples = replace(self.examples, groups=self.parts.units)
        deadline = settings.time_limit and self.started + settings.time_limit
        self.search = Search(self.examples, deadline)
        self.sources = Sources(settings, self.examples.rows.corpus)
        self.losses: dict[Recipe, Losses] = {}
        self.kept: dict[Recipe, Member] = {}  # fitted on a fold, and too costly to fit again

    def train(self) -> tuple[FittedModel, Run]:
        parts, recipe = self.parts, self.settings.recipe
        recipe = recipe and self.sources.attach(recipe)
        # The run gets a corpus of its own, so that the matrices do not live as long as the model.
        examples = replace(self.examples, rows=Corpus(self.dataset.inputs).rows())
        run = Run(self.dataset, examples, (), 0, parts)
        if parts is None or not (parts.folds if self.costly else parts.enough):
            recipe = recipe or quick_recipe(len(self.targets.labels))
            model = self._within_size(self._unvalidated(recipe))
            run = replace(run, tried=(recipe,), losses=self.losses)
        else:
            found = self._searched(recipe, parts)
            model, held = self._validated(found, parts)
            run = self._recorded(replace(run, held_out=held), model, found)
        self.examples.rows.memo.clear()
        self.examples.rows.corpus.memo.clear()
        model.warm_up()
        return model, replace(run, seconds=time.monotonic() - self.started)

    def _searched(self, recipe: Recipe | None, parts: Split) -> Shortlist:
        if recipe and self.costly:
            self.kept[recipe] = fit_once(self.search, recipe, parts.folds[0])
            late = time.monotonic() > (self.search.deadline or math.inf)
            return Shortlist([recipe], [recipe], list(parts.folds), [], late)
        return shortlist(
            self.search, [recipe] if recipe else self._candidates(), parts, self.metric
        )

    def _candidates(self) -> list[Recipe]:
        settings, sources = self.settings, self.sources
        recipes = auto_recipes(self.examples, settings.embeddings, best=settings.effort == "best")
        return sources.in_time(list(map(sources.attach, recipes)), self.search.deadline)

    def _validated(self, found: Shortlist, parts: Split) -> tuple[FittedModel, HeldOut]:
        selection = Selection(self.search, found.recipes, found.folds, self.metric)
        model = self._blended(selection, self._fit(selection.recipes))
        if (small := self._within_size(model)) is not model:  # measure it as it will be saved
            pruned = {member.recipe: member for member in small.members}
            self.search.run(list(pruned), found.folds, optional=False)
            selection = Selection(self.search, list(pruned), found.folds, self.metric)
            model = self._blended(selection, [pruned[recipe] for recipe in selection.recipes])
        held = selection.held_out()
        fair = ~np.isin(held.rows, [fold.held for fold in found.screen])
        model = replace(model, card=replace(model.card, calibrated=True))
        strangeness = partial(self._strangeness, selection.recipes, found.folds)
        seed = self.settings.seed
        return measured(model, self.dataset, parts, held, strangeness, seed, fair), held

    def _fit(self, recipes: Sequence[Recipe]) -> list[Member]:
        def fit(recipe: Recipe) -> Member:
            if recipe in self.kept:
                return self.kept[recipe]
            report(f"Fitting {recipe} on all rows")
            return recipe.fit(self.examples, self.losses.setdefault(recipe, {})).for_saving()

        slowest_first = parallel_map(fit, recipes[::-1])
        return slowest_first[::-1]

    def _recorded(self, run: Run, model: FittedModel, found: Shortlist) -> Run:
        trials, tried = self.search.trials, tuple(found.tried)
        # A fold's, since it has held-out rows to show a validation loss on.
        losses = {m.recipe: trials[m.recipe, found.folds[0]].losses for m in model.members}
        pairs = product(tried, found.screen or found.folds) if len(tried) > 1 else ()
        shown = {pair: trials[pair] for pair in pairs}
        return replace(run, tried=tried, losses=losses, out_of_time=found.out_of_time, trials=shown)

    def _unvalidated(self, recipe: Recipe) -> FittedModel:
        rows = self.examples.rows
        if self.settings.effort == "quick":
            recipe.features.fit(rows).transform(rows)
            rows.corpus.memo.clear()  # no other recipe needs the counts, and the fit needs the room
        model = self._draft(self._fit([recipe]))
        return replace(model, blend=np.ones(1, np.float32)) if self.costly else model  # has logits

    def _blended(self, selection: Selection, members: list[Member]) -> FittedModel:
        blend, bias, shifts = selection.weights, selection.bias, selection.shifts()
        return replace(self._draft(members), blend=blend, bias=bias, shifts=shifts)

    def _draft(self, members: list[Member]) -> FittedModel:
        targets, weights = self.targets, self.examples.weights
        guessing = Tally.of(targets, commonest_guess(targets, weights), weights)
        model = draft_model(
            targets.labels,
            targets.multi_label,
            self.dataset.schema,
            rows=len(targets),
            label_rows=tuple(targets.support().tolist()),
            metric=self.metric,
            baseline=guessing.score(self.metric),
            balance=self.settings.balance,
        )
        model = replace(model, members=tuple(members))
        if self.settings.accept_precision is None:
            return model
        unkept = Promise(self.settings.accept_precision, None, 1.0, 0.0)
        return replace(model, promise=unkept, lexicon=self._lexicon(self.examples))

    def _within_size(self, model: FittedModel) -> FittedModel:
        limit = self.settings.max_size
        return model if limit is None else fit_within(model, self.examples, limit)

    def _lexicon(self, examples: Examples) -> Vocabulary:
        most = self.settings.max_size // 100 + 1 if self.settings.max_size else 0
        return fit_vocabulary(examples.rows, Ngrams(), top_k=most)

    def _strangeness(self, recipes: list[Recipe], folds: list[Fold]) -> Floats:
        """Of each held-out row, to its fold's training rows."""
        values = np.zeros(len(self.dataset), np.float32)
        for fold in folds:
            lexicon = self._lexicon(self.examples.take(fold.train))
            held, known = self.dataset.inputs.take(fold.held), self.search.known(recipes, [fold])
            values[fold.held] = strangeness_of(held, lexicon, known)
        return values
