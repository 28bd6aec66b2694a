"""Names every column. Unlike a vocabulary, this spells rare terms, so it is never saved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.features.corpus import Corpus, Unit
from sortal.features.featurizer import TermBlock
from sortal.features.vocabulary import joined_units
from sortal.runtime.arrays import Array, Ids
from sortal.tables.texts import Texts


@dataclass(frozen=True, eq=False)
class TermNames:
    unit: Unit
    parts: Ids  # a row for each column: indices into `units`, padded with -1
    units: Texts

    @classmethod
    def of(cls, block: TermBlock, corpus: Corpus) -> TermNames:
        """Finds a block's terms in `corpus`, which must be the one that it was fitted to."""
        terms = corpus.counts(block.ngrams).terms
        term_of = np.empty(len(block) + 1, np.int64)  # the last takes the terms without a column
        term_of[block.vocabulary.columns(terms)] = np.arange(len(terms))
        return cls(block.ngrams.unit, terms.parts(term_of[:-1]), terms.tokens.units)

    def spell(self) -> Array:
        return joined_units(self.parts, self.units, " " if self.unit == "words" else "")
