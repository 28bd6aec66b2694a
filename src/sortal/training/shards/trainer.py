"""Trains on parts on disk: it fits, estimates, then learns the withheld rows as well."""

from __future__ import annotations

import shutil
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sortal.features.corpus import Corpus, Ngrams
from sortal.features.featurizer import Features
from sortal.learners.tree.learner import LabelTree
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Examples, Member, Recipe
from sortal.model.repeats import keys_of
from sortal.model.sketch import TextSketch
from sortal.runtime.arrays import Doubles
from sortal.tables.dataset import Dataset, Origins
from sortal.text.preparation import Preparation
from sortal.training.blending.false_alarms import check_cap
from sortal.training.candidates import first_recipe
from sortal.training.held_out import HeldOut
from sortal.training.measuring import calibrated, draft_model, measured
from sortal.training.promise import novelty_of
from sortal.training.repeats import Recurrence, copies_of, find_repeats, hides_labels
from sortal.training.run import Run
from sortal.training.settings import Settings
from sortal.training.shards.budget import freeing_promptly
from sortal.training.shards.features import Featurized
from sortal.training.shards.forest import Forest
from sortal.training.shards.intake import SAMPLE_ROWS
from sortal.training.shards.job import Job
from sortal.training.shards.rounds import Rounds
from sortal.training.shards.terms import TermLimits, merged_vocabulary
from sortal.training.size import fit_within, most_repeats, most_words, rounded, sketch_of
from sortal.training.splitting.folds import Fold, Split
from sortal.training.stakes import stakes_of
from sortal.training.traffic import Traffic

_ENOUGH_VISITS = 4_000_000  # to rows; past that, more rows do more good than more rounds
_FEW_WITHHELD = 0.03  # of the rows: they are worth one more round, or none among millions
_MANY_WITHHELD = 0.15  # of the rows: their terms are worth a new vocabulary
_CELLS_FOR_REPEATS = 50_000_000
_LEXICON_SHARE = 4  # it gets a quarter as many terms as the member may have


@dataclass(eq=False)
class ShardedRun:
    """It records what the training did."""

    run: Run  # whose rows are only the held-out ones
    measured: FittedModel  # the model that scored those, having learned none of them
    machines: int
    rounds: int = 0
    learned_held: bool = True
    cut_terms: int = 0
    cut_weights: int = 0

    def note(self, found: Featurized, fitter: Rounds | Forest) -> None:
        self.rounds, self.cut_terms = fitter.done, found.cut_terms
        self.cut_weights = fitter.cut_weights if isinstance(fitter, Forest) else 0


@dataclass(frozen=True)
class _Plan:
    """It says how the recipe is fitted, and how the withheld rows are learned afterwards."""

    recipe: Recipe
    visits: int | None  # None for a recipe that the user gave, which runs until it has settled
    once: bool  # whether the rows are so many that each is read only once
    afresh: bool  # whether the withheld rows are learned by a new fit, with its own vocabulary
    few_withheld: bool  # whether a fit without them is nearly there

    @classmethod
    def of(cls, job: Job) -> _Plan:
        intake, given = job.intake, job.settings.recipe
        recipe = given or first_recipe(job.sample())
        held, share = intake.held, intake.withheld / intake.rows
        hurried = not (given or isinstance(recipe.learner, LabelTree))
        return cls(
            recipe,
            visits=None if given else _ENOUGH_VISITS,
            once=hurried and intake.rows >= _ENOUGH_VISITS,
            # Other groups and later times bring their own terms, and pruning depends on every row.
            afresh=bool(held and (share > _MANY_WITHHELD or held.cut or job.settings.max_size)),
            few_withheld=hurried and share <= _FEW_WITHHELD,
        )

    @property
    def tree(self) -> bool:
        return isinstance(self.recipe.learner, LabelTree)


def train(job: Job, started: float) -> tuple[FittedModel, ShardedRun]:
    plan, held = _Plan.of(job), job.intake.held
    many_fits = plan.afresh or plan.tree or job.settings.max_size
    with freeing_promptly() if many_fits else nullcontext():
        draft = _draft(job)
        check_cap(draft.rule.stakes, job.held_out if held else None)
        done = ShardedRun(_run_on(job, plan.recipe), draft, job.workers.machines)
        if held is None:
            member = _within_size(job, draft, _fit_all(job, plan, done), plan.visits, False)
            model = replace(draft, members=(member,))
        else:
            model = _final_model(job, plan, _fit_and_measure(job, plan, draft, done), done)
    done.run = replace(done.run, seconds=time.monotonic() - started)
    return model, done


def _fit_all(job: Job, plan: _Plan, done: ShardedRun) -> Member:
    with job.featurized(plan.recipe.features, plan.tree, plan.once) as found:
        fitter = job.fitter(plan.recipe, found)
        member = Member(plan.recipe, found.featurizer, fitter.fit(True, plan.visits)).for_saving()
    done.note(found, fitter)
    return member


def _fit_and_measure(job: Job, plan: _Plan, draft: FittedModel, done: ShardedRun) -> FittedModel:
    """Returns the measured model. Unless it is to be fitted afresh, it goes on to the withheld."""
    with job.featurized(plan.recipe.features, plan.tree, plan.once) as found:
        fitter = job.fitter(plan.recipe, found)
        member = Member(plan.recipe, found.featurizer, fitter.fit(False, plan.visits)).for_saving()
        member = _within_size(job, draft, member, plan.visits, True)
        model, done.run = _measured(job, draft, member, done.run)
        done.measured = replace(model, members=(member,))
        done.learned_held = plan.afresh or not (plan.few_withheld and plan.once)
        if done.learned_held and not plan.afresh:
            visits = 1 if plan.few_withheld else plan.visits
            member = replace(member, head=fitter.fit(True, visits)).for_saving()
    done.note(found, fitter)
    return replace(model, members=(member,))


def _final_model(job: Job, plan: _Plan, model: FittedModel, done: ShardedRun) -> FittedModel:
    """The first fit's table must be gone by now, since there is room for only one."""
    whole = job.whole()
    if plan.afresh:
        model = replace(model, members=(_fit_all(whole, plan, done),))
    if not job.settings.recipe:
        model = rounded(model)
    if not plan.afresh:
        return model
    draft = _draft(whole)
    member = _within_size(whole, draft, model.members[0], plan.visits, True)
    return replace(model, members=(member,), lexicon=draft.lexicon)


def _run_on(job: Job, recipe: Recipe) -> Run:
    """Returns a run that is yet to be measured."""
    intake, settings, none = job.intake, job.settings, np.empty(0, np.int64)
    if intake.held is None:
        sample = job.sample()
        origins = Origins(none, intake.files)
        dataset = Dataset(sample.rows.corpus.inputs.take(none), sample.targets.take(none), origins)
        split = Split("random", (), np.empty(0, np.int32), np.empty(0, np.int32))
        tried = None if settings.effort == "quick" else split
        return Run(dataset, Examples.of(dataset), (recipe,), 0, tried)
    rows, examples = job.held_out, Examples.of(job.held, seed=settings.seed)
    split = Split(rows.split, (Fold(none, rows.rows),), rows.duplicates, rows.units)
    return Run(job.held, examples, (recipe,), 0, split)


def _within_size(
    job: Job, draft: FittedModel, member: Member, visits: int | None, measured: bool
) -> Member:
    """Returns the member, pruned if the model is too large, or will be once it is `measured`."""
    if (limit := job.settings.max_size) is None:
        return member
    tree = isinstance(member.recipe.learner, LabelTree)

    @cache
    def mass() -> Doubles:
        with job.featurized(member.featurizer) as found:
            return found.mass(job.workers, job.intake)

    def refit(member: Member, recipe: Recipe) -> Member:
        own = member.strongest(mass(), recipe.keep) if recipe.keep else member.featurizer
        with job.featurized(own, tree) as found:
            head = job.fitter(recipe, found).fit(job.intake.held is None, visits)
        if recipe.keep:
            return member.pruned_to(own, head, recipe.keep)
        return Member(recipe, own, head)

    model = replace(draft, members=(member,), card=replace(draft.card, calibrated=measured))
    if job.intake.held and not job.settings.recipe:  # as the final model will be
        model = rounded(model)
    return fit_within(model, job.sample(), limit, refit).members[0]


def _needs_lexicon(settings: Settings) -> bool:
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
    if settings.max_size is not None:
        room = sketch_of(job.sample(), settings.max_size).most
        model = replace(model, sketch=TextSketch(room) + intake.sketch)
    if not _needs_lexicon(settings):
        return model
    most = job.workers.budget.terms(len(model.bias)) // _LEXICON_SHARE
    most = min(most_words(settings.max_size) or most, most)
    limits = TermLimits(job.workers.folder / "lexicon", Ngrams(), 1, 1, most)
    words = merged_vocabulary(job.workers, intake, limits)
    shutil.rmtree(limits.folder)
    return replace(model, lexicon=words[0])


def _measured(job: Job, model: FittedModel, member: Member, run: Run) -> tuple[FittedModel, Run]:
    found = job.calibration(job.held_scores(member), model.card.metric)
    found = replace(found, stakes=model.rule.stakes)
    held = found.predictions()
    if model.promise and model.lexicon:
        held = replace(held, novelty=novelty_of(job.held.inputs, model.lexicon))
    run = replace(run, held_out=held)
    if recurrence := _repeats(job, by_form=True):
        keys = keys_of(job.held.inputs, Corpus(job.held.inputs).tokens(Preparation()))
        if hides_labels(recurrence.table, held, *keys):
            recurrence = _repeats(job, by_form=False)
    if recurrence:
        recurrence = replace(recurrence, repeated=held.rows[recurrence.table.find(*keys) >= 0])
        held = replace(held, weights=held.weights / copies_of(keys[1]))
    # Among the withheld rows, all but the held-out texts that stand alone are copies of some kind.
    copies = 1 - np.count_nonzero(copies_of(held.duplicates) == 1) / job.withholding.copies
    near = max(float(copies) - (recurrence.share if recurrence else 0), 0)
    traffic = Traffic(held, job.held.weighted, recurrence, unmeasured=near)
    return measured(calibrated(model, found), traffic), replace(run, traffic=traffic)


def _repeats(job: Job, by_form: bool) -> Recurrence | None:
    """Looks among all rows or, if they are many, a random sample, which has the common repeats."""
    intake, cut, settings = job.intake, job.withholding.cut, job.settings
    most = min(SAMPLE_ROWS, _CELLS_FOR_REPEATS / job.held.targets.outputs)
    pieces = []
    for part, kept in intake.sampled(most, settings.seed):
        (labels, weights), (groups, times) = part.labels(), part.sides()
        aside = kept if cut is None else cut.aside(groups, times)
        exact, forms = part.keys()
        columns = weights, exact, forms, exact if groups is None else groups, aside
        values = intake.labelling.targets(labels.keep(kept)).values
        pieces.append((values, *(column[kept] for column in columns)))
    values, weights, exact, forms, groups, aside = map(np.concatenate, zip(*pieces, strict=True))
    rows, kind = np.arange(len(values)), job.held_out.split
    units = alone = rows.astype(np.int32)
    if kind == "groups":
        units = np.unique(groups, return_inverse=True)[1].astype(np.int32)
    return find_repeats(
        HeldOut(rows, job.held.targets.with_values(values), weights, alone, units, kind),
        exact,
        forms if by_form else exact,
        rival=np.full(len(rows), -1),
        promised=settings.accept_precision is not None,
        newest=aside if kind == "newest" else None,
        most=most_repeats(settings.max_size),
    )
