"""Sets the confidence above which a precision holds, with 95% confidence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sortal.features.vocabulary import Vocabulary
from sortal.metrics import Tally
from sortal.model.decisions import DecisionRule
from sortal.model.linear_kernel import KNOWN_WORD, NOVELTY
from sortal.model.promises import NEVER, LabelPromises, Promise, Shortfall
from sortal.model.repeats import AMBIGUOUS_BELOW, Repeats
from sortal.model.scorer import Scorer
from sortal.runtime.arrays import Array, Bools, Floats, Hashes
from sortal.tables.dataset import Inputs
from sortal.training import label_promises
from sortal.training.bound import RISK, fluke, lower_precisions, lowest_among, rows_needed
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
    every, new = new, new.take(~repeated)
    promise, known = rule.promise, _Repeated(rule.repeats, repeats, share)
    if (labels := promise.labels) is not None:
        labels = label_promises.for_new_texts(labels, _distinct_on_topic(every)[0])
        if edited is not None:
            labels = label_promises.for_edited_copies(labels, edited, _as_it_comes(new, edited))
        if known.table and len(repeats):
            labels = label_promises.for_repeats(labels, repeats)
        known = known.without_untested_labels(labels)
        promise = replace(promise, labels=labels)
    if (precision := promise.precision) is None:
        promise = replace(promise, max_novelty=_distinct_on_topic(every)[1])
    else:
        asked, tested = promise, known.held if known.table else repeats.take(repeats.rows[:0])
        promise = _with_reachable(
            precision, lambda own: _pooled(own, asked, every, new, edited, tested)
        )
        if promise.repeat_threshold is None:
            known = known.without_untested(precision)
    table, repeats, share = known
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
        accepted = whole = np.append(
            promise.admits(new.confidence, new.novelty) & _passes_labels(promise, new),
            promise.admits_repeats(repeats.confidence) & _passes_labels(promise, repeats, True),
        )
        held = new.joined(repeats)
    assert rule.promise is not None
    short = () if precision is None else shortfalls(precision, held, whole)
    if labels is not None:  # one with a promise of its own is spoken of under that
        promised = set(labels.promised.tolist())
        short = tuple(own for own in short if own.label not in promised)
        labels = label_promises.with_recalls(labels, held, accepted, weights)
    share = min(float(weights @ accepted), 1.0)
    promise = replace(rule.promise, share=share, shortfalls=short, labels=labels)
    return replace(rule, promise=promise)


class _Repeated(NamedTuple):
    """The table of repeats, the held-out rows that it answered, and their share of all rows.

    Where clear repeats are too few to show anything, they are left to the weights.
    """

    table: Repeats | None
    held: HeldOutPredictions
    share: float

    def without_untested(self, precision: float) -> _Repeated:
        clear = np.count_nonzero(self.held.confidence >= AMBIGUOUS_BELOW)
        return self._without_clear() if clear < _ROWS_TO_SHOW * rows_needed(precision) else self

    def without_untested_labels(self, promises: LabelPromises) -> _Repeated:
        held, precisions = self.held, promises.precisions
        clear = held.targets.with_values(held.predicted).support(held.confidence >= AMBIGUOUS_BELOW)
        unshown = np.flatnonzero(promises.repeat_thresholds == NEVER).tolist()
        few = [at for at in unshown if clear[at] < _ROWS_TO_SHOW * rows_needed(precisions[at])]
        return self._without_clear(few)

    def _without_clear(self, labels: list[int] | None = None) -> _Repeated:
        """Drops the clear repeats whose answer has one of these labels, or all of them."""
        table, held, share = self

        def kept(answers: Array, confidence: Array) -> Bools:
            other = labels is not None and ~held.targets.with_values(answers).having(labels)
            marks: Bools = (confidence < AMBIGUOUS_BELOW) | other
            return marks

        if not table:
            return self
        table = table.take(kept(table.answers, table.confidence) | table.corrected) or None
        rest = held.take(kept(held.predicted, held.confidence))
        return _Repeated(table, rest, share * len(rest) / max(len(held), 1))


def _pooled(
    precision: float,
    asked: Promise,
    every: HeldOutPredictions,
    new: HeldOutPredictions,
    edited: HeldOutPredictions | None,
    repeats: HeldOutPredictions,
) -> Promise:
    """Sets the thresholds for all accepted texts together.

    Beside labels' own promises, they must hold on the rows that those let through. That is not
    enough, since those rows were picked for being right, so they must hold on all rows too.
    """

    def passing(held: HeldOutPredictions, repeats: bool = False) -> HeldOutPredictions:
        return held.take(_passes_labels(asked, held, repeats)) if asked.labels else held

    own = _for_new_texts(precision, every)
    if asked.labels:
        own = own.at_least(_shown_by(precision, passing(_distinct_on_topic(every)[0])))
    if edited is not None and own.threshold is not None:
        own = _with_edited(own, passing(new), passing(edited))
    again = asked.repeat_threshold
    if len(repeats):
        again = lowest_threshold(precision, repeats)
        if asked.labels and again is not None:
            through = lowest_threshold(precision, passing(repeats, True))
            again = None if through is None else max(again, through)
    return replace(own, repeat_threshold=again, labels=asked.labels)


def _passes_labels(promise: Promise, held: HeldOutPredictions, repeats: bool = False) -> Any:
    return promise.admits_labels(held.targets.task, held.predicted, held.confidence, repeats)


def _with_edited(promise: Promise, new: HeldOutPredictions, edited: HeldOutPredictions) -> Promise:
    """Raises the thresholds if the weights are too sure of near copies."""
    assert promise.precision is not None
    right = edited.right[promise.admits(edited.confidence, 0)]
    kept = right.sum() >= promise.precision * len(right)
    if edited.keeps(promise) if isinstance(edited, HeldOutPaths) else kept:
        return promise
    return promise.at_least(_shown_by(promise.precision, _as_it_comes(new, edited)))


def _as_it_comes(new: HeldOutPredictions, edited: HeldOutPredictions) -> HeldOutPredictions:
    """Returns the traffic. Half of the edited copies were scored, so half of the rest join them."""
    others = new.take(~np.isin(new.duplicates, edited.duplicates))
    traffic = edited.joined(others.take(np.arange(0, len(others), 2)))
    return replace(traffic, units=np.arange(len(traffic), dtype=np.int32))


def fit_promise(precision: float, held: HeldOutPredictions) -> Promise:
    """Returns the promise with the lowest threshold that held-out new texts can show."""
    return _with_reachable(precision, lambda own: _for_new_texts(own, held))


def _with_reachable(asked: float, promise_at: Callable[[float], Promise]) -> Promise:
    """Returns the promise and, if it falls short, the highest whole per cent that accepts more."""
    if (promise := promise_at(asked)).threshold is not None:
        return promise
    for own in map(promise_at, lower_precisions(asked)):
        if own.threshold is not None or own.accepts_some > promise.accepts_some:
            return replace(promise, reachable=own.precision)
    return promise


def _for_new_texts(precision: float, held: HeldOutPredictions) -> Promise:
    distinct, limit = _distinct_on_topic(held)
    return replace(_shown_by(precision, distinct), max_novelty=limit)


def _distinct_on_topic(held: HeldOutPredictions) -> tuple[HeldOutPredictions, float]:
    """Returns one of each set of copies that is on topic, and the most novelty that is."""
    finite, limit = held.novelty[np.isfinite(held.novelty)], 0.0
    if len(finite):
        ordinary, most = np.quantile(
            finite, [_ORDINARY_SHARE, 1 - _OWN_TEXTS_DECLINED], method="higher"
        )
        limit = float(min(most, (ordinary + 1) / 2))
    shuffled = np.random.default_rng(held.seed).permutation(len(held))
    rows = shuffled[np.unique(held.duplicates[shuffled], return_index=True)[1]]
    return held.take(rows[held.novelty[rows] <= limit]), limit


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
