"""Says how recipes read several text columns, from the columns' sizes alone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.runtime.arrays import Doubles

# A title tells more than the body in some data and less in other data. This weight helps in both.
_OWN_WEIGHT, _ALL_OWN_WEIGHT = 0.6, 0.85  # the second is the length of all such columns together
_FOLLOWING_WEIGHT = 0.5
_MOST_LEADING = 4


def shares(corpus: Corpus) -> Doubles:
    """Returns each text column's share of the bytes."""
    sizes = corpus.inputs.cell_sizes
    totals = np.ones(1) if sizes is None else sizes.sum(axis=0)
    return np.asarray(totals / max(totals.sum(), 1))


def with_short_columns(features: Features, corpus: Corpus) -> Features:
    """Gives each column but the longest its own terms, beside those of the joined text.

    The joined text is mostly the longest column, and lets a word learned in one count in another.
    """
    sizes = shares(corpus)
    short = (sizes > 0) & (np.arange(len(sizes)) != sizes.argmax())
    if not short.any():
        return features
    weight = round(min(_OWN_WEIGHT, _ALL_OWN_WEIGHT / short.sum() ** 0.5), 2)
    return replace(features, column_weights=tuple((short * weight).tolist()))


def each_leading(features: Features, corpus: Corpus) -> dict[int, Features]:
    """Returns, by column number, features in which that column leads. A blend weighs them."""
    filled = shares(corpus) > 0
    leading = {}
    for column in np.flatnonzero(filled)[:_MOST_LEADING].tolist() if filled.sum() > 1 else ():
        weights = filled * _FOLLOWING_WEIGHT
        weights[column] = 1
        leading[column + 1] = replace(
            features, column_weights=tuple(weights.tolist()), joined=False
        )
    return leading


def within(features: Features, corpus: Corpus, share: float) -> Features | None:
    """Returns the features of only the columns with at most this share of the bytes, if any."""
    sizes = shares(corpus)
    if not (short := (sizes > 0) & (sizes <= share)).any():
        return None
    return replace(features, column_weights=tuple((short * 1.0).tolist()), joined=False)
