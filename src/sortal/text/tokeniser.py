"""Turns bytes into the hashes and offsets of folded tokens. It is sortal's only tokeniser."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.runtime.arrays import Array, Bytes, Hashes, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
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
def scan_row(
    data: Bytes,
    at: int,
    end: int,
    table: CharacterTable,
    hashes: Hashes,
    starts: Offsets,
    ends: Offsets,
    count: Scalar,
) -> Scalar:
    """Appends a text's tokens after the first `count`; returns the new count.

    Where a word ends cannot be predicted, so the usual path has no branch on it. Every character
    writes the state of its token, and a space writes to the next token's unused place.
    """
    first = count
    state = np.uint64(0)
    previous = SPACE
    code = 0
    while at < end:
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
    for token in range(np.uint64(first), np.uint64(count)):
        hashes[token] = finish(hashes[token])
    return count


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
    for row in range(len(rows) - 1):
        offsets[row + 1] = scan_row(
            data, rows[row], rows[row + 1], table, hashes, starts, ends, offsets[row]
        )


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
