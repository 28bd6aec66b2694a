"""A recipe too costly to cross-validate is fitted once, and that member is the one saved."""

from __future__ import annotations

import logging
import time
from typing import Protocol, cast

import numpy as np

from sortal.learners.base import Head, Problem
from sortal.model.recipe import Examples, Member, Recipe
from sortal.runtime.progress import report
from sortal.tables.wording import counted, listed, printable
from sortal.training.folds import Fold
from sortal.training.search import Search, Trial


class CostlyLearner(Protocol):
    def fit_until(self, problem: Problem, held: Problem, deadline: float | None) -> Head:
        """Learns from `problem` alone, and stops when `held` or the deadline says so."""


def fit_once(search: Search, recipe: Recipe, fold: Fold) -> Member:
    """Records the fold's trial, from the member as it will be saved."""
    start, learner = time.perf_counter(), cast(CostlyLearner, recipe.learner)
    train, held = search.examples.take(fold.train), search.examples.take(fold.held)
    _announce(train, held)
    featurizer = recipe.features.fit(train.rows)
    problem = train.problem(featurizer)
    head = learner.fit_until(problem, held.problem(featurizer), search.deadline)
    member = Member(recipe, featurizer, head).for_saving()
    report("Scoring the held-out rows")
    scores, known = member.scores(held.rows), member.knows(held.rows)
    search.trials[recipe, fold] = Trial(scores, known, time.perf_counter() - start, problem.losses)
    return member


def _announce(train: Examples, held: Examples) -> None:
    log, learnt = logging.getLogger("sortal"), counted(len(train), "row")
    log.info("  Fitting once, on %s; %s held out stop and measure it", learnt, f"{len(held):,}")
    unseen = [str(train.targets.labels[at]) for at in np.flatnonzero(train.targets.support() == 0)]
    if unseen:
        log.warning(
            "  Every row of %s is among those held out, so the model cannot learn it.",
            printable(listed(unseen)),
        )
