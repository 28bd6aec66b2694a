"""Samples a pool, and links each text to its nearest neighbours."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from sortal.features.corpus import Corpus, Rows
from sortal.features.featurizer import Features
from sortal.features.matrix import Matrix
from sortal.runtime.arrays import Floats, Hashes, Ids, Offsets
from sortal.runtime.progress import report
from sortal.runtime.threads import Memo, checkpoint, parallel_map
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.text.hashing import hash_whole
from sortal.training.splitting.duplicates import find_duplicates
from sortal.training.teaching.spaces import READ_CHARACTERS

_MOST_ROWS, _MOST_BYTES = 20_000, 2_500_000  # about a minute of embedding on two cores
_TEXTS_A_HASH = 50_000
_NEIGHBOURS = 10
_BLOCK = 512


def text_keys(texts: Texts) -> Hashes:
    """Hashes in parts, since the code points of a million texts would take a gigabyte."""
    starts = range(0, len(texts) + 1, _TEXTS_A_HASH)
    parts = (Texts.joined([texts.slice(at, at + _TEXTS_A_HASH)]) for at in starts)
    return np.concatenate(list(map(hash_whole, parts)))


def sampled_rows(texts: Texts) -> Offsets:
    """Returns distinct texts in the order of their hashes, so that growth changes little."""
    rows = np.unique(text_keys(texts), return_index=True)[1]
    rows = rows[~texts.blank()[rows]][:_MOST_ROWS]
    sizes = np.minimum(np.diff(texts.offsets)[rows], READ_CHARACTERS)
    return rows[sizes.cumsum() <= _MOST_BYTES]


class Sample:
    """A sample is the texts that a teacher sees, labelled or not. It holds no label."""

    def __init__(self, corpus: Corpus, vectors: Floats) -> None:
        self.corpus, self.vectors, self.memo = corpus, vectors, Memo()
        self._rows = corpus.rows()

    def __len__(self) -> int:
        return len(self.vectors)

    def joined(self, inputs: Inputs, vectors: Floats) -> Sample:
        every = Inputs.joined([self.corpus.inputs, inputs])
        return Sample(Corpus(every), np.vstack([self.vectors, vectors]))

    @cached_property
    def duplicates(self) -> Ids:
        return find_duplicates(self.corpus)

    @cached_property
    def graph(self) -> Any:
        """A sparse matrix that averages over each text's neighbours."""
        from scipy.sparse import csr_array

        report("Finding each text's neighbours")
        vectors, count = self.vectors, min(_NEIGHBOURS + 1, len(self))

        def nearest(start: int) -> Offsets:
            checkpoint()
            likeness = vectors[start : start + _BLOCK] @ vectors.T
            return np.argpartition(likeness, -count, axis=1)[:, -count:].copy()

        ends = np.concatenate(parallel_map(nearest, range(0, len(self), _BLOCK))).ravel()
        starts = np.repeat(np.arange(len(self)), count)
        # A text of which nothing is known is near no other, and keeps its own scores.
        linked = np.einsum("ij,ij->i", vectors, vectors) > 0
        weights = np.where(starts == ends, 1e-3, linked[starts] & linked[ends]).astype(np.float32)
        links = csr_array((weights, (starts, ends)), shape=(len(self),) * 2)
        links = links + links.T
        return csr_array(links / np.maximum(links.sum(axis=1), np.float32(1e-6))[:, None])

    def terms(self, features: Features) -> Matrix:
        rows: Rows = self._rows
        return features.fit(rows).transform(rows)
