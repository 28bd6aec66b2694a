"""Estimates the true mix of labels from the predicted one, and the model's held-out confusions."""

from __future__ import annotations

import numpy as np

from sortal.diagnosis.drift.findings import LabelShare
from sortal.diagnosis.drift.sample import Sample
from sortal.diagnosis.drift.shares import Z, is_above
from sortal.model.fitted import FittedModel
from sortal.model.profile import MOST_LABELS, Profile
from sortal.runtime.arrays import Array, Doubles, Floats
from sortal.training.profiling import places_of

_RISK = 0.015  # of a false alarm from any label
_LEAST_CHANGE, _SMALL_POINTS, _LARGE_POINTS = 0.2, 0.005, 0.03
_ROUNDS, _ROUNDS_ON_ROWS = 500, 100
_FLOOR = 1e-3  # of a row, in every cell of the confusions


def label_mix(model: FittedModel, sample: Sample) -> tuple[LabelShare, ...]:
    values, clumps = sample.chosen.values, sample.clumps
    task, labels, profile, rows = model.task, model.labels, model.profile, len(values)
    given = task.support(values, len(labels))
    if profile is None:
        commonest = np.argsort(-given, kind="stable")[:MOST_LABELS].tolist()
        return tuple(LabelShare(labels[at], float(given[at] / rows)) for at in commonest)
    place_of, places = places_of(profile.labels, len(labels)), profile.places
    counts = given, *(task.support(values, len(labels), own) for own in (clumps, 1 / clumps))
    given, squares, distinct = (np.bincount(place_of, own, places)[:places] for own in counts)
    predicted = given / rows
    spread = (1 - predicted) ** 2 * squares + predicted**2 * (clumps.sum() - squares)
    trials = (given * (rows - given) + 1) / (spread + 1 / rows)
    trials = np.clip(trials, 1, events := np.sum(1 / clumps))
    share, error = (_exclusive if task.exclusive else _each)(profile, predicted, trials)
    low, high = np.clip([share - Z * error, share + Z * error], 0, 1)
    if sample.probabilities is not None:
        # Probabilities say more than answers do, but only as far as they are calibrated.
        finer = np.bincount(place_of, _likeliest(sample.probabilities, model), places)[:places]
        share = np.clip(finer, np.maximum(share - error, 0), share + error)
        share = np.clip(share / share.sum(), low, high)
    before = profile.totals[0] / profile.rows
    # A label can seem to fall merely because the texts with many copies belong to others.
    changed = _moved(profile, predicted, trials) & _moved(profile, distinct / events, events)
    changed &= (before < low) | (before > high)
    columns = predicted, before, share, low, high, changed
    table = list(zip(*(own.tolist() for own in columns), strict=True))
    order = np.lexsort((-np.abs(share - before), ~changed))
    return tuple(
        LabelShare(labels[profile.labels[at]], *table[at])
        for at in order[order < len(profile.labels)]
    )


def _moved(profile: Profile, predicted: Doubles, trials: Doubles | float) -> Array:
    """Returns which labels are predicted far more or less often than they should be.

    The model confuses less than its folds did, which moves a label's predicted share towards its
    true one. So anything between those two is as it should be.
    """
    least, most = np.sort(profile.totals / profile.rows, axis=0)
    risk = _RISK / (2 * profile.places if profile.places > 2 else 2)
    rose = is_above(predicted, trials, most, profile.trials, risk)
    fell = is_above(least, profile.trials, predicted, trials, risk)
    matters = np.clip(_LEAST_CHANGE * np.minimum(most, 1 - least), _SMALL_POINTS, _LARGE_POINTS)
    moved: Array = (rose & (predicted - most >= matters)) | (fell & (least - predicted >= matters))
    return moved


def _likeliest(probabilities: Floats, model: FittedModel) -> Doubles:
    """Returns the mix under which the texts are likeliest (Saerens, Latinne and Decaestecker)."""
    share = np.maximum(model.card.label_rows, 1) / model.card.rows
    odds = probabilities / share.astype(np.float32)
    for _ in range(_ROUNDS_ON_ROWS):
        each = 1 / (odds @ share.astype(np.float32))
        share = np.maximum(share * (each @ odds) / len(odds), 1e-9)
    return share


def _exclusive(profile: Profile, predicted: Doubles, trials: Doubles) -> tuple[Doubles, Doubles]:
    return _unmixed(profile.confusions() * profile.trials / profile.rows, predicted, trials)


def _each(profile: Profile, predicted: Doubles, trials: Doubles) -> tuple[Doubles, Doubles]:
    """Takes each label as its own yes or no."""
    hits = np.bincount(profile.cells // profile.places, profile.counts, profile.places)
    support, chosen = profile.totals
    rest = profile.rows - support - chosen + hits
    tables = np.maximum([[hits, support - hits], [chosen - hits, rest]], 0).transpose(2, 0, 1)
    shares = np.column_stack([predicted, 1 - predicted])
    share, error = _unmixed(tables * profile.trials / profile.rows, shares, trials[:, None])
    # Of a label that the model hardly tells from the rest, little can be said but what it was.
    before, error = support / profile.rows, error[:, 0]
    trust = 1 / (1 + (error / np.maximum(before, _LARGE_POINTS)) ** 2)
    return before + trust * (share[:, 0] - before), error


def _unmixed(confusions: Doubles, predicted: Doubles, trials: Doubles) -> tuple[Doubles, Doubles]:
    """Returns the likeliest true shares and their standard errors, for one table or a stack.

    The errors come by the delta method, from the chance in both the new and the held-out rows.
    """
    even = np.eye(confusions.shape[-1])
    confusions = confusions + _FLOOR * (even + 1 / len(even))
    support = confusions.sum(axis=-1, keepdims=True)
    rates = confusions / support
    share = (support / support.sum(axis=-2, keepdims=True)).swapaxes(-1, -2)
    seen, back = predicted[..., None, :], rates.swapaxes(-1, -2)
    for _ in range(_ROUNDS):  # expectation-maximisation, which keeps every share above 0
        share = share * ((seen / (share @ rates)) @ back)
    inverse = np.linalg.inv(rates + 1e-6 * even)
    scaled = inverse / np.sqrt(trials)[..., None]
    hedged = seen + 1 / trials[..., None, :]  # a label that was never predicted is not certain
    variance = np.maximum(hedged @ scaled**2 - (seen @ scaled) ** 2, 0)
    of_rates = np.maximum(rates @ inverse**2 - (rates @ inverse) ** 2, 0)
    variance += share**2 @ ((of_rates + even / (support + 1)) / support)
    return share[..., 0, :], np.sqrt(variance[..., 0, :])
