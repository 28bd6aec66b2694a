"""Work on one row is shared through a `Corpus`; work across rows can only see `Rows`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from sortal.runtime.arrays import Offsets
from sortal.runtime.threads import Memo
from sortal.tables.dataset import Inputs
from sortal.text.character_ngrams import count_in_texts
from sortal.text.index import Index
from sortal.text.ngrams import Counts, count_ngrams
from sortal.text.preparation import Preparation
from sortal.text.tokens import Tokens

Unit = Literal["words", "chars", "subwords"]


@dataclass(frozen=True)
class Ngrams:
    """Says what to count. `chars` and `subwords` are both character n-grams inside words.

    `subwords` takes each distinct word of a text once, and is weighted so that a word adds the
    same to a score in any text. Prediction can then look up the word and skip its n-grams.
    """

    unit: Unit = "words"
    shortest: int = 1
    longest: int = 1
    preparation: Preparation = field(default_factory=Preparation)


class Corpus:
    """Holds the inputs of a job, and tokenises and counts each at most once."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.memo = Memo()
        self._spare = False

    def __len__(self) -> int:
        return len(self.inputs)

    def rows(self, indices: Offsets | None = None) -> Rows:
        return Rows(self, np.arange(len(self)) if indices is None else indices)

    def tokens(self, preparation: Preparation) -> Tokens:
        def read() -> Tokens:
            return preparation.tokens(self.inputs.column(preparation.column))

        return self.memo.get(preparation, read)

    def counts(self, ngrams: Ngrams) -> Counts:
        counts = self.memo.get(ngrams, lambda: self._count(ngrams))
        return replace(counts, spare=True) if self._spare else counts

    @contextmanager
    def last_use(self) -> Iterator[None]:
        """Lets a block that weighs each kind of n-gram once reuse their memory, then frees all."""
        self._spare = True
        try:
            yield
        finally:
            self._spare = False
            self.memo.clear()

    def _count(self, ngrams: Ngrams) -> Counts:
        if ngrams.unit == "words":
            return count_ngrams(self.tokens(ngrams.preparation), ngrams.shortest, ngrams.longest)
        words = self.counts(Ngrams(preparation=ngrams.preparation))
        once = ngrams.unit == "subwords"
        return count_in_texts(words, ngrams.shortest, ngrams.longest, once=once)


@dataclass(frozen=True, eq=False)
class Rows:
    """Selects rows of a corpus. Recipes given the same `Rows` share what is fitted to them."""

    corpus: Corpus
    indices: Offsets
    memo: Memo = field(default_factory=Memo)

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, places: Offsets) -> Rows:
        return Rows(self.corpus, self.indices[places])

    def copies(self, preparation: Preparation) -> Offsets:
        """Returns those of `indices` whose tokens repeat an earlier row's."""
        fingerprints = self.corpus.tokens(preparation).fingerprints[self.indices]
        return np.delete(self.indices, Index(len(self)).add(fingerprints)[1])
