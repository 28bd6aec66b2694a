"""Finds labels that are confused with each other, and labels that are predicted too often."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from sortal.diagnosis.chance import LABELS, LEVEL, log_binomial_tail
from sortal.diagnosis.patterns.pattern import Pattern
from sortal.diagnosis.patterns.sample import Sample, Slice
from sortal.metrics import AREAS, Tally, confusions, ratio
from sortal.runtime.arrays import Array, Bools, Doubles
from sortal.tables.wording import counted, listed

_LEAST_AFFINITY = 0.04  # the shares of two labels' rows that go to each other, added up
_LOOSEST = 0.3  # a cluster's mean affinity to a newcomer, beside its own strongest
_LARGEST = 6
_MOST = 1_000  # of the most confused labels are searched, since each pair of them takes memory
_LEAST_INSIDE = 0.2  # of a cluster's mistakes; with fewer, merging its labels would mend little
_LEAST_EXCESS = 1.15  # predictions of a label over its rows


def label_clusters(sample: Sample) -> Iterator[Pattern]:
    outcomes, size = sample.outcomes, len(sample.outcomes.model.labels)
    truth, predicted = outcomes.truth.take(sample.counted), outcomes.predicted[sample.counted]
    number = {label: at for at, label in enumerate(truth.labels)}
    cells = [(number[c.label], number[c.predicted], c.rows) for c in confusions(truth, predicted)]
    cells = [cell for cell in cells if cell[0] < size]
    if size < 3 or not cells:
        return
    sources, sinks, counts = np.array(cells).T
    mixed = np.bincount(sources, counts, size) + np.bincount(sinks, counts, size)
    involved = np.sort(np.argsort(-mixed, kind="stable")[: min(np.count_nonzero(mixed), _MOST)])
    inside = np.isin([sources, sinks], involved).all(axis=0)
    if not inside.any():
        return
    grid = np.zeros((len(involved),) * 2, np.float32)
    grid[*np.searchsorted(involved, [sources[inside], sinks[inside]])] = counts[inside]
    shares = ratio(grid, truth.support()[involved, None])
    log_p = _log_p_of_pairs(grid) + math.log(size * (size - 1) / LABELS)
    for cluster in _linked(shares + shares.T, log_p < math.log(LEVEL)):
        p_value = math.exp(log_p[np.ix_(cluster, cluster)].min())
        if pattern := _cluster(sample, np.sort(involved[cluster]), p_value):
            yield pattern


def _log_p_of_pairs(grid: Array) -> Doubles:
    """Tests each pair's confusions against the way that all mistakes spread over the labels."""
    lost, gained = grid.sum(axis=1), grid.sum(axis=0)
    attraction = gained + 1.0
    for _ in range(10):  # iterative scaling, since no label can take its own mistakes
        rates = lost / (attraction.sum() - attraction)
        attraction = (gained + 1) / (rates.sum() - rates + len(attraction) / attraction.sum())
    expected = np.outer(lost / (attraction.sum() - attraction), attraction)
    trials = np.add.outer(lost, lost)
    return log_binomial_tail(grid + grid.T, trials, ratio(expected + expected.T, trials))


def _linked(affinity: Array, real: Bools) -> list[list[int]]:
    """Joins the closest pairs first, while a cluster stays close on average."""
    cluster_of: dict[int, list[int]] = {}
    pairs = np.argwhere(np.triu(real & (affinity >= _LEAST_AFFINITY), 1))
    for one, other in pairs[np.argsort(-affinity[*pairs.T], kind="stable")].tolist():
        left, right = cluster_of.get(one, [one]), cluster_of.get(other, [other])
        joined = left + right
        if left is right or len(joined) > _LARGEST:
            continue
        strongest = affinity[np.ix_(joined, joined)].max()
        if affinity[np.ix_(left, right)].mean() >= max(_LOOSEST * strongest, _LEAST_AFFINITY):
            cluster_of.update(dict.fromkeys(joined, joined))
    return list({cluster[0]: cluster for cluster in cluster_of.values()}.values())


def _cluster(sample: Sample, numbers: Array, p_value: float) -> Pattern | None:
    truth, predicted = sample.outcomes.truth, sample.outcomes.predicted
    labels = tuple(truth.labels[number] for number in numbers)
    given, chosen = (truth.task.indicators(values, numbers) for values in (truth.values, predicted))
    members = truth.having(numbers)
    inside = np.asarray((given & ~chosen).any(axis=1) & (chosen & ~given).any(axis=1))
    if inside.sum() < _LEAST_INSIDE * sample.wrong[members].sum():
        return None
    wrong, rest = sample.wrong[members], sample.wrong[~members]
    way = "Check that a clear rule tells them apart. Merge them only if they mean the same."
    if len(rest) and wrong.mean() <= rest.mean():
        way = "They are wrong no more often than other labels, so they need no change."
    share = f"{inside.sum():,} of their {counted(int(wrong.sum()), 'mistake')}"
    advice = f"In {share}, one of them is predicted as another. {way}"
    found = Slice("label_cluster", f"Labels that get mixed up ({listed(labels)})", advice, members)
    return sample.pattern(found, p_value, labels, inside)


def over_predicted(sample: Sample) -> Iterator[Pattern]:
    """Yields labels that gain more rows than they lose, where an unbiased one would break even."""
    truth, predicted = sample.outcomes.truth, sample.outcomes.predicted
    tally = Tally.of(truth.take(sample.counted), predicted[sample.counted])
    gained, lost = tally.predicted - tally.hits, tally.support - tally.hits
    log_p = log_binomial_tail(gained, gained + lost, 0.5) + math.log(2 * len(gained) / LABELS)
    excessive = (log_p < math.log(LEVEL)) & (tally.predicted >= _LEAST_EXCESS * tally.support)
    card, way = sample.outcomes.model.card, "Label more of those."
    if (
        card.balance
        or card.metric not in ("accuracy", *AREAS)
        or sample.outcomes.dataset.weights is not None
    ):
        way = "Training may favour it on purpose, for its metric or weights. Check that this suits."
    for number in np.flatnonzero(excessive).tolist():
        label = truth.labels[number]
        members, has = truth.with_values(predicted).having([number]), truth.having([number])
        losers = truth.take(members & ~has).support()
        source = f", most of all from {truth.labels[losers.argmax()]}" if losers.any() else ""
        advice = (
            f"It is predicted for {counted(int(members.sum()), 'row')} and is the label of "
            f"{has.sum():,}, so it takes rows from others{source}. {way}"
        )
        found = Slice("over_predicted", f"Predicted too often ({label})", advice, members)
        yield sample.pattern(found, math.exp(log_p[number]), (label,), members & ~has)
