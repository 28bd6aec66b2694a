"""From a data set to a model: split, search, blend, estimate, promise, and the final fit."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sortal.cautions import warn
from sortal.features.corpus import Corpus
from sortal.model.finetuning import FinetuneRecipe
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Examples, Losses, Member, Recipe
from sortal.model.scorer import lists_words
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import Dataset
from sortal.text.preparation import Preparation
from sortal.training.candidates import (
    auto_recipes,
    encoder_recipes,
    first_recipe,
    is_too_large_to_embed,
)
from sortal.training.cascading import Router, first_sample
from sortal.training.measuring import calibrated, draft_model, measured
from sortal.training.repeats import copies_of
from sortal.training.run import Run
from sortal.training.schedule import Shortlist, plan_folds, plan_one_fold, shortlist
from sortal.training.search import Search
from sortal.training.settings import Settings
from sortal.training.size import file_size, fit_within, lexicon_of, rounded, sketch_of
from sortal.training.sources import Sources
from sortal.training.splitting.folds import Split
from sortal.training.stakes import stakes_of
from sortal.training.traffic import traffic_of

_MOST_FOR_ENCODER = 0.9  # of a size limit


def train(dataset: Dataset, settings: Settings) -> tuple[FittedModel, Run]:
    return _Trainer(dataset, settings).train()


class _Trainer:
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.started = time.monotonic()
        self.dataset, self.settings, self.targets = dataset, settings, dataset.targets
        self.metric = settings.aim(self.targets.task)
        self.stakes = stakes_of(settings, self.targets.labels, self.targets.task)
        self.examples = Examples.of(dataset, balance=settings.balance, seed=settings.seed)
        self.costly = settings.recipe is not None and settings.recipe.costly
        plan = plan_one_fold if self.costly else plan_folds
        self.parts = None if settings.effort == "quick" else plan(dataset, self.examples)
        if self.parts:
            deadline = settings.time_limit and self.started + settings.time_limit
            self.search = Search(dataset, self.examples, self.parts, deadline, self.stakes)
            self.examples = self.search.examples
        self.sketch = sketch_of(self.examples, settings.max_size)
        self.sources = Sources(settings, self.examples.rows.corpus)
        self.losses: dict[Recipe, Losses] = {}
        self.kept: dict[Recipe, Member] = {}  # fitted on a fold, and too costly to fit again
        self.depths: list[Recipe] = []

    def train(self) -> tuple[FittedModel, Run]:
        parts, recipe = self.parts, self.settings.recipe
        recipe = recipe and self.sources.attach(recipe)
        # The run gets a corpus of its own, so that the matrices do not live as long as the model.
        examples = replace(self.examples, rows=Corpus(self.dataset.inputs).rows())
        run = Run(self.dataset, examples, (), 0, parts)
        if parts is None or not (parts.folds if self.costly else parts.enough):
            recipe = recipe or first_recipe(self.examples)
            model = self._within_size(self._unvalidated(recipe))
            run = replace(run, tried=(recipe,), losses=self.losses)
        else:
            found = self._searched(recipe, parts)
            model, run = self._validated(found, run)
        self.examples.rows.memo.clear()
        self.examples.rows.corpus.memo.clear()
        model.warm_up()
        return model, replace(run, seconds=time.monotonic() - self.started)

    def _searched(self, recipe: Recipe | None, parts: Split) -> Shortlist:
        if isinstance(recipe, FinetuneRecipe):
            self.kept[recipe] = self.search.fit_once(recipe, parts.folds[0])
            late = time.monotonic() > (self.search.deadline or math.inf)
            return Shortlist([recipe], [recipe], list(parts.folds), None, late)
        return shortlist(self.search, [recipe] if recipe else self._candidates(), self.metric)

    def _candidates(self) -> list[Recipe]:
        """Returns the recipes to blend, and lists in `depths` those that a cascade may add."""
        settings, sources, examples = self.settings, self.sources, self.examples
        embeddings = settings.embeddings
        if "encoder" in embeddings and not is_too_large_to_embed(examples):
            share = first_sample(examples)
            if (encoder := sources.encoder_in_time(share, self.search.deadline)) is not None:
                self.depths = encoder_recipes(encoder, examples, share)
                self.depths[-1].embed(examples)  # first, so that a time limit cuts the n-grams
        recipes = auto_recipes(examples, embeddings, best=settings.effort == "best")
        return list(map(sources.attach, recipes))

    def _validated(self, found: Shortlist, run: Run) -> tuple[FittedModel, Run]:
        search, recipes, folds, tried = self.search, found.recipes, found.folds, found.tried
        # A stock sentence says no more about new texts than any other text does.
        copies = copies_of(self.examples.rows.corpus.tokens(Preparation()).fingerprints)
        calibration = search.calibration(recipes, folds, self.metric, copies)
        choice = found.screening or calibration
        recipes = [recipes[at] for at in calibration.kept]
        model = calibrated(self._draft(self._fit(recipes)), calibration)
        model = model if self.settings.recipe else rounded(model)
        reserved = self._room_for_encoder(model)
        if (small := self._within_size(model, reserved)) is not model:  # measure it as it is saved
            recipes = [member.recipe for member in small.members]
            search.run(recipes, folds, optional=False)
            calibration = search.calibration(recipes, folds, self.metric, copies)
            recipes = [recipes[at] for at in calibration.kept]
            members = tuple(small.members[at] for at in calibration.kept)
            model = calibrated(replace(small, members=members), calibration)
        if self.depths:
            routing = Router(search, model, calibration, folds).route(self.depths)
            tried, choice = tried + routing.tried, routing.beside(choice)
            if routing.cascade is not None:
                model = routing.added_to(model, *self._fit([routing.recipe]))
                calibration = routing.calibration
        held = calibration.predictions()
        screened = found.screening.held.rows if found.screening else held.rows[:0]
        traffic = traffic_of(search, model, held, screened, self.settings.max_size)
        blended = len(tried) > 1 and not self.targets.task.shortlisted
        return measured(model, traffic), replace(
            run,
            tried=tuple(tried),
            held_out=held,
            screened=screened,
            repeats=traffic.recurrence.held if traffic.recurrence else None,
            # A fold's, since it has held-out rows to show a validation loss on.
            losses={recipe: search.trials[recipe, folds[0]].losses for recipe in recipes},
            out_of_time=found.out_of_time,
            choice=choice.lightened() if blended else None,
        )

    def _room_for_encoder(self, model: FittedModel) -> int:
        """Returns the bytes to keep for it under a size limit, and drops it if it takes most."""
        if not self.depths or (limit := self.settings.max_size) is None:
            return 0
        alone = replace(
            model, members=tuple(self._fit(self.depths[-1:])), lexicon=None, sketch=None
        )
        if (size := file_size(alone)) < _MOST_FOR_ENCODER * limit:
            return size
        warn("encoder_left_out", f"The encoder is left out: it needs {size:,} bytes of the limit")
        self.depths = []
        return 0

    def _fit(self, recipes: Sequence[Recipe]) -> list[Member]:
        def fit(recipe: Recipe) -> Member:
            if recipe in self.kept:
                return self.kept[recipe]
            report(f"Fitting {recipe} on all rows")
            return recipe.fit(self.examples, self.losses.setdefault(recipe, {})).for_saving()

        slowest_first = parallel_map(fit, recipes[::-1])
        return slowest_first[::-1]

    def _unvalidated(self, recipe: Recipe) -> FittedModel:
        rows = self.examples.rows
        if self.settings.effort == "quick":
            featurizer = recipe.features.fit(rows)
            with rows.corpus.last_use():  # no other recipe needs the counts
                featurizer.transform(rows)
        model = self._draft(self._fit([recipe]))
        return replace(model, blend=np.ones(1, np.float32)) if self.costly else model  # has logits

    def _draft(self, members: list[Member]) -> FittedModel:
        targets, totals = self.targets, self.targets.totals(self.examples.weights)
        rows = len(targets), tuple(targets.support().tolist())
        model = draft_model(
            targets.labels, self.dataset.schema, *rows, totals, self.settings, self.stakes
        )
        listed = not model.promise and lists_words(members)
        lexicon = None if listed else lexicon_of(self.examples, self.settings.max_size)
        return replace(model, members=tuple(members), lexicon=lexicon, sketch=self.sketch)

    def _within_size(self, model: FittedModel, reserved: int = 0) -> FittedModel:
        limit = self.settings.max_size
        return model if limit is None else fit_within(model, self.examples, limit - reserved)
