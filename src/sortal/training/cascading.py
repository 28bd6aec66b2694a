"""Adds an encoder to a blend of n-grams: on how many rows, how deep, and for which texts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sortal.learners.logistic import Logistic
from sortal.model.cascade import Cascade
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Examples, Member, Recipe
from sortal.runtime.arrays import Array, Bools, Doubles, Floats
from sortal.runtime.progress import report
from sortal.task import Task
from sortal.task.shortlists import scores_of, shifted, shortlist
from sortal.training.blending.calibration import Calibration
from sortal.training.estimate import variance_of_mean
from sortal.training.held_out import HeldOut, HeldOutScores
from sortal.training.search import Search
from sortal.training.splitting.folds import Fold

_FIRST_TEXTS, _TEXTS_A_LABEL = 10_000, 200  # that are embedded before any gain is looked for
_ALL_FROM = 0.7  # a sample this large saves too little
_FEWEST_HELD = 6_000  # rows, where the folds in use have so many
_LEAST_GAIN = 0.05  # of the log-loss, from twice the rows; less is a tenth of a point or two
_MANY_LABELS = 10  # from here a softmax often beats the SVM, but is too slow to try at each depth
_PRICE = 0.005  # the share of the log-loss that an encoder must save to be kept
_GIVEN_UP = 0.01  # the share of mistakes that answering without the encoder may add
# Part of a mistake is added, so that a few lucky rows cannot set the cut. More rows wear it away.
_UNSEEN, _UNSEEN_SHARE = 0.3, 0.001


def first_sample(examples: Examples) -> float:
    """Returns the share of the texts that is embedded in any case."""
    wanted = max(_FIRST_TEXTS, _TEXTS_A_LABEL * len(examples.targets.labels))
    return _whole_if_near(wanted / len(np.unique(examples.draws())))


def _whole_if_near(share: float) -> float:
    return share if share < _ALL_FROM else 1.0


@dataclass(frozen=True, eq=False)
class Routing:
    """What held-out rows say of the encoder. It is worth keeping if there is a `cascade`."""

    tried: list[Recipe]
    scores: HeldOutScores  # of each of those, on the rows that were embedded
    recipe: Recipe
    calibration: Calibration  # of the n-grams' logits and that recipe's scores, as routed
    cascade: Cascade | None

    def added_to(self, model: FittedModel, member: Member) -> FittedModel:
        found = self.calibration
        return replace(
            model,
            members=(*model.members, member),
            blend=np.append(model.blend, found.blend.weights[1]),
            rule=replace(found.rule(), promise=model.promise),
            cascade=self.cascade,
        )

    def beside(self, choice: Calibration) -> Calibration:
        """Returns the choice among n-gram recipes with these in it, on the rows that both have."""
        _, theirs, own = np.intersect1d(choice.held.rows, self.scores.rows, return_indices=True)
        held = choice.held.take(theirs)
        return replace(
            choice, held=replace(held, scores=held.scores + self.scores.take(own).scores)
        )


class Router:
    def __init__(
        self, search: Search, model: FittedModel, quick: Calibration, folds: Sequence[Fold]
    ) -> None:
        """`quick` is the calibration of the model's n-grams, which were scored on `folds`."""
        self._search, self._model, self._folds = search, model, folds
        nested = quick.predictions()
        logits = nested.logits[np.searchsorted(nested.rows, quick.held.rows)]
        self._quick = replace(quick, held=replace(quick.held, scores=[logits]))

    def route(self, depths: Sequence[Recipe]) -> Routing:
        """Takes a recipe for each depth of the encoder, the shallowest first."""
        share = self._enough(depths[-1])
        tried = [_sampling(recipe, share) for recipe in depths]
        folds = self._sampled_folds(share)
        each = self._blended(tried, folds)
        depth = _shallowest_as_good(tried, each)
        if len(self._model.labels) >= _MANY_LABELS and not self._model.task.shortlisted:
            tried.append(replace(tried[depth], learner=Logistic(20)))
            each += self._blended(tried[-1:], folds)
            depth = min(depth, -1, key=lambda at: each[at].held.weights @ _losses(each[at]))
        found = each[depth]
        scores = replace(found.held, scores=[own.held.scores[1] for own in each])
        known = np.concatenate([self._search.knows_a_word(fold) for fold in folds])
        if 1 not in found.kept or (cascade := self._cascade(found, known)) is None:
            return Routing(tried, scores, tried[depth], found, None)
        routed = replace(found, routed=cascade.routed(found.held.scores[0], known))
        return Routing(tried, scores, tried[depth], routed, cascade)

    def _enough(self, recipe: Recipe) -> float:
        """Doubles the share of the texts to embed, for as long as the last doubling paid."""
        share = recipe.features.sample
        while share < 1 and self._search.deadline is None:
            both = [_sampling(recipe, share / 2), _sampling(recipe, share)]
            before, after = self._blended(both, self._sampled_folds(share))
            losses = [found.held.weights @ _losses(found) for found in (before, after)]
            if losses[1] > (1 - _LEAST_GAIN) * losses[0]:
                break
            share = _whole_if_near(2 * share)
        return share

    def _sampled_folds(self, share: float) -> Sequence[Fold]:
        """Returns the folds with a random part of their held-out rows: those that are embedded."""
        if (share := max(share, _FEWEST_HELD / len(self._quick.held))) >= 1:
            return self._folds
        chosen = self._search.examples.draws() < share
        return [replace(fold, held=fold.held[chosen[fold.held]]) for fold in self._folds]

    def _blended(self, recipes: list[Recipe], folds: Sequence[Fold]) -> list[Calibration]:
        search, quick = self._search, self._quick
        rows = np.concatenate([fold.held for fold in folds])
        recipes[-1].features.embed(search.examples.rows.take(rows))
        search.run(recipes, folds, optional=False)
        report("Blending")
        held = quick.held.take(np.isin(quick.held.rows, rows))

        def blended(recipe: Recipe) -> Calibration:
            scores = np.concatenate([search.trials[recipe, fold].scores for fold in folds])
            both = replace(held, scores=[*held.scores, scores])
            return replace(quick, held=both, price=lambda member, others: _PRICE * member)

        return list(map(blended, recipes))

    def _cascade(self, found: Calibration, known: Bools) -> Cascade | None:
        """Raises the cut until the texts above it would gain next to nothing, or gives None.

        The gain is the one that the blend's own probabilities expect. That is far steadier than a
        count of mistakes, and reads no row's label, so it does not flatter the estimate.
        """
        held, blend, task = found.held, found.blend, self._model.task
        shifts, quick = self._model.rule.shifts, held.scores[0]
        whole = Cascade(0, task.exclusive, shifts, float(blend.weights[0]), blend.bias, 1)
        lost, wrong = _regrets(task, quick, blend.logits(held.scores), shifts)
        order = np.argsort(-(margins := whole.margins(quick)))
        given_up = (held.weights * lost * known)[order].cumsum()
        if given_up[-1] <= (allowed := _GIVEN_UP * (held.weights @ wrong + held.weights.mean())):
            return None
        unseen = max(_UNSEEN - _UNSEEN_SHARE * len(held), 0) * held.weights.mean()
        sure = np.searchsorted(given_up + unseen, allowed, "right")
        cascade = replace(whole, cut=float(margins[order[sure - 1]]) if sure else 1e30)
        share = np.average(cascade.routed(quick, known), weights=held.weights + 1e-12)
        return replace(cascade, share=min(float(share), 1.0))


def _sampling(recipe: Recipe, share: float) -> Recipe:
    return replace(recipe, features=replace(recipe.features, sample=share))


def _losses(found: Calibration) -> Doubles:
    """Returns each held-out row's log-loss under the blend, and 0 where no fit knew its label."""
    held = found.held
    return held.log_losses(found.blend.logits(held.scores)) * held.learnable


def _shallowest_as_good(recipes: Sequence[Recipe], each: Sequence[Calibration]) -> int:
    """Picks among those whose log-loss is within a standard error of the lowest."""
    held, losses = each[0].held, list(map(_losses, each))
    best = min(losses, key=lambda own: held.weights @ own)
    close = (at for at, own in enumerate(losses) if _is_chance(own - best, held))
    return min(close, key=lambda at: (recipes[at].features.layers[-1], held.weights @ losses[at]))


def _is_chance(gaps: Doubles, held: HeldOut) -> bool:
    """Returns whether the gaps' mean is within its standard error. Copies count as one row."""
    mean = held.weights @ gaps / (held.weights.sum() or 1)
    return bool(mean <= variance_of_mean(gaps - mean, held.weights, held.units) ** 0.5)


def _regrets(task: Task, quick: Array, slow: Array, shifts: Floats) -> tuple[Array, Array]:
    """Returns the mistakes that `slow` expects the quick answers to add, and those of its own."""
    if task.shortlisted:
        quick = shortlist(slow["label"], scores_of(quick, slow["label"]))
        first, second = shifted(quick, shifts), shifted(slow, shifts)
        chances = task.probabilities(shortlist(slow["label"], second))
    else:
        first, second = (task.label_logits(logits) + shifts for logits in (quick, slow))
        chances = task.probabilities(second)
    if not task.exclusive:
        gaps = np.abs(2 * chances - 1)
        return (gaps * ((first > 0) != (second > 0))).sum(axis=1), (1 - gaps).sum(axis=1) / 2
    best = chances.max(axis=1)
    return best - chances[np.arange(len(best)), first.argmax(axis=1)], 1 - best
