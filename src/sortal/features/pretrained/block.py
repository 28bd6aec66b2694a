"""Builds the dense columns that pretrained vectors or a sentence encoder give a text."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sortal.errors import require
from sortal.features.corpus import Corpus, Ngrams, Rows
from sortal.features.matrix import Matrix
from sortal.features.pretrained.embedder import Layers
from sortal.features.pretrained.encoder import SentenceEncoder
from sortal.features.pretrained.row_embeddings import embed_for_training, embedded
from sortal.features.pretrained.vectors import WordVectors
from sortal.features.vocabulary import Vocabulary, fit_vocabulary
from sortal.runtime.arrays import Bools, Floats
from sortal.tables.texts import Texts
from sortal.text.preparation import Preparation

Embedding = Literal["", "vectors", "idf-vectors", "encoder"]
Pretrained = WordVectors | SentenceEncoder

_EXPLANATION_WORDS = 3_000
_FADE = 0.65  # each layer counts this much beside the next, since later ones know more
_LEAST_SPREAD = 0.2  # of the median; an encoder can have a column that is all but constant


@dataclass(frozen=True, eq=False)
class DenseBlock:
    """Centres embeddings and scales their mean squared norm to 1, to weigh as a block of terms.

    A text of which the source knows nothing gets zeros.
    """

    source: Pretrained
    preparation: Preparation
    weights: Floats | None  # of each word vector
    centre: Floats
    scale: float
    words: Vocabulary  # the commonest of the training rows, for an explanation to try
    layers: Layers = ()
    gains: Floats | None = None  # standardise the columns of layers, and weigh the layers

    @classmethod
    def fit(
        cls, rows: Rows, source: Pretrained, preparation: Preparation, idf: bool, layers: Layers
    ) -> DenseBlock:
        weights = gains = None
        if isinstance(source, WordVectors):
            weights = source.fit_weights(rows, preparation, idf)
        found = _embedded(rows, source, preparation, weights, layers)
        known = found[found.any(axis=1)]
        centre = known.sum(axis=0, dtype=np.float64) / max(len(known), 1)
        centre = centre.astype(np.float32) * (len(known) > 1)  # or it would be one text's vector
        variances = np.square(known - centre).sum(axis=0, dtype=np.float64) / max(len(known), 1)
        if layers:
            usual = np.median(variances) + 1e-12
            gains = np.sqrt(usual / np.maximum(variances, _LEAST_SPREAD**2 * usual), dtype="f")
            gains *= np.repeat(_FADE ** np.arange(len(layers))[::-1], source.width)
            variances *= gains**2
        scale = max(float(variances.sum()), 1e-6) ** -0.5
        words = fit_vocabulary(rows, Ngrams(), min_df=2, min_word_df=2, top_k=_EXPLANATION_WORDS)
        return cls(source, preparation, weights, centre, scale, words, layers, gains)

    def __len__(self) -> int:
        return len(self.centre)

    def transform(self, rows: Rows) -> Matrix:
        def compute() -> Matrix:
            found = self._embedded(rows)
            scales = found.any(axis=1, keepdims=True) * np.float32(self.scale)
            scaled = (found - self.centre) * scales
            return Matrix.from_dense(scaled if self.gains is None else scaled * self.gains)

        return rows.memo.get(self, compute)

    def knows(self, rows: Rows) -> Bools:
        return np.asarray(self._embedded(rows).any(axis=1))

    def check(self) -> None:
        width = self.source.width * max(len(self.layers), 1)
        require(self.centre.shape == (width,) and 0 < self.scale <= 1e4)
        require(self.gains is None or self.gains.shape == (width,))
        require(are_layers(self.layers))
        if isinstance(self.source, WordVectors):
            require(self.weights is not None and self.weights.shape == (len(self.source.table),))
            require(not self.layers)

    def _embedded(self, rows: Rows) -> Floats:
        return _embedded(rows, self.source, self.preparation, self.weights, self.layers)


def are_layers(numbers: Layers) -> bool:
    return all(before < after for before, after in itertools.pairwise((0, *numbers)))


def read_rows(rows: Rows, source: Pretrained, preparation: Preparation, layers: Layers) -> None:
    """Counts or embeds the rows now, ahead of the fits that would wait for it."""
    if isinstance(source, WordVectors):
        source.counts(rows.corpus, preparation)
    else:
        embed_for_training(source, _cleaned(rows.corpus, preparation), rows.indices, layers)


def _embedded(
    rows: Rows, source: Pretrained, preparation: Preparation, weights: Floats | None, layers: Layers
) -> Floats:
    if isinstance(source, SentenceEncoder):
        return embedded(source, _cleaned(rows.corpus, preparation), rows.indices, layers)
    assert weights is not None
    return source.embed(rows, preparation, weights)


def _cleaned(corpus: Corpus, preparation: Preparation) -> Texts:
    key = Texts, preparation.cleaners
    return corpus.memo.get(key, lambda: preparation.clean(corpus.inputs.texts))
