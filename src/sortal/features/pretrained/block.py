"""Builds the dense columns that pretrained vectors or a sentence encoder give a text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sortal.errors import require
from sortal.features.corpus import Corpus, Ngrams, Rows
from sortal.features.matrix import Matrix
from sortal.features.pretrained.encoder import Embedded, SentenceEncoder
from sortal.features.pretrained.vectors import WordVectors
from sortal.features.vocabulary import Vocabulary, fit_vocabulary
from sortal.runtime.arrays import Bools, Floats
from sortal.text.preparation import Preparation

Embedding = Literal["", "vectors", "idf-vectors", "encoder"]
Pretrained = WordVectors | SentenceEncoder

_EXPLANATION_WORDS = 3_000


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

    @classmethod
    def fit(cls, rows: Rows, source: Pretrained, preparation: Preparation, idf: bool) -> DenseBlock:
        weights = None
        if isinstance(source, WordVectors):
            weights = source.fit_weights(rows, preparation, idf)
        found = _embedded(rows, source, preparation, weights)
        known = found.vectors[found.known]
        centre = known.sum(axis=0, dtype=np.float64) / max(len(known), 1)
        centre = centre.astype(np.float32) * (len(known) > 1)  # or it would be one text's vector
        spread = float(np.square(known - centre).sum(dtype=np.float64)) / max(len(known), 1)
        words = fit_vocabulary(rows, Ngrams(), min_df=2, min_word_df=2, top_k=_EXPLANATION_WORDS)
        return cls(source, preparation, weights, centre, max(spread, 1e-6) ** -0.5, words)

    def __len__(self) -> int:
        return len(self.centre)

    def transform(self, rows: Rows) -> Matrix:
        def compute() -> Matrix:
            found = _embedded(rows, self.source, self.preparation, self.weights)
            scales = found.known[:, None] * np.float32(self.scale)
            return Matrix.from_dense((found.vectors - self.centre) * scales)

        return rows.memo.get(self, compute)

    def knows(self, rows: Rows) -> Bools:
        return _embedded(rows, self.source, self.preparation, self.weights).known

    def check(self) -> None:
        require(self.centre.shape == (self.source.width,) and 0 < self.scale <= 1e4)
        if isinstance(self.source, WordVectors):
            require(self.weights is not None and self.weights.shape == (len(self.source.table),))


def read_rows(corpus: Corpus, source: Pretrained, preparation: Preparation) -> None:
    """Counts or embeds each row now, ahead of the fits that would wait for it."""
    if isinstance(source, WordVectors):
        source.counts(corpus, preparation)
    else:
        _encoded(corpus, source, preparation, announce=True)


def _embedded(
    rows: Rows, source: Pretrained, preparation: Preparation, weights: Floats | None
) -> Embedded:
    if isinstance(source, SentenceEncoder):
        whole = _encoded(rows.corpus, source, preparation)
        return Embedded(whole.vectors[rows.indices], whole.known[rows.indices])
    assert weights is not None
    return source.embed(rows, preparation, weights)


def _encoded(
    corpus: Corpus, encoder: SentenceEncoder, preparation: Preparation, *, announce: bool = False
) -> Embedded:
    return corpus.memo.get(
        (encoder, preparation.cleaners),
        lambda: encoder.embed(preparation.clean(corpus.inputs.texts), announce=announce),
    )
