"""Sets the confidence above which a precision holds, with 95% confidence."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sortal.features.vocabulary import Vocabulary
from sortal.metrics import Tally
from sortal.model.decisions import DecisionRule, Promise, Shortfall
from sortal.model.linear_kernel import KNOWN_WORD, NOVELTY
from sortal.model.repeats import AMBIGUOUS_BELOW
from sortal.model.scorer import Scorer
from sortal.runtime.arrays import Array, Bools, Doubles, Floats
from sortal.tables.dataset import Inputs
from sortal.training.estimate import effective_rows
from sortal.training.held_out import HeldOutPredictions

_RISK = 0.05
_RESTART_RISK = 0.001  # a threshold that passes at this level needs no stricter one to pass first
_RISK_A_LOG = 0.0022  # what restarts add to the risk for each e-fold of the rows, by simulation
_SUREST_SHARE = 0.2
_STEPS = 100
_OWN_TEXTS_DECLINED = 0.01  # as off topic
_ORDINARY_SHARE = 0.9  # of a model's own texts; odd ones among the rest cannot switch the check off
_ROWS_TO_SHOW = 3  # times the fewest rows that could show a precision: enough to bear some errors
_ROWS_TO_MISS = 5  # of a label, before it is worth saying that none of them is accepted


def with_thresholds(
    rule: DecisionRule,
    new: HeldOutPredictions,
    repeated: Bools,
    repeats: HeldOutPredictions,
    share: float,
    edited: HeldOutPredictions | None,
) -> DecisionRule:
    """Returns the rule with a promise that holds on new texts, on repeats and on edited copies.

    `repeated` marks the `new` rows that will really come as repeats, and `share` is that of the
    repeats among all rows. Without any, their threshold stays as it was.
    """
    assert rule.promise is not None
    precision, table = rule.promise.precision, rule.repeats
    earlier, every, new = rule.promise.repeat_threshold, new, new.take(~repeated)

    def promise_at(precision: float) -> Promise:
        own = replace(_for_new_texts(precision, every), repeat_threshold=earlier)
        if edited is not None and own.threshold is not None:
            own = replace(own, threshold=_with_edited(own, new, edited))
        if table and len(repeats):
            own = replace(own, repeat_threshold=lowest_threshold(precision, repeats))
        return own

    promise = _with_reachable(precision, promise_at)
    if table and promise.repeat_threshold is None:
        # Where clear repeats are too few to show anything, they are left to the weights.
        clear = repeats.confidence >= AMBIGUOUS_BELOW
        if np.count_nonzero(clear) < _ROWS_TO_SHOW * rows_needed(precision):
            table = table.take((table.confidence < AMBIGUOUS_BELOW) | table.corrected) or None
            share, repeats = (
                share * float(np.mean(~clear)) if len(clear) else 0,
                repeats.take(~clear),
            )
    counts = np.ones(len(new))
    if edited is not None:  # near copies come as such, and each that was scored stands for two
        new = new.take(~np.isin(new.duplicates, edited.duplicates)).joined(edited)
        counts = np.repeat([1, 2], [len(new) - len(edited), len(edited)])
    taken = promise.admits(new.confidence, new.novelty), promise.admits_repeats(repeats.confidence)
    parts = zip((1 - share, share), taken, (counts, None), strict=True)
    shares = (part * np.average(own, weights=each) for part, own, each in parts if len(own))
    accepted = min(float(sum(shares)), 1.0)
    short = shortfalls(precision, new.joined(repeats), np.concatenate(taken))
    return replace(rule, promise=replace(promise, share=accepted, shortfalls=short), repeats=table)


def _with_edited(
    promise: Promise, new: HeldOutPredictions, edited: HeldOutPredictions
) -> float | None:
    """Returns the threshold, raised if the weights are too sure of near copies."""
    taken = promise.admits(edited.confidence, 0)
    if edited.right[taken].sum() >= promise.precision * taken.sum():
        return promise.threshold
    # The traffic as it comes: half of the edited copies were scored, so half of the rest join them.
    others = new.take(~np.isin(new.duplicates, edited.duplicates))
    traffic = edited.joined(others.take(np.arange(0, len(others), 2)))
    alone = np.arange(len(traffic), dtype=np.int32)
    raised = lowest_threshold(promise.precision, replace(traffic, units=alone))
    return None if raised is None else max(raised, promise.threshold or 0)


def fit_promise(precision: float, held: HeldOutPredictions) -> Promise:
    """Returns the promise with the lowest threshold that held-out new texts can show."""
    return _with_reachable(precision, lambda own: _for_new_texts(own, held))


def _with_reachable(asked: float, promise_at: Callable[[float], Promise]) -> Promise:
    """Returns the promise and, if it falls short, the highest whole per cent that accepts more."""
    if (promise := promise_at(asked)).threshold is not None:
        return promise
    lower = (promise_at(cents / 100) for cents in range(math.ceil(asked * 100 - 1e-9) - 1, 49, -1))
    for own in lower:
        if own.threshold is not None or own.accepts_some > promise.accepts_some:
            return replace(promise, reachable=own.precision)
    return promise


def _for_new_texts(precision: float, held: HeldOutPredictions) -> Promise:
    finite, limit = held.novelty[np.isfinite(held.novelty)], 0.0
    if len(finite):
        ordinary, most = np.quantile(
            finite, [_ORDINARY_SHARE, 1 - _OWN_TEXTS_DECLINED], method="higher"
        )
        limit = float(min(most, (ordinary + 1) / 2))
    shuffled = np.random.default_rng(held.seed).permutation(len(held))
    rows = shuffled[np.unique(held.duplicates[shuffled], return_index=True)[1]]
    distinct = held.take(rows[held.novelty[rows] <= limit])
    return Promise(precision, lowest_threshold(precision, distinct), limit)


def lowest_threshold(precision: float, held: HeldOutPredictions) -> float | None:
    """Returns the lowest confidence from which rows are right this often, with 95% confidence.

    Thresholds are tested from strict to lenient and the first failure ends the search, so that the
    tests share one risk. A few confident errors would end it at once. So it starts from the most
    lenient threshold that passes at a far smaller risk, if that is past the usual start.
    """
    if not (rows := len(held)):
        return None
    order = np.argsort(-held.confidence, kind="stable")
    confidence, errors = held.confidence[order], np.cumsum(~held.right[order])
    worth = 1.0  # of a row, where rows of one customer or thread err together
    if len(np.unique(held.units)) < rows:
        worth = effective_rows(held.right, np.ones(rows), held.units) / rows
    # A threshold cannot fall between rows of equal confidence.
    sizes = np.searchsorted(-confidence, -confidence, side="right")
    chances = _fluke(precision, sizes * worth, errors[sizes - 1] * worth)
    restart = int(sizes[chances <= _RESTART_RISK].max(initial=0))

    span = rows * worth / rows_needed(precision, _RESTART_RISK)
    risk = _RISK - _RISK_A_LOG * np.log(max(span, 1))
    counts = np.arange(1, rows + 1)
    tolerant = counts[_fluke(precision, counts * worth, worth) <= risk]  # of one error
    start = min(max(tolerant.min(initial=rows), _SUREST_SHARE * rows, restart), rows)
    steps = np.linspace(start, rows, _STEPS).astype(int)
    last = steps[np.logical_and.accumulate(chances[steps - 1] <= risk)].max(initial=restart)
    return float(confidence[last - 1]) if last else None


def shortfalls(
    precision: float, held: HeldOutPredictions, accepted: Bools
) -> tuple[Shortfall, ...]:
    """Returns the labels for which a pooled promise is empty or clearly untrue, worst first."""
    taken = held.take(accepted)
    tally = Tally.of(taken.targets, taken.predicted)
    given, right = tally.predicted, tally.hits
    untrue = (given > right) & (_fluke(1 - precision, given, right) <= _RISK)
    empty = (given == 0) & (held.targets.support() >= _ROWS_TO_MISS) & accepted.any()
    labels = np.flatnonzero(untrue | empty)
    labels = labels[
        np.argsort(np.where(empty, 2, tally.per_label("precision"))[labels], kind="stable")
    ]
    return tuple(Shortfall(at, int(given[at]), int(right[at])) for at in labels.tolist())


def novelty_of(held: Inputs, lexicon: Vocabulary) -> Floats:
    """Returns how unfamiliar each text's words are: infinite if the lexicon has none of them."""
    none = np.zeros(1, np.float32)
    evidence = Scorer([], none[:0], none, lexicon).score(held)[1]
    return np.where(evidence[:, KNOWN_WORD] > 0, evidence[:, NOVELTY], np.float32(np.inf))


def rows_needed(precision: float, risk: float = _RISK) -> int:
    """Returns the fewest held-out rows, all right, that could show this precision."""
    return int(np.ceil(np.log(risk) / np.log(precision)))


def _fluke(precision: float, rows: Array, errors: Array | float) -> Doubles:
    """Returns the exact binomial chance of so few errors, were the precision no better."""
    from scipy.special import betainc

    chances: Doubles = betainc(np.maximum(rows - errors, 1e-9), errors + 1, precision)
    return chances
