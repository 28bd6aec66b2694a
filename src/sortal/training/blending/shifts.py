"""Moves the decision boundaries to where a metric is best. Probabilities stay as they are."""

from __future__ import annotations

import numpy as np

from sortal.metrics import Tally, answer_metric, ratio
from sortal.runtime.arrays import Array, Bools, Doubles, Floats
from sortal.runtime.kernels import kernel
from sortal.tables.dataset import Targets
from sortal.task.shortlists import marked

_ADJUSTMENTS = np.array([0, 0.25, 0.5, 0.75, 1, -0.25, -0.5])  # towards rare labels, mildest first
_CUTS = np.linspace(-4, 2, 61)  # logits above which a label is given
_LONG_TAIL = np.log(20)  # three labels in four are so much rarer than the commonest
_TRUSTED_ROWS = 50  # a label with this many rows sets half of its own cut


def fit_shifts(
    logits: Floats, targets: Targets, weights: Doubles, support: Array, metric: str, balance: bool
) -> Floats:
    """Returns a shift for each label's logit. `support` is each label's share of all rows."""
    metric = answer_metric(metric, targets.task)
    if targets.task.shortlisted and not targets.task.exclusive:
        return np.full(len(targets.labels), -_one_threshold(logits, targets, weights), np.float32)
    if not targets.task.exclusive:
        return -_thresholds(logits, targets, weights, metric, balance).astype(np.float32)
    # No label is favoured more than one with a single row, nor at all if it has no weight.
    least = 1 / max(len(targets), 1)
    shares = np.maximum(support, least)
    rarity: Floats = np.log(shares.max() / shares).astype(np.float32)
    rarity[support == 0] = 0
    # The log-loss holds a long tail down as a whole, which costs accuracy in the close calls.
    metric = "macro_f1" if balance and not metric.startswith("macro") else metric
    if not (metric.startswith("macro") or np.quantile(rarity, 0.25) > _LONG_TAIL):
        return np.zeros_like(rarity)
    scores = [
        Tally.of(targets, targets.task.choose(logits, adjustment * rarity)[0], weights).score(
            metric
        )
        for adjustment in _ADJUSTMENTS.astype(np.float32)
    ]
    return np.asarray(rarity * np.float32(_ADJUSTMENTS[np.argmax(scores)]))


def _one_threshold(listed: Array, targets: Targets, weights: Doubles) -> float:
    """Finds the threshold with the best micro F1, for shortlists."""
    right, scores = marked(listed, *targets.task.pairs(targets.values)), listed["score"].copy()
    if not targets.bare().any():  # the likeliest label is then given in any case
        scores[:, 0] = np.inf
    passed = np.searchsorted(_CUTS, scores).ravel()
    chosen, hits = (
        np.bincount(passed, (weights[:, None] * own).ravel(), len(_CUTS) + 1)[::-1].cumsum()[-2::-1]
        for own in (np.ones_like(right), right)
    )
    return float(_CUTS[_middle_of_best(ratio(hits, chosen + targets.support(weights).sum()))])


def _thresholds(
    logits: Floats, targets: Targets, weights: Doubles, metric: str, balance: bool
) -> Doubles:
    """Finds one threshold for all labels; for an average over labels, each leans to its best."""
    labels = len(targets.labels)
    if metric == "accuracy" and not balance:
        trials = _CUTS[25:50:2]
        exact = [Tally.of(targets, logits > cut, weights).accuracy for cut in trials]
        return np.full(labels, trials[_middle_of_best(np.array(exact))])
    grids = np.zeros((2, len(_CUTS) + 1, labels))
    _count_by_cut(logits, targets.values, weights, _CUTS[0], _CUTS[1] - _CUTS[0], grids)
    chosen, hits = grids[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1:]  # each is cuts by labels
    support = targets.support(weights)
    tallies = [Tally(h, support, c, 0, targets.task) for h, c in zip(hits, chosen, strict=True)]
    metric = "macro_f1" if balance else metric
    common = _CUTS[_middle_of_best(np.array([tally.score(metric) for tally in tallies]))]
    if metric == "micro_f1":
        return np.full(labels, common)
    each = np.array([tally.per_label(metric.split("_")[1]) for tally in tallies])
    own = _CUTS[[_middle_of_best(column) for column in each.T]]
    trust = support / (support + _TRUSTED_ROWS)
    return np.asarray(common + trust * (own - common))


@kernel
def _count_by_cut(
    logits: Floats, truth: Bools, weights: Doubles, first: float, step: float, grids: Doubles
) -> None:
    """Sums the weight of all rows, then of the true ones, by thresholds passed and by label."""
    for row in range(len(logits)):
        for label in range(logits.shape[1]):
            passed = np.int64(np.ceil((logits[row, label] - first) / step))
            passed = min(max(passed, 0), grids.shape[1] - 1)
            grids[0, passed, label] += weights[row]
            grids[1, passed, label] += weights[row] * truth[row, label]


def _middle_of_best(scores: Doubles) -> int:
    """Returns the middle of the best scores. With few rows they form a plateau with poor edges."""
    best = np.flatnonzero(scores >= scores.max() * 0.995)
    return int(best[len(best) // 2])
