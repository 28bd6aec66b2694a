"""Measures how each cleaner changes accuracy, and adds the result to the patterns' advice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sortal.diagnosis.patterns.pattern import CleanerEffect, Pattern
from sortal.diagnosis.patterns.sample import Sample, Slice
from sortal.diagnosis.refits import is_slow_tree
from sortal.metrics import correct
from sortal.model.evaluation import widened
from sortal.runtime.arrays import Array, Offsets
from sortal.runtime.progress import report
from sortal.text.cleaners import CLEANERS, common_cleaners
from sortal.text.preparation import Preparation
from sortal.training.candidates import first_recipe, work
from sortal.training.comparing.paired import LEVEL, holm, paired_p
from sortal.training.search import Search

_CLEANER_FOR = {"negation": "negation", "quoted": "quotes"}
_PAIRS_UP_TO = 3_000_000  # of `work`; past it, single words on three folds
_REMOVED = {name: cleaner.removes for name, cleaner in CLEANERS.items() if cleaner.removes}


def with_cleaners_measured(sample: Sample, patterns: Sequence[Pattern]) -> list[Pattern]:
    """Adds a change to each pattern that has a cleaner, then a pattern for other common ones."""
    wanted = {_CLEANER_FOR[p.kind] for p in patterns if p.kind in _CLEANER_FOR}
    others = set(common_cleaners(sample.outcomes.inputs.texts, _REMOVED)) - wanted
    changes = _measure(sample, [name for name in CLEANERS if name in wanted | others])
    listed = [(pattern, _CLEANER_FOR.get(pattern.kind, "")) for pattern in patterns]
    for name in filter(others.__contains__, changes):
        found = Slice("cleaner", f"Texts with {_REMOVED[name]}", "", sample.cleaned_share(name) > 0)
        listed.append((sample.pattern(found, None), name))
    return [
        _with_change(sample, pattern, changes[name]) if name in changes else pattern
        for pattern, name in listed
    ]


def _measure(sample: Sample, names: list[str]) -> dict[str, CleanerEffect]:
    run = sample.outcomes.run
    if run and is_slow_tree(run.dataset):
        return {}
    refitted = run is not None and run.traffic is None
    if not refitted:  # a model that did not learn marked words cannot be given them
        names = [name for name in names if name in _REMOVED]
    if not names:
        return {}
    report("Trying cleaners")
    places, (plain, *cleaned) = (_refitted if refitted else _rescored)(sample, names)
    truth, units = sample.outcomes.truth.take(places), sample.duplicates[places]
    ones, before = np.ones(len(places)), float(correct(truth, plain).mean())
    p_values = holm([paired_p("accuracy", truth, plain, own, ones, units) for own in cleaned])
    return {
        name: CleanerEffect(name, before, float(correct(truth, own).mean()), p, p < LEVEL, refitted)
        for name, own, p in zip(names, cleaned, p_values, strict=True)
    }


def _refitted(sample: Sample, names: list[str]) -> tuple[Offsets, list[Array]]:
    """Returns some of the rows, and their predictions with no cleaner and then with each."""
    outcomes, run = sample.outcomes, sample.outcomes.run
    assert run and run.split
    search = Search(run.dataset, replace(run.examples, rows=sample.corpus.rows()), run.split)
    folds = [fold for fold in run.split.folds if np.isin(fold.held, outcomes.rows).all()]
    plain = first_recipe(search.examples)
    if work(search.examples) > _PAIRS_UP_TO:
        plain, folds = replace(plain, features=replace(plain.features, words=(1, 1))), folds[:3]
    recipes = [plain] + [
        replace(plain, features=replace(plain.features, preparation=Preparation((name,))))
        for name in names
    ]
    search.run(recipes, folds, optional=False)
    metric = outcomes.model.card.metric
    held = [search.calibration([recipe], folds, metric).predictions() for recipe in recipes]
    return np.searchsorted(outcomes.rows, held[0].rows), [own.predicted for own in held]


def _rescored(sample: Sample, names: list[str]) -> tuple[Offsets, list[Array]]:
    outcomes = sample.outcomes

    def predicted(name: str) -> Array:
        changed, every = np.flatnonzero(sample.cleaned_share(name)), outcomes.predicted.copy()
        inputs = outcomes.inputs.take(changed)
        cleaned = inputs.rewritten(CLEANERS[name])
        every[changed] = widened(outcomes.model.predict(cleaned), outcomes.truth)
        return every

    return np.arange(len(sample)), [outcomes.predicted, *map(predicted, names)]


def _with_change(sample: Sample, pattern: Pattern, change: CleanerEffect) -> Pattern:
    name = change.cleaner
    action = f"Removing {_REMOVED[name]}" if name in _REMOVED else "Marking negated words"
    whose = "a quick recipe" if change.refitted else "this model, not trained again,"
    recipes = (member.recipe for member in sample.outcomes.model.members)
    if not change.real:
        verdict = ", which may be chance."
    elif change.after < change.before:
        verdict = ". Keep them, if new texts will have them too." if name in _REMOVED else "."
    elif any(name in recipe.features.preparation.cleaners for recipe in recipes):
        verdict = ". The model already includes a recipe that does so."
    else:
        verdict = (
            ". To test it, give sortal compare the training data, its column flags and "
            f"--features ngrams --features ngrams+{name}"
        )
    measured = f"{action} takes {whose} from {change.before:.1%} to {change.after:.1%} accuracy"
    return replace(pattern, advice=f"{pattern.advice} {measured}{verdict}".strip(), change=change)
