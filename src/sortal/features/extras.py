"""Encodes columns that are not text as features beside the text's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.errors import require
from sortal.features.corpus import Corpus, Rows
from sortal.features.matrix import Matrix
from sortal.features.privacy import count_digits, may_spell
from sortal.runtime.arrays import Doubles, Hashes
from sortal.tables.texts import Texts
from sortal.text.characters import fold
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.preparation import Preparation

_KNOTS = 9
# A text's features have a length of 1; a column counts for about as much as a few of its words.
VALUE = np.float32(0.5)


@dataclass(frozen=True, eq=False)
class Categories:
    """One-hot encodes the values seen in training, "missing" too. Other values get zeros."""

    name: str
    hashes: Hashes  # sorted
    spellings: Texts  # empty for a value of one text only, or a number that few texts share

    @classmethod
    def fit(cls, name: str, rows: Rows) -> Categories:
        found = _value_hashes(rows.corpus, name)[rows.indices]
        hashes, firsts, value_of = np.unique(found, return_index=True, return_inverse=True)
        originals = ~np.isin(rows.indices, rows.copies(Preparation()))
        texts = np.bincount(value_of[originals], minlength=len(hashes))
        values = rows.corpus.inputs.categories[name].take(rows.indices[firsts])
        each = np.arange(len(values), dtype=np.int32)[:, None]
        spelled = may_spell(texts, each, count_digits(values)).tolist()
        spellings = [_plain(values[at]) if common else "" for at, common in enumerate(spelled)]
        return cls(name, hashes, Texts.from_strings(spellings))

    def __len__(self) -> int:
        return len(self.hashes)

    def transform(self, rows: Rows) -> Matrix:
        found = _value_hashes(rows.corpus, self.name)[rows.indices]
        places = np.searchsorted(self.hashes, found).astype(np.int32)
        seen = self.hashes.take(places, mode="clip") == found
        values = np.full(seen.sum(), VALUE)
        return Matrix(np.append(0, seen.cumsum()), places[seen], values, len(self))

    def merge(self, other: Categories) -> Categories:
        """Returns the values of both, with a spelling wherever either has one."""
        spellings = Texts.joined([self.spellings, other.spellings])
        spelled_first = np.argsort(np.diff(spellings.offsets) == 0, kind="stable")
        both = np.append(self.hashes, other.hashes)[spelled_first]
        hashes, firsts = np.unique(both, return_index=True)
        return Categories(self.name, hashes, spellings.take(spelled_first[firsts]))

    def check(self) -> None:
        require(self.hashes.shape == (len(self.spellings),) and len(self) > 0)


@dataclass(frozen=True, eq=False)
class Numbers:
    """A number is shared between the two training quantiles around it; the last is "missing".

    So outliers and units do not matter, and the effect of a number need not be a straight line.
    """

    name: str
    knots: Doubles

    @classmethod
    def fit(cls, name: str, rows: Rows) -> Numbers:
        values = rows.corpus.inputs.numbers[name][rows.indices]
        values = values[np.isfinite(values)].clip(-1e300, 1e300)
        if not len(values):
            return cls(name, np.zeros(1))
        knots = np.unique(np.quantile(values, np.linspace(0.02, 0.98, _KNOTS)))
        if len(knots) == 1:  # nearly all are the same, and the rest would be lost
            knots = np.unique([values.min(), *knots, values.max()])
        # Only as many digits as tell the knots apart, so that none is a row's own number.
        gaps = np.minimum(np.diff(knots, prepend=-np.inf), np.diff(knots, append=np.inf))
        room = np.minimum(gaps, np.maximum(np.abs(knots), 1e-300))
        steps = 10 ** (np.floor(np.log10(room)) - 1)
        return cls(name, np.unique(np.round(knots / steps) * steps))

    def __len__(self) -> int:
        return len(self.knots) + 1

    def transform(self, rows: Rows) -> Matrix:
        values = rows.corpus.inputs.numbers[self.name][rows.indices]
        places = np.interp(values, self.knots, np.arange(len(self.knots)))
        places[np.isnan(values)] = len(self.knots)
        shares = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(len(self))))
        columns = np.nonzero(shares)[1].astype(np.int32)
        offsets = np.append(0, np.count_nonzero(shares, axis=1).cumsum())
        return Matrix(offsets, columns, shares[shares > 0].astype(np.float32) * VALUE, len(self))

    def check(self) -> None:
        require(self.knots.ndim == 1 and len(self.knots) > 0 and np.all(np.diff(self.knots) > 0))


def fit_extras(rows: Rows) -> tuple[Categories | Numbers, ...]:
    inputs = rows.corpus.inputs
    return (
        *(Categories.fit(name, rows) for name in inputs.categories),
        *(Numbers.fit(name, rows) for name in inputs.numbers),
    )


def category_hashes(column: Texts) -> Hashes:
    """Hashes each value without regard to its case, or to the spaces around it."""
    numbers, firsts = Index().add(hash_whole(column))
    return hash_whole(Texts.from_strings(list(map(_plain, column.take(firsts)))))[numbers]


def _plain(value: str) -> str:
    return fold(value.strip())


def _value_hashes(corpus: Corpus, name: str) -> Hashes:
    return corpus.memo.get(
        (Categories, name), lambda: category_hashes(corpus.inputs.categories[name])
    )
