"""Holds pretrained vectors for words or subword pieces, and sums them over a text."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.features.corpus import Corpus, Ngrams, Rows
from sortal.features.matrix import Matrix
from sortal.features.pretrained.embedder import unit_rows
from sortal.features.pretrained.quantisation import QuantisedMatrix
from sortal.features.pretrained.tokenizer import Tokenizer
from sortal.features.projection import Projection
from sortal.runtime.arrays import Floats, Hashes, Ids
from sortal.runtime.threads import checkpoint
from sortal.tables.texts import Texts
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.preparation import Preparation
from sortal.text.tokens import Tokens

_MOST_PIECES = 1 << 14  # of one text
_CONTRACTION = re.compile("(.+)n['’]t|(can)not")
NEGATIONS = Texts.from_strings(["n't", "not"])  # the first that has a vector ends a contraction


@dataclass(frozen=True, eq=False)
class WordVectors:
    """Holds vectors: the first `common` whatever the data, and the rest for words in the data."""

    name: str
    table: QuantisedMatrix
    common: int
    hashes: Hashes  # of each row's word; none where there is a tokenizer
    tokenizer: Texts  # a Model2Vec model's JSON, or no text
    splits_contractions: bool = False  # reads "don't", if it has no vector, as "do" and "n't"

    def __str__(self) -> str:
        return f"{len(self.table):,} vectors of {self.width} numbers from {self.name}"

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "vectors", "name": self.name, "rows": len(self.table), "width": self.width}

    @property
    def width(self) -> int:
        return self.table.width

    def counts(self, corpus: Corpus, preparation: Preparation) -> Matrix:
        """Returns token counts, with a row for each text and a column for each vector."""
        count = self._count_pieces if self.tokenizer else self._count_words
        return corpus.memo.get((self, preparation), lambda: count(corpus, preparation))

    def fit_weights(self, rows: Rows, preparation: Preparation, idf: bool) -> Floats:
        """Fits a weight for each word. One kept only for other rows gets 0, as in a new text."""
        found = self.counts(rows.corpus, preparation).take(rows.indices)
        columns, width = found.columns, len(self.table)
        if self.splits_contractions:  # a row may then have a column twice
            cells = np.sort(
                np.repeat(np.arange(len(found)), np.diff(found.offsets)) * width + columns
            )
            columns = (cells[np.diff(cells, prepend=-1) > 0] % width).astype(np.int32)
        frequencies = np.bincount(columns, minlength=width)
        weights = np.log((1 + len(rows)) / (1 + frequencies)) * idf + 1
        weights[self.common :] *= frequencies[self.common :] > 0
        return np.asarray(weights, np.float32)

    def embed(self, rows: Rows, preparation: Preparation, weights: Floats) -> Floats:
        """Returns the weighted mean of each text's vectors, scaled to length 1."""
        found = self.counts(rows.corpus, preparation).take(rows.indices)
        values = found.values * weights[found.columns] * self.table.steps[found.columns]
        summing = Projection(self.table.values, np.ones(self.width, np.float32))
        sums = summing.project(found.with_values(values))
        return unit_rows(sums)

    def coverage(self, tokens: Tokens) -> float:
        """Returns the share of the tokens that have a vector, for vectors of whole words."""
        return float(np.mean(self._columns(tokens).max(axis=1)[tokens.ids] >= 0))

    def check(self) -> None:
        require(0 <= self.common <= len(self.table))
        require(self.tokenizer or self.hashes.shape == (len(self.table),))

    @cached_property
    def _index(self) -> Index:
        return Index.of(self.hashes)

    @cached_property
    def _opened_tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenizer[0], len(self.table), _MOST_PIECES)

    def _count_words(self, corpus: Corpus, preparation: Preparation) -> Matrix:
        counts = corpus.counts(Ngrams(preparation=preparation))
        columns = self._columns(counts.terms.tokens).take(counts.ids, axis=0).ravel()
        kept = np.flatnonzero(columns >= 0)
        offsets, values = np.searchsorted(kept, 2 * counts.offsets), counts.counts[kept // 2]
        return Matrix(offsets, columns[kept], values.astype(np.float32), len(self.table))

    def _columns(self, tokens: Tokens) -> Ids:
        """Returns two columns for each word, or -1. Only a contraction has the second."""
        columns = np.full((len(tokens.units), 2), -1, np.int32)
        columns[:, 0] = self._index.find(tokens.hashes)
        if self.splits_contractions:
            last_letters = tokens.units.data[tokens.units.offsets[1:] - 1]
            unknown = np.flatnonzero((columns[:, 0] < 0) & (last_letters == ord("t")))
            found = map(_CONTRACTION.fullmatch, tokens.units.take(unknown))
            stems = {
                at: match[1] or match[2] for at, match in zip(unknown, found, strict=True) if match
            }
            short, long = self._index.find(hash_whole(NEGATIONS))
            own = list(stems)
            columns[own, 0] = self._index.find(hash_whole(Texts.from_strings([*stems.values()])))
            columns[own, 1] = short if short >= 0 else long
        return columns

    def _count_pieces(self, corpus: Corpus, preparation: Preparation) -> Matrix:
        tokenizer, width = self._opened_tokenizer, len(self.table)

        def cells(row: int, text: str) -> list[int]:
            checkpoint()
            ids = tokenizer.cut(text, marked=False)[0]
            return [row * width + piece for piece in ids if piece != tokenizer.unknown]

        each = itertools.starmap(cells, enumerate(preparation.clean(corpus.inputs.texts)))
        every = np.fromiter(itertools.chain.from_iterable(each), np.int64)
        distinct, counts = np.unique(every, return_counts=True)
        offsets = np.searchsorted(distinct, np.arange(len(corpus) + 1) * width)
        columns = (distinct % width).astype(np.int32)
        return Matrix(offsets, columns, counts.astype(np.float32), width)
