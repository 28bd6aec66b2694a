"""Numbers hashes from 0 in the order of arrival, in an open-addressed table.

A slot holds a hash's high bits and, in place of the low bits that chose the slot, its number plus
one. So a look-up reads 8 bytes, and two terms are confused only if about 40 bits or more agree.
"""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Hashes, Ids, Offsets
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import prefetch

_LOOK_AHEAD = 64
_ONE = np.uint64(1)


class Index:
    def __init__(self, expected: int = 0) -> None:
        self._size = 0
        self._allocate(expected)

    @classmethod
    def of(cls, hashes: Hashes) -> Index:
        index = cls(len(hashes))
        index.add(hashes)
        return index

    def __len__(self) -> int:
        return self._size

    @property
    def hashes(self) -> Hashes:
        """Returns the hashes in the order of their numbers."""
        return self._hashes[: self._size]

    def add(self, hashes: Hashes, numbers: Ids | None = None) -> tuple[Ids, Offsets]:
        """Returns each hash's number (in `numbers` if given), and where new ones first occur."""
        numbers = np.empty(len(hashes), np.int32) if numbers is None else numbers
        firsts = np.empty(len(hashes) + 1, np.int64)
        before, done = self._size, 0
        while done < len(hashes):
            if self._size >= len(self._hashes) - 1:
                self._grow()
            done, self._size = add_keys(
                self.slots, self._hashes, self._size, hashes, done, numbers, firsts, before
            )
        return numbers, firsts[: self._size - before]

    def find(self, hashes: Hashes) -> Ids:
        """Returns each hash's number, or -1 if it is absent."""
        numbers = np.empty(len(hashes), np.int32)
        _find(self.slots, hashes, numbers)
        return numbers

    def _allocate(self, expected: int) -> None:
        slots = 1 << max(2 * expected + 4, 1024).bit_length()
        self.slots: Hashes = np.zeros(slots, np.uint64)
        self._hashes: Hashes = np.empty(slots // 2, np.uint64)

    def _grow(self) -> None:
        held, self._size = self.hashes, 0
        self._allocate(len(held) * (2 if len(held) < 1 << 19 else 1))
        self.add(held)


@subroutine
def home_slot(slots: Hashes, key: np.uint64) -> np.uint64:
    return key & np.uint64(len(slots) - 1)


@subroutine
def _probe(slots: Hashes, key: np.uint64) -> np.uint64:
    """Returns the slot that holds the key, or the empty one where it would go."""
    mask = np.uint64(len(slots) - 1)
    at = key & mask
    # One test for both endings, since a branch between them could not be predicted.
    while min(slots[at], (slots[at] ^ key) & ~mask) != 0:
        at = (at + _ONE) & mask
    return at


@subroutine
def number_of(slots: Hashes, key: np.uint64) -> np.int64:
    return np.int64(slots[_probe(slots, key)] & np.uint64(len(slots) - 1)) - 1


@kernel
def _find(slots: Hashes, keys: Hashes, numbers: Ids) -> None:
    for at in range(len(keys)):
        prefetch(slots, home_slot(slots, keys[min(at + _LOOK_AHEAD, len(keys) - 1)]))
        numbers[at] = number_of(slots, keys[at])


@kernel
def add_keys(
    slots: Hashes,
    held: Hashes,
    size: int,
    keys: Hashes,
    at: int,
    numbers: Ids,
    firsts: Offsets,
    size_before: int,
) -> tuple[int, int]:
    """Inserts keys until `held` is full. Returns how many are done, and the new size."""
    mask = np.uint64(len(slots) - 1)
    while at < len(keys) and size < len(held) - 1:
        prefetch(slots, home_slot(slots, keys[np.uint64(min(at + _LOOK_AHEAD, len(keys) - 1))]))
        key = keys[np.uint64(at)]
        slot = _probe(slots, key)
        new = slots[slot] == 0
        stored = (slots[slot] & mask) + np.uint64(new * (size + 1))
        slots[slot] = key & ~mask | stored
        numbers[np.uint64(at)] = stored - _ONE
        held[np.uint64(size)] = key
        firsts[np.uint64(size - size_before)] = at
        size += new
        at += 1
    return at, size
