"""Finds and counts the terms of texts, for the scoring kernel.

No loop here branches on what it reads, so the processor can wait for many cache misses at once.
"""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Hashes, Ids, Offsets, Scalar, Tallies
from sortal.runtime.kernels import subroutine
from sortal.runtime.lanes import prefetch
from sortal.text.hashing import absorb, chain, finish
from sortal.text.index import number_of
from sortal.text.ngrams import MOST_REPEATS
from sortal.text.tokens import WORD_EDGE

LOOK_AHEAD = 64
_ONE = np.uint64(1)


@subroutine
def look_up(slots: Hashes, keys: Hashes, count: Scalar, numbers: Ids, waiting: Ids) -> None:
    """Gives each key its `number_of`. `keys` needs `LOOK_AHEAD` more places, which may be unset.

    Each round tries one slot for each key, and leaves `waiting` those that met another key there.
    """
    mask, left = np.uint64(len(slots) - 1), np.uint64(0)
    for at in range(np.uint64(min(count, LOOK_AHEAD))):
        prefetch(slots, keys[at] & mask)
    for at in range(np.uint64(count)):
        prefetch(slots, keys[at + np.uint64(LOOK_AHEAD)] & mask)
        numbers[at], again = _try_slot(slots, keys[at], np.uint64(0))
        waiting[left], left = at, left + again
    step = _ONE
    while left:
        tried, left = left, np.uint64(0)
        for place in range(tried):
            key = np.uint32(waiting[place])
            numbers[key], again = _try_slot(slots, keys[key], step)
            waiting[left], left = key, left + again
        step += _ONE


@subroutine
def _try_slot(slots: Hashes, key: Scalar, step: Scalar) -> tuple[Scalar, Scalar]:
    """Returns the key's number or -1, and 1 if the search must go on."""
    mask = np.uint64(len(slots) - 1)
    held = slots[key + step & mask]
    rest = held ^ key & ~mask
    return np.int64(min(rest, mask + _ONE) & mask) - 1, np.uint64((rest > mask) & (held != 0))


@subroutine
def keep_known(numbers: Ids, count: Scalar, known: Ids, before: Ids) -> Scalar:
    """Lists the numbers that are not -1, and how many come `before` each. Returns their count."""
    total = np.uint64(0)
    for at in range(np.uint64(count)):
        number = numbers[at]
        known[total], before[at] = number, total
        total += np.uint64(number >= 0)
    before[count] = total
    return np.int64(total)


@subroutine
def note_terms(
    known: Ids, start: Scalar, end: Scalar, tallies: Tallies, numbers: Ids, entries: Scalar
) -> Scalar:
    """Counts `known[start:end]` in `tallies`, and appends new ones to `numbers[:entries]`."""
    total = np.uint64(entries)
    for at in range(np.uint64(start), np.uint64(end)):
        number = np.uint32(known[at])
        earlier = tallies[number]
        tallies[number], numbers[total] = earlier + (earlier < MOST_REPEATS), number
        total += np.uint64(earlier == 0)
    return np.int64(total)


@subroutine
def take_counts(tallies: Tallies, numbers: Ids, entries: Scalar, counts: Tallies) -> None:
    """Moves the entries' counts out of `tallies`, which is then all zeros again."""
    for entry in range(np.uint64(entries)):
        number = np.uint32(numbers[entry])
        counts[entry], tallies[number] = tallies[number], 0


@subroutine
def hash_grams(
    codes: Ids,
    size: Scalar,
    shortest: Scalar,
    longest: Scalar,
    units: Hashes,
    keys: Hashes,
    total: Scalar,
) -> Scalar:
    """Appends the character n-grams of the word in `codes[1:size]`; returns the new total."""
    codes[0] = codes[size] = WORD_EDGE
    for at in range(np.uint64(size + 1)):
        units[at] = finish(absorb(np.uint64(0), np.int64(codes[at])))
    place = np.uint64(total)
    for start in range(size + 2 - shortest):
        keys[place] = gram = units[np.uint64(start)]
        place += np.uint64(shortest == 1)
        for length in range(2, longest + 1):
            # One that would pass the word's end is overwritten, which costs less than a branch.
            keys[place] = gram = chain(gram, units[np.uint64(min(start + length - 1, size))])
            place += np.uint64((length >= shortest) & (start + length <= size + 1))
    return np.int64(place)


@subroutine
def drop_tokens(
    slots: Hashes,
    first: Scalar,
    last: Scalar,
    kept: Scalar,
    hashes: Hashes,
    starts: Offsets,
    ends: Offsets,
) -> Scalar:
    """Moves the tokens that an index lacks to `kept` and on; returns where they end."""
    for token in range(first, last):
        hashes[kept], starts[kept], ends[kept] = hashes[token], starts[token], ends[token]
        kept += number_of(slots, hashes[token]) < 0
    return kept
