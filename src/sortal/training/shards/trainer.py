"""From parts on disk to a model: fit, estimate, then learn the held-out rows as well."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sortal.features.corpus import Ngrams
from sortal.metrics import correct, default_metric, metric_named
from sortal.model.card import Promise
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Member
from sortal.runtime.progress import report
from sortal.training.candidates import quick_recipe
from sortal.training.draft import draft_model
from sortal.training.estimate import estimate
from sortal.training.promise import fit_promise, strangeness_of
from sortal.training.shards.calibration import calibrate, held_split
from sortal.training.shards.job import Job, baseline
from sortal.training.shards.terms import Wanted, merged_vocabulary

_ENOUGH_VISITS = 4_000_000  # to rows; past that, more rows do more good than more rounds
_LEXICON_SHARE = 4  # it gets a quarter as many terms as the member may have


@dataclass(frozen=True)
class Account:
    """What the training did."""

    seconds: float
    rounds: int
    machines: int
    held_rows: int
    cut_terms: int
    too_few: bool  # rows to hold any out


def train(job: Job, started: float) -> tuple[FittedModel, Account]:
    """A recipe that the user gave runs until it has settled, however many rows there are."""
    intake = job.intake
    recipe = job.settings.recipe or quick_recipe(len(intake.labelling.labels))
    visits = None if job.settings.recipe else _ENOUGH_VISITS
    with job.folder() as folder:
        model = _bare(job, folder)
        shown = job.show(recipe.features, folder)
        rounds = job.rounds(recipe, shown)
        if intake.held is not None:
            model = _measured(
                job, model, Member(recipe, shown.featurizer, rounds.fit(False, visits))
            )
        member = Member(recipe, shown.featurizer, rounds.fit(True, visits)).for_saving()
    seconds, held = time.monotonic() - started, len(intake.held or ())
    too_few = not held and job.settings.effort != "quick"
    account = Account(seconds, rounds.done, job.workers.machines, held, shown.cut_terms, too_few)
    return replace(model, members=(member,)), account


def _bare(job: Job, folder: Path) -> FittedModel:
    """Without a member yet, and uncalibrated."""
    intake, labelling, settings = job.intake, job.intake.labelling, job.settings
    labels, multi_label = labelling.labels, labelling.multi_label
    metric = metric_named(settings.metric, default_metric(multi_label))
    model = draft_model(
        labels,
        multi_label,
        intake.schema,
        rows=intake.rows,
        label_rows=labelling.rows,
        metric=metric,
        baseline=baseline(labelling, intake.rows, metric),
    )
    if settings.accept_precision is None:
        return model
    most = job.workers.budget.terms(job.outputs) // _LEXICON_SHARE
    words = merged_vocabulary(job.workers, intake, Wanted(folder / "lexicon", Ngrams(), 1, 1, most))
    return replace(model, promise=Promise(settings.accept_precision, None, 1, 0), lexicon=words[0])


def _measured(job: Job, model: FittedModel, member: Member) -> FittedModel:
    report("Scoring the held-out rows")
    held, split, metric = job.intake.held, held_split(job), model.card.metric
    assert held is not None and held.weights is not None
    scores, known = job.held_scores(member)
    found, rows = calibrate(job, scores, metric), np.flatnonzero(held.weights > 0)
    truth, predicted, copies = held.targets.take(rows), found.predicted[rows], split.units[rows]
    expected = estimate(metric, truth, predicted, held.weights[rows].astype(float), copies, split)
    card = replace(model.card, estimate=expected, calibrated=True)
    blend = found.blend
    model = replace(model, blend=blend.weights, bias=blend.bias, shifts=found.shifts, card=card)
    if model.promise is None:
        return model
    assert model.lexicon is not None
    strangeness = strangeness_of(held.inputs, model.lexicon, known)[rows]
    seen = found.confidence[rows], correct(truth, predicted), strangeness, copies
    return replace(
        model, promise=fit_promise(model.promise.precision, *seen, None, job.settings.seed)
    )
