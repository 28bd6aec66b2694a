"""Turns bytes into the hashes and offsets of folded tokens. It is sortal's only tokeniser."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.runtime.arrays import Array, Bytes, Hashes, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import bit_length, bytes_between, eight_bytes, lowest_bit
from sortal.tables.texts import Texts
from sortal.text.characters import (
    APOSTROPHE,
    CODE_MASK,
    IGNORED,
    KIND_SHIFT,
    LETTER,
    MARK,
    SINGLE,
    SPACE,
    CharacterTable,
    character_table,
    read_character,
)
from sortal.text.hashing import absorb, finish

_N, _T = ord("n"), ord("t")
BLOCK_TOKENS = 512  # short texts are taken together up to this many, which stay in the cache
_WINDOW = 64  # bytes that are classified at once, with a bit for each
_ONE, _EACH_BYTE = np.uint64(1), 0x0101010101010101
# Added to an ASCII byte, these two set its top bit if it is at least "A", and past "Z".
_FROM_A, _PAST_Z, _TOP_BITS = (np.uint64(own * _EACH_BYTE) for own in (0x3F, 0x25, 0x80))


@dataclass(frozen=True, eq=False)
class Scan:
    """Holds the tokens of some texts. Row `i` has tokens `offsets[i]` to `offsets[i + 1]`."""

    texts: Texts
    hashes: Hashes
    starts: Offsets  # bytes into `texts.data`
    ends: Offsets
    offsets: Offsets

    def spell(self, tokens: Array) -> Texts:
        starts, ends = self.starts[tokens], self.ends[tokens]
        codes = np.empty(int((ends - starts).sum()) + 1, np.int32)
        offsets = np.zeros(len(starts) + 1, np.int64)
        count = _spell_all(self.texts.data, starts, ends, character_table(), codes, offsets)
        spellings = str(codes[:count].data, "utf-32-le").encode()
        return Texts(np.frombuffer(spellings, np.uint8), offsets)


def scan(texts: Texts) -> Scan:
    """Tokenises texts, which must have been through `normalise_unicode`."""
    room = texts.size + 2
    hashes = np.empty(room, np.uint64)
    starts, ends = np.empty(room, np.int64), np.empty(room, np.int64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    _scan(texts.data, texts.offsets, character_table(), hashes, starts, ends, offsets)
    return Scan(texts, hashes[: offsets[-1]], starts[: offsets[-1]], ends[: offsets[-1]], offsets)


@subroutine
def split_row(
    data: Bytes,
    at: Scalar,
    end: Scalar,
    table: CharacterTable,
    hashes: Hashes,
    starts: Offsets,
    ends: Offsets,
    count: Scalar,
) -> Scalar:
    """Appends a text's tokens after the first `count`; returns the new count.

    `hash_tokens` must then finish them, which it does fastest for many texts together.
    """
    further = 0  # grows while windows fail, so that other scripts seldom pause to try one
    while at < end:
        size, hard = np.int64(0), ~np.uint64(0)
        if at + _WINDOW + 8 <= len(data) and data[np.uint64(at)] < 0x80:
            size, hard, firsts, lasts = _classify(data, at, end - at)
            while firsts:
                start, stop = at + lowest_bit(firsts), at + lowest_bit(lasts) + 1
                firsts, lasts = firsts & firsts - _ONE, lasts & lasts - _ONE
                place, count = np.uint64(count), count + 1
                # The token is left as its first bytes, which a negative end shows.
                starts[place], ends[place], hashes[place] = start, -stop, eight_bytes(data, start)
        at += size
        if size:
            further = 0
        else:
            least = at + further + (bit_length(hard) if hard else _WINDOW)
            further = 4 * further + _WINDOW
            at, count = _split_characters(data, at, least, end, table, hashes, starts, ends, count)
    return count


@subroutine
def hash_tokens(
    data: Bytes, hashes: Hashes, starts: Offsets, ends: Offsets, first: Scalar, count: Scalar
) -> None:
    """Finishes the tokens from `first` to `count`, in loops that take a vector at a time."""
    for group in range(first, count, 64):
        long = np.uint64(0)
        for bit in range(np.uint64(min(count - group, 64))):
            token = np.uint64(group) + bit
            long |= np.uint64(ends[token] + starts[token] < -8) << bit
        while long:
            token, long = np.uint64(group + lowest_bit(long)), long & long - _ONE
            ends[token] = -ends[token]
            hashes[token] = _absorb_ascii(data, starts[token], ends[token])
    for at in range(np.uint64(first), np.uint64(count)):
        end, held = ends[at], hashes[at]
        state = _absorb_eight(np.uint64(0), held << np.uint64(8 * (end + starts[at]) & 63))
        ends[at], hashes[at] = abs(end), finish(state if end < 0 else held)


@subroutine
def _classify(data: Bytes, at: Scalar, left: Scalar) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """Splits a window of ASCII as the table would, up to the last sure end of a token.

    Returns that size, and a bit for each byte that needs the table, starts a token, and ends one.
    """
    inside = ~np.uint64(0) >> np.uint64(max(_WINDOW - left, 0))
    blanks = bytes_between(data, at, 0, 0x20) | bytes_between(data, at, 0x7F, 0x7F) | ~inside
    quotes, ticks = bytes_between(data, at, 0x27, 0x27), bytes_between(data, at, 0x60, 0x60)
    n = bytes_between(data, at, _N, _N) | bytes_between(data, at, _N - 32, _N - 32)
    t = bytes_between(data, at, _T, _T) | bytes_between(data, at, _T - 32, _T - 32)
    joins = n << _ONE & (t & inside) >> _ONE
    letters = bytes_between(data, at, 0x41, 0x5A) | bytes_between(data, at, 0x61, 0x7A)
    letters |= bytes_between(data, at, 0x30, 0x39) | quotes & joins
    hard = (bytes_between(data, at, 0x80, 0xFF) | ticks & joins) & inside
    singles = ~(letters | blanks | quotes | ticks)
    size = bit_length((blanks | singles >> _ONE & ~hard >> _ONE) & (hard - _ONE) & ~hard)
    taken = ~np.uint64(0) >> np.uint64(_WINDOW - size) & inside if size else np.uint64(0)
    letters, singles = letters & taken, singles & taken
    firsts, lasts = letters & ~(letters << _ONE), letters & ~(letters >> _ONE)
    return size, hard, firsts | singles, lasts | singles


@subroutine
def _absorb_eight(state: Scalar, word: Scalar) -> Scalar:
    """Folds and absorbs eight ASCII bytes. Zeros before a token leave its state at 0."""
    word |= ((word + _FROM_A) & ~(word + _PAST_Z) & _TOP_BITS) >> np.uint64(2)
    for shift in range(0, 64, 8):
        state = absorb(state, np.int64(word >> np.uint64(shift)) & 0xFF)
    return state


@subroutine
def _absorb_ascii(data: Bytes, start: Scalar, stop: Scalar) -> Scalar:
    state, zeros = np.uint64(0), start - stop & 7
    while start < stop:
        state = _absorb_eight(state, eight_bytes(data, start) << np.uint64(8 * zeros))
        start, zeros = start + 8 - zeros, 0
    return state


@subroutine
def _split_characters(
    data: Bytes,
    at: Scalar,
    least: Scalar,
    end: Scalar,
    table: CharacterTable,
    hashes: Hashes,
    starts: Offsets,
    ends: Offsets,
    count: Scalar,
) -> tuple[Scalar, Scalar]:
    """Splits any text by the table, up to a space after `least`. Returns that place and the count.

    Where a word ends cannot be predicted, so the usual path has no branch on it. Every character
    writes the state of its token, and a space writes to the next token's unused place.
    """
    state = np.uint64(0)
    previous = SPACE
    code = 0
    while at < end and (at < least or previous != SPACE):
        starts[np.uint64(count)] = at
        entry, at = read_character(data, at, table)
        kind = entry >> KIND_SHIFT
        continues = kind & previous & LETTER
        if kind > SINGLE:
            if kind == IGNORED:
                continue
            continues = 0
            if kind == MARK:
                continues = np.int64(previous != SPACE)
                kind = previous if continues else LETTER
            elif kind == APOSTROPHE:
                following = read_character(data, at, table)[0] if at < end else 0
                continues = np.int64(code == _N and following & CODE_MASK == _T)
                kind = LETTER if continues else SPACE
            else:
                kind = LETTER
        code = entry & CODE_MASK
        state = absorb(state & np.uint64(-continues), code)
        place = np.uint64(count - continues)
        hashes[place] = state
        ends[place] = at
        count += (kind + 1 >> 1) - continues
        previous = kind
    return at, count


@subroutine
def spell_token(
    data: Bytes, at: int, end: int, table: CharacterTable, codes: Ids, count: Scalar
) -> Scalar:
    """Appends a token's folded code points after the first `count`; returns the new count."""
    while at < end:
        entry, at = read_character(data, at, table)
        codes[count] = entry & CODE_MASK
        count += entry >> KIND_SHIFT != IGNORED
    return count


@kernel
def _scan(
    data: Bytes,
    rows: Offsets,
    table: CharacterTable,
    hashes: Hashes,
    starts: Offsets,
    ends: Offsets,
    offsets: Offsets,
) -> None:
    hashed = offsets[0]
    for row in range(len(rows) - 1):
        offsets[row + 1] = count = split_row(
            data, rows[row], rows[row + 1], table, hashes, starts, ends, offsets[row]
        )
        if count - hashed >= BLOCK_TOKENS or row == len(rows) - 2:
            hash_tokens(data, hashes, starts, ends, hashed, count)
            hashed = count


@kernel
def _spell_all(
    data: Bytes, starts: Offsets, ends: Offsets, table: CharacterTable, codes: Ids, offsets: Offsets
) -> Scalar:
    """Writes the tokens' code points, and the `offsets` that they will have as UTF-8."""
    count = np.int64(0)
    for token in range(len(starts)):
        first, size = count, 0
        count = spell_token(data, starts[token], ends[token], table, codes, count)
        for at in range(first, count):
            size += 1 + (codes[at] >= 0x80) + (codes[at] >= 0x800) + (codes[at] >= 0x10000)
        offsets[token + 1] = offsets[token] + size
    return count
