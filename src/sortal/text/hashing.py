"""Hashes words and n-grams to 64 bits. Saved models depend on every constant."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Bytes, Hashes, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.tables.texts import Texts

_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIX = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


@subroutine
def absorb(state: np.uint64, code: Scalar) -> np.uint64:
    """Adds a code point to a word's state, which starts at 0."""
    return (state ^ np.uint64(code)) * _STEP


@subroutine
def finish(state: np.uint64) -> np.uint64:
    """Returns a state's hash, with every bit mixed, so that low bits can choose a slot."""
    state = (state ^ state >> _HALF) * _MIX
    return state ^ state >> _HALF


@subroutine
def chain(ngram: np.uint64, unit: np.uint64) -> np.uint64:
    """Returns the hash of the n-gram that is one word, or one character, longer."""
    return finish(ngram * _STEP + unit)


def hash_whole(texts: Texts) -> Hashes:
    """Hashes each text whole, without folding. A token's spelling gives that token's hash."""
    hashes = np.empty(len(texts), np.uint64)
    _hash_whole(*code_points(texts), hashes)
    return hashes


def hash_ngrams(units: Hashes, parts: Ids) -> Hashes:
    """Hashes n-grams. `parts` has a row for each: indices into `units`, padded with -1."""
    hashes = np.empty(len(parts), np.uint64)
    _hash_ngrams(units, np.ascontiguousarray(parts), hashes)
    return hashes


def code_points(texts: Texts) -> tuple[Ids, Offsets]:
    """Returns the code points of all the texts, and where each text starts among them."""
    data: Bytes = texts.data[texts.offsets[0] : texts.offsets[-1]]
    codes = np.frombuffer(data.tobytes().decode().encode("utf-32-le"), np.int32)
    offsets = texts.offsets - texts.offsets[0]
    if len(codes) < len(data):
        offsets -= np.searchsorted(np.flatnonzero(data & 0xC0 == 0x80), offsets)
    return codes, offsets


@kernel
def _hash_whole(codes: Ids, offsets: Offsets, hashes: Hashes) -> None:
    for row in range(len(hashes)):
        state = np.uint64(0)
        for at in range(offsets[row], offsets[row + 1]):
            state = absorb(state, np.int64(codes[at]))
        hashes[row] = finish(state)


@kernel
def _hash_ngrams(units: Hashes, parts: Ids, hashes: Hashes) -> None:
    for row in range(len(hashes)):
        value = units[parts[row, 0]]
        for place in range(1, parts.shape[1]):
            if parts[row, place] >= 0:
                value = chain(value, units[parts[row, place]])
        hashes[row] = value


@kernel
def hash_sequences(units: Hashes, ids: Ids, offsets: Offsets, hashes: Hashes) -> None:
    for row in range(len(hashes)):
        state = np.uint64(0)
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            state = absorb(state, units[np.uint32(ids[at])])
        hashes[row] = finish(state)
