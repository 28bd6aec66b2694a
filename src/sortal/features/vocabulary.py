"""Chooses the terms that a model knows, from training rows only."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.features.corpus import Ngrams, Rows
from sortal.features.privacy import count_digits, may_spell
from sortal.runtime.arrays import Array, Bools, Bytes, Hashes, Ids, Offsets, Tallies
from sortal.runtime.kernels import kernel
from sortal.runtime.threads import parallel_map
from sortal.tables.texts import Texts
from sortal.text.hashing import hash_ngrams, hash_whole
from sortal.text.index import Index
from sortal.text.ngrams import LONGEST_NGRAM, Counts, Terms

# For each live corpus, which column each of its terms has in each live vocabulary.
_COLUMNS: weakref.WeakKeyDictionary[Terms, weakref.WeakKeyDictionary[Vocabulary, Ids]]
_COLUMNS = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Lists terms by length, then commonest first, then by hash: an order that leaks no text.

    A term of one text only, or a number that few texts share, is kept as a hash, unspelled.
    """

    rows: int
    lengths: Bytes
    frequencies: Ids  # each term's document frequency
    spelled: Bools
    parts: Ids  # a row for each spelled term: indices into `units`, padded with -1
    units: Texts
    hidden: Hashes  # the hashes of the terms that are not spelled

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def hashes(self) -> Hashes:
        hashes = np.empty(len(self), np.uint64)
        hashes[self.spelled] = hash_ngrams(hash_whole(self.units), self.parts)
        hashes[~self.spelled] = self.hidden
        return hashes

    @cached_property
    def index(self) -> Index:
        return Index.of(self.hashes)

    def columns(self, terms: Terms) -> Ids:
        """Returns the column of each of a corpus's terms, or -1."""
        known = _COLUMNS.setdefault(terms, weakref.WeakKeyDictionary())
        if self not in known:
            known[self] = self.index.find(terms.hashes)
        return known[self]

    def spell(self, columns: Array, joiner: str = " ") -> list[str | None]:
        """Returns the terms of these columns, with None for one that is kept as a hash."""
        spelled, names = self.spelled[columns], np.full(len(columns), None, object)
        parts = self.parts[(self.spelled.cumsum() - 1)[columns[spelled]]]
        names[spelled] = joined_units(parts, self.units, joiner)
        return list(names)

    def take(self, columns: Offsets) -> Vocabulary:
        spelled = self.spelled[columns]
        parts = self.parts[(self.spelled.cumsum() - 1)[columns[spelled]]]
        parts, units = used_units(parts, self.units, hash_whole(self.units))
        hidden = self.hashes[columns[~spelled]]
        lengths, frequencies = self.lengths[columns], self.frequencies[columns]
        return Vocabulary(self.rows, lengths, frequencies, spelled, parts, units, hidden)

    def unspelled(self, columns: Array) -> Vocabulary:
        """Does what `take` does, much sooner, but keeps each term as a hash."""
        counts = self.lengths[columns], self.frequencies[columns], np.zeros(len(columns), np.bool_)
        none = self.parts[:0], Texts.from_strings([])
        return Vocabulary(self.rows, *counts, *none, self.hashes[columns])

    def merge(self, other: Vocabulary) -> Vocabulary:
        """Returns the vocabulary of both sets of rows. `index.find` gives the new columns."""
        index = Index.of(self.hashes)
        added = index.add(other.hashes)[0]
        width = max(self.parts.shape[1], other.parts.shape[1])
        lengths, frequencies = np.zeros(len(index), np.uint8), np.zeros(len(index), np.int32)
        parts = np.full((len(index), width), -1, np.int32)
        units = Texts.joined([self.units, other.units])
        unit_hashes = hash_whole(units)
        numbers, firsts = Index().add(unit_hashes)
        first_copy = np.append(firsts[numbers], -1)
        for source, at, shift in (self, np.arange(len(self)), 0), (other, added, len(self.units)):
            lengths[at] = source.lengths
            frequencies[at] += source.frequencies
            shifted = np.where(source.parts < 0, -1, source.parts + shift)
            parts[at[source.spelled], : shifted.shape[1]] = first_copy[shifted]
        order = _canonical_order(index.hashes, lengths, frequencies)
        spelled = parts[order, 0] >= 0
        parts, units = used_units(parts[order[spelled]], units, unit_hashes)
        hidden = index.hashes[order[~spelled]]
        rows = self.rows + other.rows
        return Vocabulary(rows, lengths[order], frequencies[order], spelled, parts, units, hidden)

    def check(self) -> None:
        size, spelled = (len(self),), int(self.spelled.sum())
        require(self.lengths.shape == self.frequencies.shape == self.spelled.shape == size)
        require(self.hidden.shape == (len(self) - spelled,))
        require(self.parts.ndim == 2 and len(self.parts) == spelled and self.parts.shape[1] > 0)
        require(self.parts.min(initial=-1) >= -1 and self.parts[:, 0].min(initial=0) >= 0)
        require(self.parts.max(initial=-1) < len(self.units))
        require(bool(np.all((self.lengths >= 1) & (self.lengths <= LONGEST_NGRAM))))
        require(bool(np.all(self.lengths[1:] >= self.lengths[:-1])))
        require(bool(np.all((self.frequencies > 0) & (self.frequencies <= self.rows))))
        require(len(self.index) == len(self))


def fit_vocabulary(
    rows: Rows, ngrams: Ngrams, *, min_df: int = 1, min_word_df: int = 1, top_k: int = 0
) -> Vocabulary:
    """Fits terms. `min_word_df` limits unigrams, `min_df` the rest; `top_k` goes by total count."""
    key = Vocabulary, ngrams, min_df, min_word_df, top_k
    return rows.memo.get(key, lambda: _fit(rows, ngrams, min_df, min_word_df, top_k))


def _fit(rows: Rows, ngrams: Ngrams, min_df: int, min_word_df: int, top_k: int) -> Vocabulary:
    counts = rows.corpus.counts(ngrams)
    terms = counts.terms
    frequencies = rows.memo.get((term_totals, ngrams), lambda: term_totals(counts, rows.indices))
    enough = frequencies >= min_df
    if ngrams.unit == "words" and min_word_df != min_df:
        words = slice(len(terms.tokens.units) * (ngrams.shortest == 1))  # they come first
        enough[words] = frequencies[words] >= min_word_df
    kept = np.flatnonzero(enough)
    if 0 < top_k < len(kept):
        totals = term_totals(counts, rows.indices, repeats=True)[kept]
        kept = kept[np.lexsort((terms.hashes[kept], -totals))[:top_k]]
    hashes, lengths, in_rows = terms.hashes[kept], terms.lengths(kept), frequencies[kept]
    columns = np.empty(len(terms), np.int32)

    def number() -> Offsets:
        order = _canonical_order(hashes, lengths, in_rows)
        columns.fill(-1)
        columns[kept[order]] = np.arange(len(kept), dtype=np.int32)
        return order

    steps: list[Callable[[], Any]] = [lambda: _spellings(rows, ngrams, kept, in_rows), number]
    (spelled, parts, units), order = parallel_map(lambda step: step(), steps)
    shown = spelled[order]
    parts = parts.take((spelled.cumsum() - 1)[order.compress(shown)], axis=0)
    hidden = hashes[order.compress(~shown)]
    fitted = Vocabulary(len(rows), lengths[order], in_rows[order], shown, parts, units, hidden)
    _COLUMNS.setdefault(terms, weakref.WeakKeyDictionary())[fitted] = columns
    return fitted


def _spellings(rows: Rows, ngrams: Ngrams, kept: Offsets, in_rows: Ids) -> tuple[Bools, Ids, Texts]:
    """Returns which of the `kept` terms may be spelled, and their parts and units."""
    counts, copies = rows.corpus.counts(ngrams), rows.copies(ngrams.preparation)
    in_texts = in_rows - term_totals(counts, copies)[kept] if len(copies) else in_rows
    spelled, tokens = in_texts > 1, counts.terms.tokens
    digits = rows.corpus.memo.get((count_digits, tokens), lambda: count_digits(tokens.units))
    shared = np.flatnonzero(spelled)
    parts = counts.terms.parts(kept[shared])
    spelled[shared] = common = may_spell(in_texts[shared], parts, digits)
    return spelled, *used_units(parts.compress(common, axis=0), tokens.units, tokens.hashes)


def joined_units(parts: Ids, units: Texts, joiner: str) -> Array:
    """Returns a string for each row of `parts`. Each unit that they use is decoded once."""
    used, numbers = np.unique(parts, return_inverse=True)
    first = np.array([units[unit] if unit >= 0 else "" for unit in used.tolist()], object)
    following, steps = np.where(used >= 0, joiner + first, ""), numbers.reshape(parts.shape).T
    names: Array = first[steps[0]]
    for step in steps[1:]:
        names += following[step]
    return names


def term_totals(counts: Counts, rows: Offsets, *, repeats: bool = False) -> Ids:
    """Returns each term's document frequency in the rows or, with `repeats`, its total count."""
    totals = np.zeros(len(counts.terms), np.int32)
    _term_totals(counts.offsets, counts.ids, counts.counts, rows, repeats, totals)
    return totals


def _canonical_order(hashes: Hashes, lengths: Bytes, frequencies: Ids) -> Offsets:
    """Sorts keys of rank, top of hash and position, which is much quicker than an `argsort`."""
    rarity = (4095 - np.minimum(frequencies, 4095)).astype(np.uint16)
    ranks, positions = lengths.astype(np.uint16) << 12 | rarity, (1 << len(hashes).bit_length()) - 1
    keys = hashes >> np.uint64(16)
    keys |= ranks.astype(np.uint64) << np.uint64(48)
    keys &= ~np.uint64(positions)
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    order: Offsets = keys.view(np.int64) & positions
    equal = np.flatnonzero(keys[1:] ^ keys[:-1] <= positions)
    tied = order[places := np.union1d(equal, equal + 1)]
    order[places] = tied[np.lexsort((hashes[tied], ranks[tied]))]
    return order


def used_units(parts: Ids, units: Texts, hashes: Hashes) -> tuple[Ids, Texts]:
    """Keeps only the units that `parts` refers to, in the order of their hashes."""
    used = np.zeros(len(units) + 1, np.bool_)
    used[parts] = True
    kept = np.flatnonzero(used[:-1])
    kept = kept[np.argsort(hashes[kept])]
    renumbered = np.full(len(units) + 1, -1, np.int32)
    renumbered[kept] = np.arange(len(kept), dtype=np.int32)
    return renumbered.take(parts), units.take(kept)


@kernel
def _term_totals(
    offsets: Offsets, ids: Ids, counts: Tallies, rows: Offsets, repeats: bool, totals: Ids
) -> None:
    for row in rows:
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            totals[np.uint32(ids[at])] += np.int64(counts[at]) if repeats else 1
