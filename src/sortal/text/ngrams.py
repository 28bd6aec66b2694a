"""Counts the n-grams of each row. Nothing here looks across rows, so every fold can share it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.runtime.arrays import Array, Bytes, Hashes, Ids, Offsets, Scalar, Tallies, chunks
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.threads import pipeline
from sortal.text.hashing import chain
from sortal.text.index import Index
from sortal.text.tokens import Tokens

MOST_REPEATS = 65535  # of one term in one text; counts stop there
LONGEST_NGRAM = 8
_CHUNK_TOKENS = 1 << 15


@dataclass(frozen=True, eq=False)
class Terms:
    """Holds the distinct n-grams of some tokens."""

    hashes: Hashes
    places: Array  # where each first stands among the tokens, times 16, plus its length
    tokens: Tokens

    def __len__(self) -> int:
        return len(self.hashes)

    def lengths(self, terms: Array) -> Bytes:
        return (self.places[terms] & 15).astype(np.uint8)

    def parts(self, terms: Array) -> Ids:
        """Returns a row for each term: the ids of its units in `tokens`, padded with -1."""
        places = self.places[terms]
        starts, lengths = places >> 4, places & 15
        parts = np.empty((len(terms), lengths.max(initial=1)), np.int32)
        for step in range(parts.shape[1]):
            units = self.tokens.ids.take(starts + step, mode="clip")
            parts[:, step] = np.where(lengths > step, units, -1)
        return parts


@dataclass(frozen=True, eq=False)
class Counts:
    """Row `i` has entries `offsets[i]` to `offsets[i + 1]`: a term's id and its count."""

    offsets: Offsets
    ids: Ids
    counts: Tallies
    terms: Terms

    def __len__(self) -> int:
        return len(self.offsets) - 1


def count_ngrams(tokens: Tokens, shortest: int, longest: int) -> Counts:
    orders = longest - shortest + 1
    ids = np.empty(len(tokens.ids) * orders, np.int32)  # pages that stay unused cost nothing
    counts = np.empty(len(ids), np.uint16)
    offsets = np.zeros(len(tokens) + 1, np.int64)
    if longest == 1:
        return _count_units(tokens, offsets, ids, counts)
    index = Index(min(len(ids) // 3, 1 << 19))
    places: list[Array] = []

    def count(rows: tuple[int, int]) -> tuple[int, Offsets, Hashes, Tallies, Offsets]:
        bounds = tokens.offsets[rows[0] : rows[1] + 1]
        hashes = tokens.hashes.take(tokens.ids[bounds[0] : bounds[-1]])
        room = len(hashes) * orders + 1
        ends = np.empty(len(bounds) - 1, np.int64)
        found = np.empty(room, np.uint64), np.empty(room, np.uint16), np.empty(room, np.int64)
        seen = np.empty(seen_slots(np.diff(bounds).max(initial=0)), np.int32)
        total = _count(hashes, hashes.copy(), bounds, shortest, longest, seen, *found, ends)
        return rows[0], ends, found[0][:total], found[1][:total], found[2]

    def number(counted: tuple[int, Offsets, Hashes, Tallies, Offsets]) -> None:
        row, ends, keys, tallies, where = counted
        entries = slice(offsets[row], offsets[row] + len(keys))
        offsets[row + 1 : row + 1 + len(ends)] = ends + offsets[row]
        counts[entries] = tallies
        places.append(_narrowed(where[index.add(keys, ids[entries])[1]], tokens))

    pipeline(count, number, chunks(tokens.offsets, _CHUNK_TOKENS))
    terms = Terms(index.hashes, np.concatenate(places), tokens)
    return Counts(offsets, ids[: offsets[-1]], counts[: offsets[-1]], terms)


def _count_units(tokens: Tokens, offsets: Offsets, ids: Ids, counts: Tallies) -> Counts:
    """Counts unigrams, which have their ids already and so need no hash table."""
    latest, firsts = np.full((2, len(tokens.units)), -1, np.int64)
    for start, stop in chunks(tokens.offsets, 1 << 24):
        rows = slice(start, stop + 1)
        _tally_units(tokens.ids, tokens.offsets[rows], latest, firsts, offsets[rows], ids, counts)
    terms = Terms(tokens.hashes, _narrowed(firsts * 16 + 1, tokens), tokens)
    return Counts(offsets, ids[: offsets[-1]], counts[: offsets[-1]], terms)


def _narrowed(places: Offsets, tokens: Tokens) -> Array:
    return places.astype(np.int32) if len(tokens.ids) < 1 << 27 else places


@kernel
def _tally_units(
    units: Ids,
    bounds: Offsets,
    latest: Offsets,
    firsts: Offsets,
    offsets: Offsets,
    ids: Ids,
    counts: Tallies,
) -> None:
    """Counts units without branching, as `tally` does. `latest` is each unit's last entry."""
    total = offsets[0]
    for row in range(len(bounds) - 1):
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            unit = np.uint32(units[at])
            first: Scalar = np.uint64(firsts[unit])  # -1 becomes the largest
            firsts[unit] = min(first, at)
            new = latest[unit] < offsets[row]
            ids[np.uint64(total)], counts[np.uint64(total)] = unit, 0
            latest[unit] = entry = max(latest[unit], total * new)
            counts[np.uint64(entry)] += counts[np.uint64(entry)] < MOST_REPEATS
            total += new
        offsets[row + 1] = total


@kernel
def seen_slots(tokens: Scalar) -> Scalar:
    """Sizes `tally`'s hash table for a text, amply: a collision is a mispredicted branch."""
    slots = 64
    while slots < max(min(8 * tokens, 1 << 14), 2 * tokens):
        slots *= 2
    return slots


@subroutine
def lengthen(ngrams: Hashes, units: Hashes, start: Scalar, end: Scalar, length: Scalar) -> Scalar:
    """Makes `ngrams[start:]` the n-grams of `length`, from those one shorter. Returns their end."""
    end = max(start, end - length + 1)
    for at in range(np.uint64(start), np.uint64(end)):
        unit = units[at + np.uint64(length - 1)]
        ngrams[at] = unit if length == 1 else chain(ngrams[at], unit)
    return end


@subroutine
def tally(
    ngrams: Hashes,
    start: Scalar,
    end: Scalar,
    seen: Ids,
    keys: Hashes,
    counts: Tallies,
    firsts: Offsets,
    total: Scalar,
) -> Scalar:
    """Counts the distinct `ngrams[start:end]` after `total` entries. Returns the new total."""
    mask = np.uint64(seen_slots(end - start) - 1)
    for slot in range(mask + np.uint64(1)):
        seen[slot] = -1
    for at in range(np.uint64(start), np.uint64(end)):
        key = ngrams[at]
        keys[np.uint64(total)] = key
        counts[np.uint64(total)] = 0
        firsts[np.uint64(total)] = at
        # An empty slot (-1) stands for the new entry, so new and repeated terms take one path.
        slot = key & mask
        entry = np.uint64(min(np.uint32(seen[slot]), np.uint32(total)))
        while keys[entry] != key:
            slot = (slot + np.uint64(1)) & mask
            entry = np.uint64(min(np.uint32(seen[slot]), np.uint32(total)))
        seen[slot] = entry
        counts[entry] += counts[entry] < MOST_REPEATS
        total += entry == np.uint64(total)
    return total


@kernel
def _count(
    hashes: Hashes,
    ngrams: Hashes,
    bounds: Offsets,
    shortest: int,
    longest: int,
    seen: Ids,
    keys: Hashes,
    counts: Tallies,
    places: Offsets,
    ends: Offsets,
) -> Scalar:
    total = np.int64(0)
    for row in range(len(ends)):
        start, end = bounds[row] - bounds[0], bounds[row + 1] - bounds[0]
        for length in range(1, longest + 1):
            last = lengthen(ngrams, hashes, start, end, length)
            if length >= shortest:
                before = total
                total = tally(ngrams, start, last, seen, keys, counts, places, total)
                for entry in range(np.uint64(before), np.uint64(total)):
                    places[entry] = (places[entry] + bounds[0]) * 16 + length
        ends[row] = total
    return total
