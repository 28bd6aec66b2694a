"""Sets the confidence above which a precision holds, with 95% confidence."""

from __future__ import annotations

import numpy as np

from sortal.features.vocabulary import Vocabulary
from sortal.model.decisions import Promise
from sortal.model.linear_kernel import NOVELTY
from sortal.model.scorer import Scorer
from sortal.runtime.arrays import Array, Bools, Doubles, Floats
from sortal.tables.dataset import Inputs
from sortal.training.estimate import effective_rows
from sortal.training.held_out import HeldOutPredictions

_RISK = 0.05
_SUREST_SHARE = 0.2
_STEPS = 100
_OWN_TEXTS_DECLINED = 0.01  # as off topic


def fit_promise(precision: float, held: HeldOutPredictions) -> Promise:
    """Returns the promise with the lowest threshold that the rows can show.

    Thresholds are tested from strict to lenient and the first failure ends the search, so that
    all the tests together run one risk of 5%.
    """
    confidence, right, novelty = held.confidence, held.right, held.novelty
    finite = novelty[np.isfinite(novelty)]
    limit = 0.0
    if len(finite):
        limit = float(np.quantile(finite, 1 - _OWN_TEXTS_DECLINED, method="higher"))
    shuffled = np.random.default_rng(held.seed).permutation(len(right))
    rows = shuffled[np.unique(held.duplicates[shuffled], return_index=True)[1]]
    rows = rows[novelty[rows] <= limit]
    rows = rows[np.argsort(-confidence[rows], kind="stable")]
    worth = 1.0  # of a row, where rows of one customer or thread err together
    if len(np.unique(held.units[rows])) < len(rows):
        worth = effective_rows(right[rows], np.ones(len(rows)), held.units[rows]) / len(rows)

    sizes = np.arange(1, len(rows) + 1)
    tolerant = sizes[_holds(precision, sizes * worth, worth)]  # of one error
    start = min(max(tolerant.min(initial=len(rows)), _SUREST_SHARE * len(rows)), len(rows))
    threshold = None
    if len(rows):
        cuts = confidence[rows][np.linspace(start, len(rows), _STEPS).astype(int) - 1]
        accepted = np.searchsorted(-confidence[rows], -cuts, side="right")
        errors = np.cumsum(~right[rows])[accepted - 1]
        passed = np.logical_and.accumulate(_holds(precision, accepted * worth, errors * worth))
        threshold = float(cuts[passed][-1]) if passed[0] else None
    admitted = Promise(precision, threshold, limit, 0).admits(confidence, novelty)
    return Promise(precision, threshold, limit, float(admitted.mean()))


def novelty_of(held: Inputs, lexicon: Vocabulary, known: Bools) -> Floats:
    """As `fit_promise` takes it. `known` says which texts have a feature that the model knows."""
    none = np.zeros(1, np.float32)
    evidence = Scorer([], none[:0], none, lexicon).score(held)[1]
    return np.where(known, evidence[:, NOVELTY], np.float32(np.inf))


def rows_needed(precision: float) -> int:
    """The fewest held-out rows, all right, that could show this precision."""
    return int(np.ceil(np.log(_RISK) / np.log(precision)))


def _holds(precision: float, rows: Array, errors: Array | float) -> Bools:
    """The exact binomial test: would so few errors be a fluke, were the precision no better?"""
    from scipy.special import betainc

    chance: Doubles = betainc(np.maximum(rows - errors, 1e-9), errors + 1, precision)
    return chance <= _RISK
