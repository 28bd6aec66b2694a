"""Counts the n-grams of each row. Nothing here looks across rows, so every fold can share it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.runtime.arrays import Array, Bytes, Hashes, Ids, Offsets, Scalar, Tallies, chunks
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.threads import parallel_map
from sortal.text.hashing import chain
from sortal.text.index import Index
from sortal.text.tokens import Tokens
from sortal.text.turns import Turns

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
    spare: bool = False  # whether their one reader may overwrite them

    def __len__(self) -> int:
        return len(self.offsets) - 1


def count_ngrams(tokens: Tokens, shortest: int, longest: int) -> Counts:
    """Unigrams keep their units' ids. Longer n-grams are numbered after them, as first seen."""
    singles = len(tokens.units) if shortest == 1 else 0
    lengths = range(max(shortest, 2), longest + 1)
    ids = np.empty(len(tokens.ids) * (longest - shortest + 1) + 1, np.int32)
    counts = np.empty(len(ids), np.uint16)  # pages that stay unused cost nothing
    offsets = np.zeros(len(tokens) + 1, np.int64)
    kind = np.int32 if len(tokens.ids) < 1 << 27 else np.int64
    most = len(tokens.ids) * len(lengths)
    in_row, firsts = np.zeros(singles + most, np.uint16), np.full(singles, len(tokens.ids))
    index = Index(min(most // 3, 1 << 20))
    pieces = chunks(tokens.offsets, _CHUNK_TOKENS if lengths else 1 << 24)
    numbering, tallying = Turns(len(pieces)), Turns(len(pieces))

    def count(piece: int) -> Array:
        rows = slice(pieces[piece][0], pieces[piece][1] + 1)
        keys, places, ends = _hashed(tokens, tokens.offsets[rows], lengths)
        with numbering.take(piece):
            numbers, new = index.add(keys)
        with tallying.take(piece):
            source = tokens.ids, tokens.offsets[rows], firsts, numbers, ends
            _tally_rows(*source, in_row, offsets[rows], ids, counts)
        return places[new].astype(kind)

    longer = parallel_map(count, range(len(pieces)))
    places = np.concatenate([(firsts * 16 + 1).astype(kind), *longer])
    terms = Terms(np.concatenate([tokens.hashes[:singles], index.hashes]), places, tokens)
    return Counts(offsets, ids[: offsets[-1]], counts[: offsets[-1]], terms)


def _hashed(tokens: Tokens, bounds: Offsets, lengths: range) -> tuple[Hashes, Offsets, Offsets]:
    """Returns the hash and the place of each n-gram of some rows, and where each row's start."""
    size, ends = bounds[-1] - bounds[0], np.zeros(len(bounds), np.int64)
    keys, places = np.empty(size * len(lengths), np.uint64), np.empty(size * len(lengths), np.int64)
    if lengths:
        scratch = np.empty(size, np.uint64), np.empty(size, np.uint64)
        source = tokens.hashes, tokens.ids, bounds, lengths[0], lengths[-1]
        _hash_rows(*source, *scratch, keys, places, ends)
    return keys[: ends[-1]], places, ends


@kernel
def _hash_rows(
    hashes: Hashes,
    ids: Ids,
    bounds: Offsets,
    shortest: int,
    longest: int,
    units: Hashes,
    ngrams: Hashes,
    keys: Hashes,
    places: Offsets,
    ends: Offsets,
) -> None:
    for at in range(np.uint64(len(units))):
        units[at] = ngrams[at] = hashes[np.uint32(ids[at + np.uint64(bounds[0])])]
    total = np.uint64(0)
    for row in range(len(bounds) - 1):
        start, end = bounds[row] - bounds[0], bounds[row + 1] - bounds[0]
        for length in range(2, longest + 1):
            base = bounds[0] * 16 + length
            for at in range(np.uint64(start), np.uint64(max(start, end - length + 1))):
                keys[total] = ngrams[at] = chain(ngrams[at], units[at + np.uint64(length - 1)])
                places[total] = np.int64(at) * 16 + base
                total += np.uint64(length >= shortest)
        ends[row + 1] = total


@subroutine
def _note(term: Scalar, total: Scalar, in_row: Tallies, ids: Ids) -> Scalar:
    """Counts a term, and lists it after `total` entries if it is new. Returns the new total."""
    count = in_row[term]
    in_row[term], ids[total] = count + (count < MOST_REPEATS), term
    return total + np.uint64(count == 0)


@kernel
def _tally_rows(
    units: Ids,
    bounds: Offsets,
    firsts: Offsets,
    numbers: Ids,
    ends: Offsets,
    in_row: Tallies,
    offsets: Offsets,
    ids: Ids,
    counts: Tallies,
) -> None:
    """Counts the units, unless `firsts` is empty, and the numbered n-grams, which follow them.

    `firsts` gets each unit's first token. `in_row` has a 0 for each term, and is left so.
    """
    total, singles = np.uint64(offsets[0]), np.uint64(len(firsts))
    for row in range(len(bounds) - 1):
        first = total
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + (len(firsts) > 0)])):
            unit = np.uint64(units[at])
            firsts[unit] = min(firsts[unit], np.int64(at))
            total = _note(unit, total, in_row, ids)
        for at in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
            total = _note(singles + np.uint64(numbers[at]), total, in_row, ids)
        for entry in range(first, total):
            term = np.uint32(ids[entry])
            counts[entry], in_row[term] = in_row[term], 0
        offsets[row + 1] = total


@subroutine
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
