"""Sets the confidence above which a precision holds, with 95% confidence."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sortal.features.vocabulary import Vocabulary
from sortal.metrics import Tally
from sortal.model.decisions import DecisionRule
from sortal.model.linear_kernel import KNOWN_WORD, NOVELTY
from sortal.model.promises import Promise, Shortfall
from sortal.model.repeats import AMBIGUOUS_BELOW
from sortal.model.scorer import Scorer
from sortal.runtime.arrays import Bools, Floats, Hashes
from sortal.tables.dataset import Inputs
from sortal.training.bound import RISK, fluke, lowest_among, rows_needed
from sortal.training.held_out import HeldOutPredictions
from sortal.training.level_promise import HeldOutPaths, by_level, promise_by_level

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
    keys: Hashes | None = None,
) -> DecisionRule:
    """Returns the rule with a promise that holds on new texts, on repeats and on edited copies.

    `repeated` marks the `new` rows that will really come as repeats, and `share` is that of the
    repeats among all rows. Without any, their threshold stays as it was. `keys` are what
    each training row is recognised by.
    """
    assert rule.promise is not None
    precision, table = rule.promise.precision, rule.repeats
    earlier, every, new = rule.promise.repeat_threshold, new, new.take(~repeated)

    def promise_at(precision: float) -> Promise:
        own = replace(_for_new_texts(precision, every), repeat_threshold=earlier)
        if edited is not None and own.threshold is not None:
            own = _with_edited(own, new, edited)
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
    weights = np.append((1 - share) * counts / counts.sum(), np.full(len(repeats), share))
    weights[len(new) :] /= max(len(repeats), 1)
    rule = replace(rule, promise=promise, repeats=table)
    if isinstance(new, HeldOutPaths):
        rule, accepted, held, whole = by_level(rule, new, repeats, keys, weights)
    else:
        again = promise.admits_repeats(repeats.confidence)
        accepted = whole = np.append(promise.admits(new.confidence, new.novelty), again)
        held = new.joined(repeats)
    assert rule.promise is not None
    share, short = min(float(weights @ accepted), 1.0), shortfalls(precision, held, whole)
    return replace(rule, promise=replace(rule.promise, share=share, shortfalls=short))


def _with_edited(promise: Promise, new: HeldOutPredictions, edited: HeldOutPredictions) -> Promise:
    """Raises the thresholds if the weights are too sure of near copies."""
    right = edited.right[promise.admits(edited.confidence, 0)]
    kept = right.sum() >= promise.precision * len(right)
    if edited.keeps(promise) if isinstance(edited, HeldOutPaths) else kept:
        return promise
    # The traffic as it comes: half of the edited copies were scored, so half of the rest join them.
    others = new.take(~np.isin(new.duplicates, edited.duplicates))
    traffic = edited.joined(others.take(np.arange(0, len(others), 2)))
    alone = np.arange(len(traffic), dtype=np.int32)
    return promise.at_least(_shown_by(promise.precision, replace(traffic, units=alone)))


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
    return replace(_shown_by(precision, distinct), max_novelty=limit)


def lowest_threshold(precision: float, held: HeldOutPredictions) -> float | None:
    """Returns the lowest confidence from which rows are right this often, with 95% confidence."""
    return lowest_among(precision, held.confidence, held.right, held.units)


def _shown_by(precision: float, held: HeldOutPredictions) -> Promise:
    if isinstance(held, HeldOutPaths):
        return promise_by_level(precision, held)
    return Promise(precision, lowest_threshold(precision, held))


def shortfalls(
    precision: float, held: HeldOutPredictions, accepted: Bools
) -> tuple[Shortfall, ...]:
    """Returns the labels for which a pooled promise is empty or clearly untrue, worst first."""
    taken = held.take(accepted)
    tally = Tally.of(taken.targets, taken.predicted)
    given, right = tally.predicted, tally.hits
    untrue = (given > right) & (fluke(1 - precision, given, right) <= RISK)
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
