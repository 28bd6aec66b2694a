"""Sums up held-out rows as a `Profile`, with measures that `drift` takes of new rows too."""

from __future__ import annotations

import numpy as np

from sortal.features.corpus import Corpus, Ngrams
from sortal.metrics import Tally
from sortal.model.familiarity import known_words
from sortal.model.fitted import FittedModel
from sortal.model.profile import CELLS_A_LABEL, MOST_LABELS, MOST_ROWS, Profile, Rate
from sortal.runtime.arrays import Array, Bools, Doubles, Ids
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.text.index import Index
from sortal.text.tokens import is_punctuation
from sortal.training.estimate import variance_of_mean
from sortal.training.held_out import HeldOut, HeldOutPredictions

_UNSURE = 0.1  # of the held-out rows
_FEWEST_ROWS = 20
_SAMPLE_ROWS, _SAMPLE_BYTES = 3_000, 300_000


def profile_of(
    model: FittedModel,
    new: HeldOutPredictions,
    repeated: Bools,
    repeats: HeldOutPredictions,
    share: float,
    unknown: Rate | None,
) -> Profile | None:
    """`repeats` are a `share` of the traffic, and stand in for the `new` rows that are `repeated`.

    Every row counts alike, as it will in new traffic.
    """
    if len(new) < _FEWEST_ROWS:
        return None
    if np.count_nonzero(~repeated) >= _FEWEST_ROWS:
        new = new.take(~repeated)
    share *= bool(len(repeats))
    held, sizes = new.joined(repeats), [len(new), len(repeats)]
    weights = np.repeat(np.array([1 - share, share]) / np.maximum(sizes, 1), sizes)
    units = np.append(new.units, repeats.units + new.units.max() + 1)
    trials = float(1 / np.square(np.bincount(units, weights)).sum())
    rows = min(len(held), MOST_ROWS)
    card = model.card
    if model.task.exclusive and held.split != "newest" and not (card.teaching or card.updates):
        # All the training rows give the mix of labels better than the held-out ones do.
        truth = held.targets.values
        weights *= np.array(card.label_rows)[truth] / np.bincount(truth, weights)[truth].clip(1e-30)
    weights *= rows / weights.sum()
    tally = Tally.of(held.targets, held.predicted, weights)
    labels = np.sort(np.argsort(-tally.support[: len(model.labels)], kind="stable")[:MOST_LABELS])
    if model.task.exclusive:
        known = len(held.targets.labels)
        place_of, places = places_of(labels, known), len(labels) + (known > len(labels))
        cells = place_of[held.targets.values] * places + place_of[held.predicted]
        table = np.bincount(cells, weights, places**2).reshape(places, places)
        totals = np.array([table.sum(axis=1), table.sum(axis=0)])
    else:
        table = np.diag(tally.hits[labels])
        totals = np.array([tally.support[labels], tally.predicted[labels]])
    counts = _whole(table.ravel())
    kept = np.argsort(-counts, kind="stable")[: CELLS_A_LABEL * len(table)]
    kept = np.sort(kept[counts[kept] > 0])
    doubt = float(np.quantile(new.confidence, _UNSURE))
    unsure = rate_of(new.confidence < doubt, new.units)
    arrays = _whole(labels), _whole(totals), _whole(kept), counts[kept]
    return Profile(rows, round(trials, 1), *arrays, doubt, unsure, unknown)


def places_of(labels: Array, known: int) -> Array:
    """Returns the place in a profile of each of `known` labels."""
    places = np.full(known, len(labels))
    places[labels] = np.arange(len(labels))
    return places


def rate_of(values: Array, units: Array) -> Rate:
    """Returns the mean of values from 0 to 1. Those of one unit are not independent."""
    mean, sizes = float(values.mean()), np.bincount(units)
    variance = variance_of_mean(values - mean, np.ones(len(values)), units)
    independent = len(values) ** 2 / np.square(sizes).sum()
    if variance == 0 or independent < _FEWEST_ROWS:
        return Rate(mean, float(independent))
    return Rate(mean, float(mean * (1 - mean) / variance))


def unknown_shares(model: FittedModel, texts: Texts, units: Ids | None = None) -> Doubles | None:
    """Returns the share of each text's distinct words that the model does not know.

    For training texts, `units` makes a word unknown if only the text's own unit has it.
    """
    if (known := known_words(model)) is None:
        return None
    preparation, vocabulary = known
    counts = Corpus(Inputs(texts)).counts(Ngrams(preparation=preparation))
    terms, rows = counts.terms, np.repeat(np.arange(len(texts)), np.diff(counts.offsets))
    columns = Index.of(vocabulary.hashes[vocabulary.lengths == 1]).find(terms.hashes)
    elsewhere = np.append(vocabulary.frequencies, 0)[columns][counts.ids]
    if units is not None:
        pairs = units[rows].astype(np.int64) * len(terms) + counts.ids
        _, places, own = np.unique(pairs, return_inverse=True, return_counts=True)
        elsewhere = elsewhere - own[places]
    marks = terms.tokens.hashes[is_punctuation(terms.tokens.units)]
    words = ~np.isin(terms.hashes, marks)[counts.ids]
    unknown = np.bincount(rows, words & (elsewhere <= 0), len(texts))
    return unknown / np.maximum(np.bincount(rows, words, len(texts)), 1)


def held_out_unknown(
    model: FittedModel, texts: Texts, held: HeldOut, *, learned: bool
) -> Rate | None:
    """Measures unknown words on a sample of whole units, as if the model had learned all others."""
    order = np.lexsort((held.units, held.units % (len(held) // _SAMPLE_ROWS + 1)))[:_SAMPLE_ROWS]
    sizes = np.diff(texts.offsets)[held.rows[order]]
    order = order[sizes.cumsum() - sizes < _SAMPLE_BYTES]
    if len(order) < _FEWEST_ROWS:
        return None
    units = held.units[order]
    shares = unknown_shares(model, texts.take(held.rows[order]), units if learned else None)
    return None if shares is None else rate_of(shares, units)


def _whole(values: Array) -> Ids:
    return np.rint(values).astype(np.int32)
