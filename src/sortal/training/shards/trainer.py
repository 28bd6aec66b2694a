"""From parts on disk to a model: fit, estimate, then learn the held-out rows as well."""

from __future__ import annotations

import shutil
import time
from dataclasses import dataclass, replace

from sortal.features.corpus import Ngrams
from sortal.model.card import Promise
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Member
from sortal.runtime.arrays import Floats
from sortal.training.candidates import quick_recipe
from sortal.training.draft import draft_model
from sortal.training.measuring import measured
from sortal.training.promise import strangeness_of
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
    learned_held: bool
    cut_terms: int
    too_few: bool  # rows to hold any out


def train(job: Job, started: float) -> tuple[FittedModel, Account]:
    """A recipe that the user gave runs until it has settled, however many rows there are."""
    intake, given = job.intake, job.settings.recipe
    recipe, held = given or quick_recipe(len(intake.labelling.labels)), len(intake.held or ())
    model, visits = _draft(job), None if given else _ENOUGH_VISITS
    # Among so many rows, the few that are held out are not worth a round through all the others.
    learn_held = not held or visits is None or intake.rows < visits
    with job.chunked(recipe.features) as rows:
        rounds = job.rounds(recipe, rows)
        if held:
            head = rounds.fit(False, visits)
            model = _calibrated(job, model, Member(recipe, rows.featurizer, head))
        if learn_held:
            head = rounds.fit(True, visits)
    member = Member(recipe, rows.featurizer, head).for_saving()
    seconds, too_few = time.monotonic() - started, not held and job.settings.effort != "quick"
    done = rounds.done, job.workers.machines, held, learn_held, rows.cut_terms, too_few
    return replace(model, members=(member,)), Account(seconds, *done)


def _draft(job: Job) -> FittedModel:
    """Without a member yet, and uncalibrated."""
    intake, labelling, settings = job.intake, job.intake.labelling, job.settings
    labels, multi_label = labelling.labels, labelling.multi_label
    metric = settings.aim(multi_label)
    model = draft_model(
        labels,
        multi_label,
        intake.schema,
        rows=intake.rows,
        label_rows=labelling.rows,
        metric=metric,
        baseline=baseline(labelling, intake.rows, metric),
        balance=settings.balance,
    )
    if settings.accept_precision is None:
        return model
    most = job.workers.budget.terms(intake.outputs) // _LEXICON_SHARE
    wanted = Wanted(job.workers.folder / "lexicon", Ngrams(), 1, 1, most)
    words = merged_vocabulary(job.workers, intake, wanted)
    shutil.rmtree(wanted.folder)
    return replace(model, promise=Promise(settings.accept_precision, None, 1, 0), lexicon=words[0])


def _calibrated(job: Job, model: FittedModel, member: Member) -> FittedModel:
    """With its estimate and any threshold."""
    trial, card = job.trial(member), replace(model.card, calibrated=True)
    found = job.selection(member.recipe, trial, card.metric)
    model = replace(model, blend=found.weights, bias=found.bias, shifts=found.shifts(), card=card)

    def strangeness() -> Floats:
        assert model.lexicon is not None
        return strangeness_of(job.held.inputs, model.lexicon, trial.known)

    return measured(model, job.held, job.split, found.held_out(), strangeness, job.settings.seed)
