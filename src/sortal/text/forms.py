"""Hashes a whole text in two ways. Saved models depend on both.

Its exact key is of all its folded tokens. The key of its form leaves out punctuation and, if most
words have no digit, the words that have one, such as ids and dates.
"""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Bools, Bytes, Hashes, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.text.hashing import absorb, chain, finish
from sortal.text.tokens import ASCII_PUNCTUATION, Tokens, is_punctuation

_FEWEST_PLAIN_WORDS = 3
_ONE = np.uint64(1)
_START = np.uint64(0), _ONE, _ONE, np.int64(0), np.int64(0)


def text_keys(tokens: Tokens) -> tuple[Hashes, Hashes]:
    """Returns each row's exact key and the key of its form."""
    units, keys = tokens.units, np.empty((2, len(tokens)), np.uint64)
    digits = units.data[: units.offsets[-1]] - np.uint8(ord("0")) <= 9
    words = ~is_punctuation(units)
    plain = words & ~np.logical_or.reduceat(digits, units.offsets[:-1])
    _keys_of_rows(tokens.hashes, words, plain, tokens.ids, tokens.offsets, keys)
    return keys[0], keys[1]


def shuffled(forms: Hashes, seed: int) -> Hashes:
    """Returns keys that are equal where these are, in an order that depends on the seed."""
    return forms * np.uint64((2 * seed * 0x9E3779B97F4A7C15 + 1) % (1 << 64))


@subroutine
def keys_of_scan(
    data: Bytes, hashes: Hashes, starts: Offsets, ends: Offsets, tokens: Scalar
) -> tuple[Scalar, Scalar]:
    """Returns the same two keys for one text that has just been scanned."""
    state: Scalar = _START
    digit, end = np.int64(0), ends[tokens - 1] if tokens else np.int64(0)  # where the next one is
    for token in range(np.uint64(tokens)):
        if digit <= starts[token]:
            digit = starts[token]
            while digit < end and np.uint8(data[np.uint64(digit)] - ord("0")) > 9:
                digit += 1
        is_word = not ASCII_PUNCTUATION[data[np.uint64(starts[token])]]
        state = _with_token(state, hashes[token], is_word, is_word & (digit >= ends[token]))
    return _finished(state)


@subroutine
def _with_token(state: Scalar, token: Scalar, is_word: Scalar, is_plain: Scalar) -> Scalar:
    exact, of_words, of_plain, words, plain = state
    longer, plainer = absorb(of_words, token), absorb(of_plain, token)
    of_words, of_plain = longer if is_word else of_words, plainer if is_plain else of_plain
    return absorb(exact, token), of_words, of_plain, words + is_word, plain + is_plain


@subroutine
def _finished(state: Scalar) -> tuple[Scalar, Scalar]:
    exact, of_words, of_plain, words, plain = state
    mostly_plain = plain >= _FEWEST_PLAIN_WORDS and 2 * plain >= words
    return finish(exact), chain(finish(of_plain if mostly_plain else of_words), _ONE)


@kernel
def _keys_of_rows(
    hashes: Hashes, words: Bools, plain: Bools, ids: Ids, offsets: Offsets, keys: Hashes
) -> None:
    for row in range(keys.shape[1]):
        state: Scalar = _START
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            unit = np.uint32(ids[at])
            state = _with_token(state, hashes[unit], words[unit], plain[unit])
        keys[0, row], keys[1, row] = _finished(state)
