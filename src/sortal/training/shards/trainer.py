"""Trains on parts on disk: it fits, estimates, then learns the withheld rows as well."""

from __future__ import annotations

import shutil
import time
from dataclasses import dataclass, replace

import numpy as np

from sortal.features.corpus import Corpus, Ngrams
from sortal.features.featurizer import Features
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Member
from sortal.model.repeats import keys_of
from sortal.text.preparation import Preparation
from sortal.training.blending.false_alarms import check_cap
from sortal.training.candidates import quick_recipe
from sortal.training.held_out import HeldOut
from sortal.training.measuring import calibrated, draft_model, measured
from sortal.training.promise import novelty_of
from sortal.training.repeats import Recurrence, copies_of, find_repeats, hides_labels
from sortal.training.settings import Settings
from sortal.training.shards import spill
from sortal.training.shards.job import Job
from sortal.training.shards.terms import TermLimits, merged_vocabulary
from sortal.training.stakes import stakes_of
from sortal.training.traffic import Traffic

_ENOUGH_VISITS = 4_000_000  # to rows; past that, more rows do more good than more rounds
_FEW_WITHHELD = 0.03  # of the rows: they are worth one more round, or none among millions
_MANY_WITHHELD = 0.15  # of the rows: their terms are worth a new vocabulary
_ROWS_FOR_REPEATS, _CELLS_FOR_REPEATS = 200_000, 50_000_000
_LEXICON_SHARE = 4  # it gets a quarter as many terms as the member may have


@dataclass(frozen=True)
class ShardedRun:
    """It records what the training did."""

    seconds: float
    rounds: int
    machines: int
    held_rows: int
    learned_held: bool
    cut_terms: int
    too_few: bool  # rows to hold any out


def train(job: Job, started: float) -> tuple[FittedModel, ShardedRun]:
    """A recipe that the user gave runs until it has settled, however many rows there are."""
    intake, given = job.intake, job.settings.recipe
    recipe, held = given or quick_recipe(len(intake.labelling.labels)), len(intake.held or ())
    model, visits = _draft(job), None if given else _ENOUGH_VISITS
    check_cap(model.rule.stakes, job.held_out if held else None)
    share = intake.withheld / intake.rows
    learn_held = not held or visits is None or intake.rows < visits or share > _FEW_WITHHELD
    with job.chunked(recipe.features) as rows:
        rounds = job.rounds(recipe, rows)
        if held:
            head = rounds.fit(False, visits)
            model = _measured(job, model, Member(recipe, rows.featurizer, head))
        if learn_held and share <= _MANY_WITHHELD:
            # The fit is nearly there if it lacks only a few rows, so one round will do.
            head = rounds.fit(True, 1 if held and visits and share <= _FEW_WITHHELD else visits)
    if share > _MANY_WITHHELD:
        whole = replace(job, intake=replace(intake, held=None, withheld=0, withheld_support=0))
        del rows, rounds, head  # there is room for only one vocabulary
        with whole.chunked(recipe.features) as rows:
            head = (rounds := whole.rounds(recipe, rows)).fit(True, visits)
        model = replace(model, lexicon=_draft(whole).lexicon)
    member = Member(recipe, rows.featurizer, head).for_saving()
    seconds, too_few = time.monotonic() - started, not held and job.settings.effort != "quick"
    done = rounds.done, job.workers.machines, held, learn_held, rows.cut_terms, too_few
    return replace(model, members=(member,)), ShardedRun(seconds, *done)


def needs_lexicon(settings: Settings) -> bool:
    """Returns whether the model must list its words: for a promise, or as its member does not."""
    own = settings.recipe.features if settings.recipe else Features()
    listed = own.words[:1] == (1,) and not own.chars and not own.preparation.lemmas
    return settings.accept_precision is not None or not listed


def _draft(job: Job) -> FittedModel:
    """Returns the model without a member or a calibration."""
    intake, labelling, settings = job.intake, job.intake.labelling, job.settings
    rows = intake.rows, labelling.rows
    stakes = stakes_of(settings, labelling.labels, labelling.totals.task)
    model = draft_model(labelling.labels, intake.schema, *rows, labelling.totals, settings, stakes)
    model = replace(model, sketch=intake.sketch)
    if not needs_lexicon(settings):
        return model
    most = job.workers.budget.terms(intake.outputs) // _LEXICON_SHARE
    limits = TermLimits(job.workers.folder / "lexicon", Ngrams(), 1, 1, most)
    words = merged_vocabulary(job.workers, intake, limits)
    shutil.rmtree(limits.folder)
    return replace(model, lexicon=words[0])


def _measured(job: Job, model: FittedModel, member: Member) -> FittedModel:
    found = job.calibration(job.held_scores(member), model.card.metric)
    found = replace(found, stakes=model.rule.stakes)
    held = found.predictions()
    if model.promise and model.lexicon:
        held = replace(held, novelty=novelty_of(job.held.inputs, model.lexicon))
    if recurrence := _repeats(job, by_form=True):
        keys = keys_of(job.held.inputs, Corpus(job.held.inputs).tokens(Preparation()))
        if hides_labels(recurrence.table, held, *keys):
            recurrence = _repeats(job, by_form=False)
    if recurrence:
        recurrence = replace(recurrence, repeated=held.rows[recurrence.table.find(*keys) >= 0])
        held = replace(held, weights=held.weights / copies_of(keys[1]))
    # Among the withheld rows, all but the held-out texts that stand alone are copies of some kind.
    copies = 1 - np.count_nonzero(copies_of(held.duplicates) == 1) / job.intake.withheld
    near = max(float(copies) - (recurrence.share if recurrence else 0), 0)
    traffic = Traffic(held, job.held.weighted, recurrence, unmeasured=near)
    return measured(calibrated(model, found), traffic)


def _repeats(job: Job, by_form: bool) -> Recurrence | None:
    """Looks among all rows or, if they are many, a random sample, which has the common repeats."""
    intake, random = job.intake, np.random.default_rng(job.settings.seed)
    rate = min(_ROWS_FOR_REPEATS, _CELLS_FOR_REPEATS / intake.outputs) / intake.rows
    pieces = []
    for part in intake.parts:
        (labels, weights), kept = part.labels(), random.random(part.rows) < rate
        values = intake.labelling.targets(labels.keep(kept)).values
        pieces.append(
            (values, weights[kept], *(own[kept] for own in spill.load(part.file("forms"))))
        )
    values, weights, exact, forms = map(np.concatenate, zip(*pieces, strict=True))
    rows = np.arange(len(values))
    alone = rows.astype(np.int32)
    sample = HeldOut(rows, job.held.targets.with_values(values), weights, alone, alone)
    rival, promised = np.full(len(rows), -1), job.settings.accept_precision is not None
    return find_repeats(sample, exact, forms if by_form else exact, rival=rival, promised=promised)
