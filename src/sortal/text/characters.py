"""What each character is to the tokeniser, and how text is folded."""

from __future__ import annotations

import functools
import unicodedata
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sortal.runtime.arrays import Bools, Bytes, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.tables.texts import Texts

CharacterTable = NDArray[np.uint32]

# Kinds. The first three are all that plain English needs, and take the tokeniser's quick path.
SPACE = 0  # ends a token
LETTER = 1  # a run of these is a word
SINGLE = 2  # a token by itself: punctuation, emoji, characters of scripts without spaces
MARK = 3  # stays with the character before it
IGNORED = 4  # invisible: joiners, soft hyphens, variation selectors, skin tones
APOSTROPHE = 5  # stays inside "n't"; otherwise a space
PREFIX = 6  # starts a word

NEGATED = "¬"

# Flags for characters that cannot be folded one at a time.
NEEDS_FOLDING = 1
REORDERS = 2  # only next to another like it

# An entry of the table is kind, flags and folded code point, from the top bits down.
KIND_SHIFT = 28
FLAG_SHIFT = 24
CODE_MASK = (1 << FLAG_SHIFT) - 1
LAST = 0x40000  # all above it are tags, selectors or private, and are ignored


@functools.cache
def character_table() -> CharacterTable:
    runs = np.loadtxt(Path(__file__).with_suffix(".txt"), np.int64)
    entries = (runs[:, 1] << KIND_SHIFT) + (runs[:, 2] << FLAG_SHIFT) + runs[:, 3]
    return (np.repeat(entries, runs[:, 0]) + np.arange(LAST + 1)).astype(np.uint32)


def fold(text: str) -> str:
    """NFC and case folding. The Turkish İ becomes a plain i, not one with a second dot."""
    composed = unicodedata.normalize("NFC", text).replace("İ", "i")
    return unicodedata.normalize("NFC", composed.casefold())


def fold_hard_rows(texts: Texts) -> Texts:
    """Folds the few rows that the tokeniser cannot fold by table, such as decomposed accents."""
    hard = np.zeros(len(texts), np.bool_)
    if not _find_hard_rows(texts.data, texts.offsets, character_table(), hard):
        return texts
    whole = texts.data[texts.offsets[0] : texts.offsets[-1]].tobytes()
    bounds = (texts.offsets - texts.offsets[0]).tolist()
    rows = list(map(whole.__getitem__, map(slice, bounds, bounds[1:])))
    for row in np.flatnonzero(hard).tolist():
        rows[row] = fold(rows[row].decode()).encode()
    return Texts.from_encoded(rows)


@subroutine
def read_character(data: Bytes, at: int, table: CharacterTable) -> tuple[Scalar, Scalar]:
    """The table's entry for the character at a byte, and the byte after it."""
    code: Scalar = np.int64(data[np.uint64(at)])
    if code < 0x80:
        return np.int64(table[np.uint64(code)]), at + 1
    length = 2 + (code >= 0xE0) + (code >= 0xF0)
    code &= 0x7F >> length
    for following in range(at + 1, at + length):
        code = code << 6 | data[np.uint64(following)] & 0x3F
    return np.int64(table[np.uint64(min(code, LAST))]), at + length


@kernel
def _find_hard_rows(data: Bytes, offsets: Offsets, table: CharacterTable, hard: Bools) -> bool:
    found = False
    for row in range(len(hard)):
        at, end = offsets[row], offsets[row + 1]
        high_bits = np.uint8(0)
        for byte in range(np.uint64(at), np.uint64(end)):
            high_bits = np.uint8(high_bits | data[byte])
        previous = 0
        while high_bits >= 0x80 and at < end:
            entry, at = read_character(data, at, table)
            flags = entry >> FLAG_SHIFT
            if flags & NEEDS_FOLDING or flags & previous & REORDERS:
                hard[row] = found = True
                break
            previous = flags
    return found
