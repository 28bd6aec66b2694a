"""From a data set to a model: split, search, blend, estimate, promise, and the final fit."""

from __future__ import annotations

import datetime
import math
import platform
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Ngrams
from sortal.features.vocabulary import Vocabulary, fit_vocabulary
from sortal.learners.base import output_count
from sortal.metrics import Tally, commonest_guess, correct, metric_named
from sortal.model.card import Card, Promise
from sortal.model.fitted import FittedModel
from sortal.model.linear_kernel import STRANGENESS
from sortal.model.recipe import Examples, Losses, Member, Recipe
from sortal.model.scorer import Scorer
from sortal.runtime.arrays import Floats
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import Dataset
from sortal.training.candidates import auto_recipes, quick_recipe, work
from sortal.training.duplicates import find_duplicates
from sortal.training.estimate import estimate
from sortal.training.folds import Fold, Split, split
from sortal.training.promise import fit_promise
from sortal.training.run import Run
from sortal.training.search import Search
from sortal.training.selection import HeldOut, Selection
from sortal.training.settings import Settings
from sortal.training.size import fit_within
from sortal.version import __version__

_SMALL_ROWS = 3_000  # up to here, ten folds: a model on four fifths would be much worse
_LARGEST_FOLD = 10_000
_SCREEN_FROM_WORK = 600_000
_MOST_HELD_CELLS = 10_000_000  # rows times labels


def train(dataset: Dataset, settings: Settings) -> tuple[FittedModel, Run]:
    return _Trainer(dataset, settings).train()


class _Trainer:
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.started = time.monotonic()
        self.dataset, self.settings, self.targets = dataset, settings, dataset.targets
        default = "micro_f1" if self.targets.multi_label else "accuracy"
        self.metric = metric_named(settings.metric, default)
        self.examples = Examples.of(dataset, balance=settings.balance, seed=settings.seed)
        deadline = settings.time_limit and self.started + settings.time_limit
        self.search = Search(self.examples, deadline)
        self.losses: dict[Recipe, Losses] = {}
        self.out_of_time = False

    def train(self) -> tuple[FittedModel, Run]:
        first = self.settings.recipe or quick_recipe(len(self.targets.labels))
        parts = None if self.settings.effort == "quick" else self._split()
        if parts is None or len(parts.folds) < (1 if parts.kind == "newest" else 2):
            tried, held = [first], None
            model = self._within_size(self._unvalidated(first))
        else:
            candidates = [first] if self.settings.recipe else auto_recipes(self.examples)
            tried, model, held = self._validated(candidates, parts)
        model.warm_up()
        seconds = time.monotonic() - self.started
        found = parts, held, self.losses, self.out_of_time
        return model, Run(self.dataset, self.examples, tuple(tried), seconds, *found)

    def _split(self) -> Split:
        report("Looking for duplicates")
        rows = len(self.dataset)
        count = 10 if rows <= _SMALL_ROWS else min(max(5, rows // _LARGEST_FOLD), 100)
        duplicates = find_duplicates(self.examples.rows.corpus)
        parts = split(self.dataset, duplicates, count, self.settings.seed)
        if count == 10 and rows <= _SMALL_ROWS:
            return parts
        cells = np.cumsum([len(fold.held) for fold in parts.folds]) * len(self.targets.labels)
        return replace(parts, folds=parts.folds[: np.clip((cells <= _MOST_HELD_CELLS).sum(), 3, 5)])

    def _validated(
        self, candidates: list[Recipe], parts: Split
    ) -> tuple[list[Recipe], FittedModel, HeldOut]:
        """Large data tries every recipe on one fold only, which then stays out of the estimate."""
        search, folds = self.search, list(parts.folds)
        large = work(self.examples) > _SCREEN_FROM_WORK and len(self.dataset) > _SMALL_ROWS
        screen = folds[:1] if large and len(candidates) > 2 and len(folds) > 2 else []
        search.run(candidates[:1], folds[:2] if search.deadline else [], optional=False)
        search.run(candidates, screen or folds, optional=True)
        tried = search.finished(candidates, screen or folds) or candidates[:1]
        recipes = Selection(search, tried, screen, self.metric).recipes if screen else tried
        for fold in folds if search.deadline else ():  # so that whole folds get done
            search.run(recipes, [fold], optional=fold not in folds[:2])
        search.run(recipes, folds, optional=True)
        folds = [fold for fold in folds if search.finished(recipes, [fold]) == recipes]
        self.out_of_time = len(tried) < len(candidates) or len(folds) < len(parts.folds)

        selection = Selection(search, recipes, folds, self.metric)
        model = self._blended(selection, self._fit(selection.recipes))
        if (small := self._within_size(model)) is not model:
            recipes = [member.recipe for member in small.members]
            search.run(recipes, folds, optional=False)
            selection = Selection(search, recipes, folds, self.metric)
            model = self._blended(
                selection, [small.members[recipes.index(r)] for r in selection.recipes]
            )

        held = selection.held_out()
        fair = ~np.isin(held.rows, screen[0].held if screen else [])
        fair &= self.examples.row_weights()[held.rows] > 0
        return tried, self._measured(model, held, fair, folds, parts), held

    def _fit(self, recipes: Sequence[Recipe]) -> list[Member]:
        def fit(recipe: Recipe) -> Member:
            report(f"Fitting {recipe} on all rows")
            return recipe.fit(self.examples, self.losses.setdefault(recipe, {})).for_saving()

        return parallel_map(fit, recipes[::-1])[
            ::-1
        ]  # the slowest are last, and should start first

    def _unvalidated(self, recipe: Recipe) -> FittedModel:
        """Scaled by a rule of thumb for an SVM's margins: more labels need a steeper softmax."""
        labels, multi_label = len(self.targets.labels), self.targets.multi_label
        outputs = output_count(labels, multi_label)
        scale = 3.5 if multi_label or outputs == 1 else 1 + 1.5 * math.log(labels)
        blend, bias = np.array([scale], np.float32), np.zeros(outputs, np.float32)
        return self._model(self._fit([recipe]), blend, bias, np.zeros(labels, np.float32))

    def _blended(self, selection: Selection, members: list[Member]) -> FittedModel:
        return self._model(members, selection.weights, selection.bias, selection.shifts())

    def _model(self, members: list[Member], *arrays: Floats) -> FittedModel:
        targets, weights = self.targets, self.examples.weights
        baseline = Tally.of(targets, commonest_guess(targets, weights), weights).score(self.metric)
        built = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        versions = {
            "sortal": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
        }
        card = Card(len(targets), self.metric, baseline, None, False, built, versions)
        blend, bias, shifts = arrays
        model = FittedModel(
            targets.labels, targets.multi_label, tuple(members), blend, bias, shifts,
            self.dataset.schema, card,
        )  # fmt: skip
        if self.settings.accept_precision is None:
            return model
        unkept = Promise(self.settings.accept_precision, None, 1.0, 0.0)
        return replace(model, promise=unkept, lexicon=self._lexicon(self.examples))

    def _within_size(self, model: FittedModel) -> FittedModel:
        limit = self.settings.max_size
        return model if limit is None else fit_within(model, self.examples, limit)

    def _measured(
        self, model: FittedModel, held: HeldOut, fair: np.ndarray, folds: list[Fold], parts: Split
    ) -> FittedModel:
        rows, predicted = held.rows[fair], held.predicted[fair]
        if not len(rows):
            raise SortalError("Every held-out row has a weight of 0, so nothing can be measured.")
        truth, weights = self.targets.take(rows), self.examples.row_weights()[rows]
        expected = estimate(self.metric, truth, predicted, weights, parts.units[rows], parts)
        model = replace(model, card=replace(model.card, estimate=expected, calibrated=True))
        if model.promise is None:
            return model
        report("Setting the threshold")
        promise = fit_promise(
            model.promise.precision,
            held.confidence[fair],
            correct(truth, predicted),
            self._strangeness([member.recipe for member in model.members], folds)[rows],
            parts.duplicates[rows],
            None if self.dataset.groups is None else self.dataset.groups[rows],
            self.settings.seed,
        )
        return replace(model, promise=promise)

    def _lexicon(self, examples: Examples) -> Vocabulary:
        most = self.settings.max_size // 100 + 1 if self.settings.max_size else 0
        return fit_vocabulary(examples.rows, Ngrams(), top_k=most)

    def _strangeness(self, recipes: list[Recipe], folds: list[Fold]) -> Floats:
        """Of each held-out row to its fold's training rows; infinite if no feature is known."""
        values, none = np.zeros(len(self.dataset), np.float32), np.zeros(1, np.float32)
        for fold in folds:
            scorer = Scorer([], none[:0], none, self._lexicon(self.examples.take(fold.train)))
            evidence = scorer.score(self.dataset.inputs.take(fold.held))[1]
            known = self.search.known(recipes, [fold])
            values[fold.held] = np.where(known, evidence[:, STRANGENESS], np.inf)
        return values
