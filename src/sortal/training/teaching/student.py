"""Trains an ordinary model on a teacher's labels, and measures it on rows that neither has seen."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sortal.cautions import warn
from sortal.errors import SortalError
from sortal.features.corpus import Corpus
from sortal.metrics import answer_metric, baseline
from sortal.model.card import Teaching
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Examples
from sortal.runtime.arrays import Array, Floats, Offsets
from sortal.runtime.progress import report
from sortal.runtime.threads import blas_threads
from sortal.tables.assembly import check_learnable, without_extras
from sortal.tables.dataset import Dataset, Inputs, Label, Origins, Targets
from sortal.tables.pools import Pool
from sortal.tables.texts import Texts
from sortal.tables.wording import listed, quoted
from sortal.task import MultiLabel
from sortal.training import trainer
from sortal.training.blending.whole_answers import fit_confidence
from sortal.training.comparing.paired import LEVEL, paired_p
from sortal.training.estimate import FEWEST_TO_MEASURE
from sortal.training.held_out import HeldOutPredictions
from sortal.training.measuring import measured, with_stakes_kept
from sortal.training.run import Run
from sortal.training.search import Search
from sortal.training.settings import Settings
from sortal.training.splitting.duplicates import find_duplicates
from sortal.training.splitting.folds import Fold, Split, split
from sortal.training.teaching.sample import Sample, sampled_rows
from sortal.training.teaching.spaces import NO_ENCODER, Space, encoders_for
from sortal.training.teaching.teacher import Known, Lesson, teach
from sortal.training.traffic import traffic_of

_MOST_LABELLED = 10_000  # past this a pool adds little, and teaching would take minutes
_FOLDS, _FOLDS_OF_RANDOM_ROWS = 5, 3  # the latter are a fifth of the rows, so three cost little
_POOL_WEIGHT = 0.5  # of a row that the teacher is sure of, beside a labelled one
_HARM = 0.2  # the two-sided p-value below which the pool is dropped for scoring lower
# A student is as sure as its agreement with the teacher allows, and the teacher errs too.
_DAMPING = 0.6
_SCALES = np.geomspace(0.05, 4, 80).astype(np.float32)
_PRIOR_ROWS = 2.0


def train(labelled: Dataset, pool: Pool | None, settings: Settings) -> tuple[FittedModel, Run]:
    """Trains from labelled rows of which only some may measure, from a pool, or from both."""
    started, names = time.monotonic(), pool.names if pool else {}
    if len(labelled.targets.labels) < 2:
        check_learnable(labelled.targets.labels, 0, 0, labelled.schema)
    asked = settings.encoder
    if asked == NO_ENCODER and settings.effort == "best":
        raise SortalError("Effort best keeps an encoder in the model, so it cannot be none.")
    if asked == NO_ENCODER or settings.effort == "quick":
        settings = replace(settings, encoder=None)
    if pool and len(labelled) > _MOST_LABELLED:
        if len(pool.inputs):
            many = f"{len(labelled):,} labelled rows are enough by themselves"
            warn("rows_left_out", f"Left out {len(pool.inputs):,} without a label: {many}")
        pool = None
    if pool is None and labelled.random is None and labelled.targets.support().all():
        return trainer.train(labelled, settings)
    corpus, sample, space = Corpus(labelled.inputs), None, None
    if pool is not None and len(pool.inputs):
        unlabelled = pool.inputs.take(sampled_rows(pool.inputs.texts))
        corpus = Corpus(Inputs.joined([labelled.inputs, unlabelled]))
        space = Space(corpus, encoders_for(corpus, asked))
        sample = Sample(corpus, space.vectors)
    elif not len(labelled):
        raise SortalError("There are no texts to learn from.")
    if settings.effort != "best" and settings.recipe is None and space is not None:
        settings = replace(settings, encoder=None, bundle=False)  # it only teaches
    model, run = Course(labelled, names, sample, space, settings).train()
    return model, replace(run, seconds=time.monotonic() - started)


def known_from(rows: Offsets, labelled: Dataset, names: Mapping[Label, str], space: Space) -> Known:
    targets = labelled.targets
    return Known(rows, targets, space.place(_name_texts(targets.labels, names)))


def _name_texts(labels: tuple[Label, ...], names: Mapping[Label, str]) -> Texts:
    """Spells out names such as card_arrival, Sci/Tech and LostCard, with their descriptions."""
    words = (re.sub(r"[_./]+|(?<=[a-z])(?=[A-Z][a-z])", " ", str(label)) for label in labels)
    pairs = zip(words, labels, strict=True)
    return Texts.from_strings([f"{own}: {names[n]}" if names.get(n) else own for own, n in pairs])


class Course:
    """Its rows are the labelled ones, then the rest of the sample, then a row for each name."""

    def __init__(
        self,
        labelled: Dataset,
        names: Mapping[Label, str],
        sample: Sample | None,
        space: Space | None,
        settings: Settings,
        *,
        warns: bool = True,
    ) -> None:
        self._warns = warns
        self._labelled, self._names, self._settings = labelled, names, settings
        self._sample, self._encoders = sample, space.encoders if space else ()
        self._known = space and known_from(np.arange(len(labelled)), labelled, names, space)
        targets, inputs = labelled.targets, sample.corpus.inputs if sample else labelled.inputs
        self._texts = len(inputs)
        # A label that the teacher gives to no text must still be one that can be predicted.
        named = [label in names for label in targets.labels] & (targets.support() < 3)
        self._named = np.flatnonzero(named | (targets.support() == 0))
        texts = _name_texts(targets.labels, names).take(self._named)
        self._inputs = Inputs.joined([inputs, without_extras(texts, labelled.schema)])
        self._corpus = Corpus(self._inputs)
        self._teachers: dict[Fold, Array] = {}  # each fold's teacher's answers for its held rows

    @cached_property
    def split(self) -> Split | None:
        """Holds out only labelled rows, and only those drawn at random if the rest were chosen."""
        labelled, random = self._labelled, self._labelled.random
        fair = np.ones(len(labelled), np.bool_) if random is None else random
        if fair.sum() < FEWEST_TO_MEASURE or self._settings.effort == "quick":
            return None
        count = _FOLDS if random is None else _FOLDS_OF_RANDOM_ROWS
        own = split(labelled, Corpus(labelled.inputs), count, self._settings.seed)
        duplicates, folds = find_duplicates(self._corpus), []
        for fold in own.folds:
            if len(held := fold.held[fair[fold.held]]):
                free = ~np.isin(duplicates, duplicates[held])
                if own.kind != "random":  # nor any other row of its groups, nor a later one
                    free[np.setdiff1d(np.arange(len(labelled)), fold.train)] = False
                folds.append(Fold(np.flatnonzero(free), held))
        units = duplicates.copy()
        if labelled.groups is not None:
            units[: len(labelled)] = labelled.groups + len(units)
        folds = [fold for fold in folds if len(fold.train)]
        folds = folds[-1:] if self._is_costly else folds
        return Split(own.kind, tuple(folds), duplicates, units) if folds else None

    def train(self) -> tuple[FittedModel, Run]:
        labelled, every = self._labelled, np.arange(len(self._inputs))
        # A fine-tuned network is fitted once, so it must never see the rows that measure it.
        rows = self.split.folds[0].train if self._is_costly and self.split else every
        targets, weights, lesson = self._taught(rows)
        inputs, origins = self._inputs.take(rows), Origins(rows)
        taught = Dataset(inputs, targets.take(rows), origins, labelled.schema, weights[rows])
        model, run = trainer.train(taught, self._settings)
        random = len(labelled) if labelled.random is None else int(labelled.random.sum())
        counts = len(labelled), self._texts - len(labelled), random
        added = int(np.count_nonzero(rows >= len(labelled)))
        teaching = Teaching(*counts, self._encoders, labelled.model_labelled, added)
        card = replace(model.card, estimate=None, calibrated=False, teaching=teaching)
        promise = model.promise and model.promise.as_asked()
        rule = replace(model.rule, promise=promise, repeats=None)
        model = replace(model, card=card, rule=rule, profile=None)
        self._warn_of_idle_labels(lesson)
        run = replace(run, split=None, held_out=None, repeats=None, choice=None, screened=rows[:0])
        if self.split is None:
            if self._settings.effort != "quick":  # a split without folds blames the rows
                apart = np.arange(len(rows), dtype=np.int32)
                run = replace(run, split=Split("random", (), apart, apart))
            return model.scaled(_DAMPING if self._sample else 1), run
        return self._measured(model, run)

    def held_out(
        self, model: FittedModel, *, first: int | None = None, pooled: bool = True
    ) -> tuple[Search, HeldOutPredictions]:
        """Fits the model's recipes in each fold, on what that fold's own teacher says.

        That teacher knows the `first` labelled rows only. Unless `pooled`, there is none.
        """
        assert self.split is not None
        labelled, folds = len(self._labelled), []
        for fold in self.split.folds:
            rows = fold.train if pooled else fold.train[fold.train < labelled]
            targets, weights, lesson = self._taught(rows, first, pooled)
            folds.append(Fold(rows, fold.held, (targets, weights)))
            if lesson and first is None:
                self._teachers[fold] = lesson.targets.values[fold.held]
        dataset = self._dataset
        examples = replace(
            Examples.of(dataset, balance=self._settings.balance, seed=self._settings.seed),
            rows=self._corpus.rows(),
        )
        search = Search(dataset, examples, replace(self.split, folds=tuple(folds)))
        rows = np.concatenate([fold.held for fold in folds])
        if self._is_costly:
            logits = model.scorer.score(self._inputs.take(rows))[0]
        else:
            logits = np.concatenate(search.logits(model, folds))
        order = np.argsort(rows)
        chosen = model.rule.choose(logits := logits[order])
        return search, search.held_out(rows[order]).with_predictions(logits, *chosen)

    @property
    def _is_costly(self) -> bool:
        return self._settings.recipe is not None and self._settings.recipe.costly

    @cached_property
    def _dataset(self) -> Dataset:
        """Has every row, but only the labelled ones have answers."""
        labelled, rest = self._labelled, len(self._inputs) - len(self._labelled)
        own, files = labelled.origins, labelled.origins.file_of_row

        def padded(values: Any) -> Any:
            return values if values is None else np.pad(values, [(0, rest), (0, 0)][: values.ndim])

        origins = Origins(padded(own.rows), own.files, padded(files), padded(own.lines))
        targets = labelled.targets.with_values(padded(labelled.targets.values))
        units = self.split.units if self.split and labelled.groups is not None else None
        return Dataset(
            self._inputs, targets, origins, labelled.schema, padded(labelled.weights), units
        )

    def _taught(
        self, rows: Offsets, first: int | None = None, pooled: bool = True
    ) -> tuple[Targets, Floats, Lesson | None]:
        """Returns an answer and a weight for every row, from the labels of `rows` alone."""
        dataset, lesson = self._dataset, None
        given = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
        told = rows[rows < (len(self._labelled) if first is None else first)]
        values, weights = np.zeros_like(dataset.targets.values), np.zeros(len(dataset), np.float32)
        if pooled and self._sample and self._known:
            report("Teaching")
            with blas_threads(1):
                known = self._known.take(told[given[told] > 0])
                lesson = teach(self._sample, known, self._settings.seed)
            values[: self._texts] = lesson.targets.values
            weights[: self._texts] = _POOL_WEIGHT * lesson.confidence
        values[told], weights[told] = dataset.targets.values[told], given[told]
        if values.ndim == 1:
            values[self._texts :] = self._named
        else:
            values[self._texts + np.arange(len(self._named)), self._named] = True
        weights[self._texts :] = _POOL_WEIGHT
        return dataset.targets.with_values(values), weights / (weights[rows].mean() or 1), lesson

    def _measured(self, model: FittedModel, run: Run) -> tuple[FittedModel, Run]:
        search, held = self.held_out(model)
        metric = model.card.metric
        if self._sample and not self._is_costly and self._is_harmed(model, held):
            self._warn(
                "pool_left_out", "The labelled rows scored higher without the unlabelled ones"
            )
            own = self._labelled, self._names, None, None, self._settings
            return Course(*own, warns=self._warns).train()
        self._warn_if_teacher_is_better(model, held)
        scale = _best_scale(held, _DAMPING if self._sample else 1)
        model, logits = model.scaled(float(scale)), held.logits * scale
        model = with_stakes_kept(model, logits, held)
        if isinstance(task := model.task, MultiLabel):
            task = fit_confidence(
                task, logits, model.rule.shifts, held.targets.values, held.weights
            )
            model = replace(model, rule=replace(model.rule, task=task))
        held = held.bare().with_predictions(logits, *model.rule.choose(logits))
        guessing = baseline(metric, held.targets.totals(held.weights))
        model = replace(model, card=replace(model.card, calibrated=True, baseline=guessing))
        traffic = traffic_of(search, model, held, run.screened, self._settings.max_size)
        model = measured(model, traffic)
        examples = replace(search.examples, rows=Corpus(self._inputs).rows())
        return model, replace(
            run, dataset=self._dataset, examples=examples, split=search.split, held_out=held
        )

    def _is_harmed(self, model: FittedModel, held: HeldOutPredictions) -> bool:
        assert self.split is not None
        if any(fold.train[0] >= len(self._labelled) for fold in self.split.folds):
            return False
        alone = self.held_out(model, pooled=False)[1]
        return _beats(alone.predicted, held, model.card.metric, _HARM)

    def _warn_if_teacher_is_better(self, model: FittedModel, held: HeldOutPredictions) -> None:
        if not self._encoders or model.sources or self._is_costly:
            return
        order = np.argsort(np.concatenate([fold.held for fold in self._teachers]))
        answers = np.concatenate(list(self._teachers.values()))[order]
        metric = answer_metric(model.card.metric, model.task)
        if _beats(answers, held, metric, LEVEL):
            gain = replace(held, predicted=answers).score(metric) - held.score(metric)
            self._warn(
                "encoder_would_gain",
                f"The encoders that inferred the labels scored {100 * gain:.0f} points more "
                "than this model. --effort best keeps an encoder in the model, which then "
                "predicts far more slowly",
            )

    def _warn_of_idle_labels(self, lesson: Lesson | None) -> None:
        targets = (lesson or self._labelled).targets
        idle = [quoted(targets.labels[at]) for at in np.flatnonzero(targets.support() == 0)]
        if idle:
            advice = "Label some texts of them, or describe them in the names file"
            self._warn("label_without_rows", f"No text was found for {listed(idle)}. {advice}")

    def _warn(self, kind: str, message: str) -> None:
        if self._warns:
            warn(kind, message)


def _beats(answers: Array, held: HeldOutPredictions, metric: str, level: float) -> bool:
    metric = answer_metric(metric, held.targets.task)
    if replace(held, predicted=answers).score(metric) <= held.score(metric):
        return False
    return paired_p(metric, held.targets, answers, held.predicted, held.weights, held.units) < level


def _best_scale(held: HeldOutPredictions, usual: float) -> np.float32:
    """Returns the factor for the logits that gives the least log-loss. It changes no answer."""

    def loss(scale: np.float32) -> float:
        misfit = held.weights @ held.log_losses(held.logits * scale)
        return float(misfit + _PRIOR_ROWS * np.log(scale / usual) ** 2)

    return np.float32(min(_SCALES, key=loss))
