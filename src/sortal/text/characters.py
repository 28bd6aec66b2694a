"""Classifies characters for the tokeniser, and folds their case and Unicode form."""

from __future__ import annotations

import functools
import unicodedata
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sortal.runtime.arrays import Bytes, Hashes, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import bytes_between, lowest_bit
from sortal.tables.texts import Texts
from sortal.text.hashing import absorb, finish
from sortal.text.index import Index
from sortal.text.rewriting import BLANK, NEWLINE, keep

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
    """Applies NFC and case folding. The Turkish İ becomes a plain i, without a second dot."""
    composed = unicodedata.normalize("NFC", text).replace("İ", "i")
    return unicodedata.normalize("NFC", composed.casefold())


def normalise_unicode(texts: Texts) -> Texts:
    """Folds the words that the tokeniser cannot fold by table, such as decomposed accents.

    Python sees each distinct one once. Nothing composes across a space, so the rest can stay.
    """
    data, rows, table = texts.data, texts.offsets, character_table()
    if not _has_hard_word(data, rows, table):
        return texts
    spans, hashes = np.empty((texts.size // 2, 2), np.int64), np.empty(texts.size // 2, np.uint64)
    count = _find_hard_words(data, rows, table, spans, hashes)
    numbers, firsts = Index(count // 4).add(hashes[:count])
    whole, bounds = data[rows[0] : rows[-1]].tobytes(), spans[firsts] - rows[0]
    words = b"\n".join(map(whole.__getitem__, map(slice, *bounds.T.tolist())))
    folded = np.frombuffer(f"\n{fold(words.decode())}\n".encode(), np.uint8)
    breaks = np.flatnonzero(folded == NEWLINE)
    out = np.empty(texts.size + np.diff(breaks)[numbers].sum(), np.uint8)
    offsets = np.zeros(len(rows), np.int64)
    _replace_words(data, rows, spans, numbers, folded, breaks, out, offsets[1:])
    out.flags.writeable = False
    return Texts(out[: offsets[-1]], offsets)


@subroutine
def read_code(data: Bytes, at: Scalar) -> tuple[Scalar, Scalar]:
    """Returns the code point at byte `at` of valid UTF-8, and the byte after it."""
    code: Scalar = np.int64(data[np.uint64(at)])
    if code < 0x80:
        return code, at + 1
    code = code << 6 | data[np.uint64(at + 1)] & 0x3F
    if code < 0xE0 << 6:
        return code & 0x7FF, at + 2
    code = code << 6 | data[np.uint64(at + 2)] & 0x3F
    if code < 0xF0 << 12:
        return code & 0xFFFF, at + 3
    return (code << 6 | data[np.uint64(at + 3)] & 0x3F) & 0x1FFFFF, at + 4


@subroutine
def read_character(data: Bytes, at: int, table: CharacterTable) -> tuple[Scalar, Scalar]:
    """Returns the table's entry for the character at byte `at`, and the byte after it."""
    first = np.uint64(data[np.uint64(at)])
    if first < 0x80:
        return np.int64(table[first]), at + 1
    code, after = read_code(data, at)
    return np.int64(table[np.uint64(min(code, LAST))]), after


@subroutine
def is_ascii(data: Bytes, start: Scalar, end: Scalar) -> Scalar:
    high_bits = np.uint8(0)
    for byte in range(np.uint64(start), np.uint64(end)):
        high_bits = np.uint8(high_bits | data[byte])
    return high_bits < 0x80


@subroutine
def next_hard(data: Bytes, at: Scalar, end: Scalar, table: CharacterTable) -> Scalar:
    """Returns where the next character starts that cannot be folded alone, or `end`."""
    previous = 0
    while at < end:
        entry, after = read_character(data, at, table)
        if after == at + 1:  # no ASCII has a flag, so a run of it can be passed
            while after + 64 <= end and not bytes_between(data, after, 0x80, 0xFF):
                after += 64
            if after + 64 <= end:
                after += lowest_bit(bytes_between(data, after, 0x80, 0xFF))
        flags = entry >> FLAG_SHIFT
        if flags & NEEDS_FOLDING or flags & previous & REORDERS:
            break
        at, previous = after, flags
    return at


@kernel
def _has_hard_word(data: Bytes, rows: Offsets, table: CharacterTable) -> bool:
    """May also be true for two marks that end one row and start the next."""
    return bool(next_hard(data, rows[0], rows[-1], table) < rows[-1])


@kernel
def _find_hard_words(
    data: Bytes, rows: Offsets, table: CharacterTable, spans: Offsets, hashes: Hashes
) -> int:
    """Finds the runs between ASCII blanks that the table cannot fold. Each has 2+ bytes."""
    count = 0
    for row in range(len(rows) - 1):
        end = rows[row + 1]
        at = next_hard(data, rows[row], end, table)
        while at < end:
            while at > rows[row] and data[at - 1] > BLANK:
                at -= 1
            spans[count, 0], state = at, np.uint64(0)
            while at < end and data[at] > BLANK:
                state = absorb(state, np.int64(data[at]))
                at += 1
            spans[count, 1], hashes[count] = at, finish(state)
            count += 1
            at = next_hard(data, at, end, table)
    return count


@kernel
def _replace_words(
    data: Bytes,
    rows: Offsets,
    spans: Offsets,
    numbers: Ids,
    words: Bytes,
    breaks: Offsets,
    out: Bytes,
    ends: Offsets,
) -> None:
    """Replaces span `i` with word `numbers[i]`, which lies between two of `breaks`."""
    size, span = np.int64(0), 0
    for row in range(len(ends)):
        at = rows[row]
        while span < len(numbers) and spans[span, 0] < rows[row + 1]:
            size = keep(data, at, spans[span, 0], out, size)
            size = keep(words, breaks[numbers[span]] + 1, breaks[numbers[span] + 1], out, size)
            at = spans[span, 1]
            span += 1
        ends[row] = size = keep(data, at, rows[row + 1], out, size)
