"""Says how recipes read several text columns, from the columns' sizes alone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.runtime.arrays import Doubles

# A title tells more than the body in some data and less in other data. This weight helps in both.
_OWN_WEIGHT, _ALL_OWN_WEIGHT = 0.6, 0.85  # the second is the length of all such columns together
_MOST_COLUMNS = 3  # that get recipes of their own


def _shares(corpus: Corpus) -> Doubles:
    """Returns each text column's share of the bytes."""
    sizes = corpus.inputs.cell_sizes
    totals = np.ones(1) if sizes is None else sizes.sum(axis=0)
    return np.asarray(totals / max(totals.sum(), 1))


def with_short_columns(features: Features, corpus: Corpus) -> Features:
    """Gives each column but the longest its own terms, beside those of the joined text.

    The joined text is mostly the longest column, and lets a word learned in one count in another.
    """
    sizes = _shares(corpus)
    short = (sizes > 0) & (np.arange(len(sizes)) != sizes.argmax())
    if not short.any():
        return features
    weight = round(min(_OWN_WEIGHT, _ALL_OWN_WEIGHT / short.sum() ** 0.5), 2)
    return replace(features, column_weights=tuple((short * weight).tolist()))


def each_leading(features: Features) -> list[Features]:
    """Varies `with_short_columns` so that each of those leads in turn."""
    weights = features.column_weights
    own = [number for number, weight in enumerate(weights, 1) if weight][:_MOST_COLUMNS]
    return [replace(features, column_weights=(*weights[: n - 1], 1.0, *weights[n:])) for n in own]


def each_alone(features: Features, corpus: Corpus, share: float) -> list[Features]:
    """Returns the features of each column that has at most this share of the bytes."""
    sizes = _shares(corpus)
    return [
        replace(features, column_weights=(*np.eye(len(sizes))[at].tolist(),), joined=False)
        for at in np.flatnonzero((sizes > 0) & (sizes <= share))[:_MOST_COLUMNS].tolist()
    ]
