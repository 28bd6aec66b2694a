"""Ranks rows by how doubtful their labels are, from models that never saw them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.diagnosis.audit.findings import Doubt
from sortal.learners.naive_bayes import Multinomial
from sortal.learners.svm import Svm
from sortal.model.recipe import Examples, Recipe
from sortal.runtime.arrays import Array, Bools, Doubles, Floats
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset, Targets
from sortal.task import Task
from sortal.task.many import listing
from sortal.task.shortlists import LISTED, marked, weighted_sum
from sortal.training.candidates import first_recipe, quick_recipe, work
from sortal.training.search import Search
from sortal.training.splitting.folds import Split

_SUBWORDS_UP_TO, _ONE_RECIPE_FROM_CELLS = 3_000_000, 100_000_000
_TOLERANCE = 0.2  # a closer fit ranks no better
_FEWEST_LISTED = 20
_FLAG_FROM = 4  # to one, the odds that a label is wrong
_SHARPNESS = (1.0, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0, 2.5, 3.0)
# As if this many more answers had been seen, some of them noise. A small file cannot show its own
# rate: one slip passes for a model's bad luck, and a weak model's errors for many slips.
_PRIOR_ANSWERS, _PRIOR_NOISY = 40, 2
_CELLS = 1 << 20  # of logits, that are worked on at once


def find_doubts(
    dataset: Dataset, examples: Examples, parts: Split, judged: Bools, more: list[Recipe]
) -> tuple[float | None, tuple[Doubt, ...]]:
    """Returns held-out accuracy and the most doubtful rows. Only `judged` rows are flagged."""
    if len(parts.folds) < 2:
        return None, ()
    many, search = dataset.targets.task.shortlisted, Search(dataset, examples, parts)
    recipes = [first_recipe(examples)] if many else _recipes(examples) + more
    search.run(recipes, parts.folds, optional=False)
    held = search.calibration(recipes, parts.folds, dataset.targets.task.metric).predictions()
    report("Ranking the rows")
    truth, judged = held.targets, judged[held.rows]
    noise = _LabelNoise.fit(held.logits, truth, judged, examples.seed)
    step = max(_CELLS // held.logits.shape[1], 1)
    pieces = (slice(start, start + step) for start in range(0, len(truth), step))
    weighed = [noise.weigh(held.logits[piece], truth.values[piece]) for piece in pieces]
    odds, own = map(np.concatenate, zip(*weighed, strict=True))
    right = held.right
    disputed = judged & ~right
    flagged = disputed & (noise.rate / (1 - noise.rate) * odds > _FLAG_FROM)

    listed = max(-(-len(dataset) // 10), int(flagged.sum()), _FEWEST_LISTED)
    worst = np.lexsort((-odds, ~disputed, ~flagged))[:listed]
    doubts = map(
        Doubt,
        dataset.origins.rows[held.rows[worst]].tolist(),
        truth.take(worst).answers(),
        truth.with_values(held.predicted[worst]).answers(),
        flagged[worst].tolist(),
        own[worst].tolist(),
        held.confidence[worst].tolist(),
    )
    return float(right.mean()), tuple(doubts)


def _recipes(examples: Examples) -> list[Recipe]:
    """Adds Naive Bayes to the SVMs: it averages away a few wrong labels that they would fit."""
    labels = len(examples.targets.labels)
    base = replace(quick_recipe(labels), learner=Svm(0.7, _TOLERANCE))
    if len(examples) * labels > _ONE_RECIPE_FROM_CELLS:
        return [base]
    recipes = [base, Recipe(base.features, Multinomial(0.05))]
    if work(examples) > _SUBWORDS_UP_TO:
        return recipes
    subwords = replace(base.features, words=(), subwords=(3, 4))
    return [
        Recipe(replace(subwords, idf=False), Svm(1, _TOLERANCE)),
        Recipe(subwords, Multinomial(0.02)),
        *recipes,
    ]


@dataclass(frozen=True, eq=False)
class _LabelNoise:
    """This noise model takes a share `rate` of labels as random; the rest follow the logits.

    Wrong labels flatten a calibrated model, so the logits are sharpened again. Where that explains
    the labels no better, as on clean data, the rate comes out near 0 and little is flagged.
    """

    task: Task
    labels: int
    sharpness: float
    rate: float
    yes_shares: Doubles | None  # of each label, for multi-label data

    @classmethod
    def fit(cls, logits: Floats, truth: Targets, judged: Bools, seed: int) -> _LabelNoise:
        shares = None if truth.task.exclusive else (truth.support() + 0.5) / (len(truth) + 1)
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(judged))
        labels = len(truth.labels)
        width = LISTED if truth.task.shortlisted else labels
        rows = rows[: max(_CELLS // width // (2 if shares is None else 8), 1000)]
        rates, fits = np.geomspace(1e-4, 0.4, 24), []
        for sharpness in _SHARPNESS:
            noise = cls(truth.task, labels, sharpness, 0, shares)
            own, noisy = noise._likelihoods(logits[rows], truth.values[rows])
            own, gap = own.astype(np.float32), (noisy - own).astype(np.float32)
            fits.append([np.log(own + np.float32(r) * gap).sum(dtype=np.float64) for r in rates])
        prior = _PRIOR_NOISY * np.log(rates) + (_PRIOR_ANSWERS - _PRIOR_NOISY) * np.log1p(-rates)
        # Where few rows leave the sharpness open, lean to the sharper, which flags a lone slip.
        prior = prior + 2 * np.log(_SHARPNESS)[:, None]
        best = np.unravel_index(np.argmax(prior + fits), (len(_SHARPNESS), len(rates)))
        return cls(truth.task, labels, _SHARPNESS[best[0]], float(rates[best[1]]), shares)

    def weigh(self, logits: Floats, values: Array) -> tuple[Doubles, Doubles]:
        """Returns the odds of noise, and the probability, of each row's most doubtful answer."""
        own, noisy = self._likelihoods(logits, values)
        odds = noisy * (1 - own) / np.maximum(own, 1e-300)
        worst = np.arange(len(odds)), odds.argmax(axis=1)
        return odds[worst], own[worst]

    def _likelihoods(self, logits: Floats, values: Array) -> tuple[Doubles, Doubles]:
        """Returns how likely each label, or each yes or no, is under the model and under noise."""
        task, shares = self.task, self.yes_shares
        if task.shortlisted and shares is not None:  # a given label must have a place to be judged
            logits = listing(logits, *task.pairs(values))[0]
            values, shares = marked(logits, *task.pairs(values)), shares[task.column_labels(logits)]
        sharper = weighted_sum([self.sharpness], [logits], np.zeros(1, np.float32))
        chances = task.probabilities(sharper)
        if shares is not None:
            return np.where(values, chances, 1 - chances), np.where(values, shares, 1 - shares)
        given = task.column_labels(logits) == values[:, None]
        own = chances.sum(axis=1, where=given, keepdims=True)
        unlisted = ~given.any(axis=1)  # such labels share what a shortlist leaves
        own[unlisted, 0] = np.maximum(1 - chances[unlisted].sum(axis=1), 1e-12) / self.labels
        return own, np.full_like(own, 1 / self.labels)
