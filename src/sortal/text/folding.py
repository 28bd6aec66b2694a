"""Repairs UTF-8 and does what `characters.fold` does, in kernels, for use without Python.

Python itself calls `unicodedata`, from which the tables here are built.
"""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Iterable

import numpy as np

from sortal.runtime.arrays import Array, Bytes, Ids, Offsets, Scalar
from sortal.runtime.kernels import allocating_subroutine, subroutine
from sortal.text.characters import LAST, CharacterTable, is_ascii, next_hard, read_code
from sortal.text.rewriting import BLANK, keep, put

# Each table is sorted, and each entry packs three numbers:
# decompositions: a character, its first part, and its second part or 0
# compositions: a first part, a second part, and the character that they make
# classes: the last character of a run, 0, and the run's combining class
# cases: a character, a place in what it folds to, and the character at that place
Folding = tuple[Offsets, Offsets, Offsets, Offsets]

_BITS = 21
_MASK = (1 << _BITS) - 1
_REPLACEMENT, _DOTTED_I, _PLAIN_I = map(ord, "\N{REPLACEMENT CHARACTER}İi")
_FIRST_COMPOSED, _FIRST_MARK = 0xC0, 0x300
# Hangul syllables are made by arithmetic, of a lead, a vowel and perhaps a tail.
_SYLLABLE, _LEAD, _VOWEL, _NO_TAIL = 0xAC00, 0x1100, 0x1161, 0x11A7
_LEADS, _VOWELS, _TAILS = 19, 21, 28
_SYLLABLES = _LEADS * _VOWELS * _TAILS
# A byte becomes at most this many code points at any step of folding, and this many bytes.
MOST_CODES, MOST_BYTES = 2, 3


@functools.cache
def folding_tables() -> Folding:
    every = list(map(chr, range(LAST)))
    decompositions, compositions = [], []
    for code, parts in enumerate(map(unicodedata.decomposition, every)):
        if parts and not parts.startswith("<"):
            first, second, *_ = (int(part, 16) for part in f"{parts} 0".split())
            decompositions.append((code, first, second))
            if unicodedata.is_normalized("NFC", every[code]):
                compositions.append((first, second, code))
    of_each = np.array(list(map(unicodedata.combining, every)))
    classes = [(last, 0, of_each[last]) for last in np.flatnonzero(np.diff(of_each))]
    cases = [
        (code, place, ord(part))
        for code, folded in enumerate(map(str.casefold, every))
        if folded != every[code]
        for place, part in enumerate(folded)
    ]
    return _table(decompositions), _table(compositions), _table(classes), _table(cases)


def _table(entries: Iterable[tuple[Scalar, Scalar, Scalar]]) -> Offsets:
    """Packs and sorts entries. The last one is above all code points, so every search ends."""
    packed = (int(a) << 2 * _BITS | int(b) << _BITS | int(c) for a, b, c in entries)
    return np.array([*sorted(packed), _MASK << 2 * _BITS], np.int64)


@subroutine
def repair_utf8(data: Bytes, out: Bytes) -> Scalar:
    """Writes what `decode(errors="replace")` gives, at most three bytes for each, and its size."""
    at, size = np.int64(0), np.int64(0)
    if is_ascii(data, at, len(data)):
        return keep(data, at, len(data), out, size)
    while at < len(data):
        lead = np.int64(data[at])
        if lead < 0x80:
            out[size] = lead
            at, size = at + 1, size + 1
            continue
        length = 2 + (lead >= 0xE0) + (lead >= 0xF0)
        # The second byte's range rules out overlong forms, surrogates and what is past Unicode.
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        end, is_lead = at + 1, 0xC2 <= lead <= 0xF4
        while is_lead and end < at + length and end < len(data) and low <= data[end] <= high:
            end, low, high = end + 1, 0x80, 0xBF
        if end == at + length:
            size = keep(data, at, end, out, size)
        else:
            size = put(_REPLACEMENT, out, size)
        at = end
    return size


@allocating_subroutine
def normalise_row(data: Bytes, characters: CharacterTable, folding: Folding) -> Bytes:
    """Does what `normalise_unicode` does to one valid text. Returns `data` if nothing changes."""
    longest, none = np.int64(0), np.int64(0)
    if is_ascii(data, none, len(data)):
        return data
    start, end = _next_hard_word(data, none, characters)
    while start < end:
        longest = max(longest, end - start)
        start, end = _next_hard_word(data, end, characters)
    if not longest:
        return data
    codes, out = room_to_fold(longest), np.empty(MOST_BYTES * len(data), np.uint8)
    at, size = none, none
    while at < len(data):
        start, end = _next_hard_word(data, at, characters)
        size = keep(data, at, start, out, size)
        for place in range(fold_codes(data, start, end, folding, codes)):
            size = put(np.int64(codes[0, place]), out, size)
        at = end
    return out[:size]


@allocating_subroutine
def room_to_fold(size: Scalar) -> Ids:
    return np.empty((2, MOST_CODES * size), np.int32)


@allocating_subroutine
def fold_codes(data: Bytes, start: Scalar, end: Scalar, folding: Folding, room: Ids) -> Scalar:
    """Writes the code points of `fold` of some valid UTF-8 in `room[0]`, and returns how many."""
    codes, spare, cases = room[0], room[1], folding[3]
    at, count = np.int64(start), np.int64(0)
    while at < end:
        code, at = read_code(data, at)
        count = _decompose(code, folding, spare, count)
    _reorder(spare, count, codes)
    composed, count = _compose(codes, count, folding[1]), np.int64(0)
    for place in range(composed):
        code = np.int64(_PLAIN_I if codes[place] == _DOTTED_I else codes[place])
        if code < 0x80:  # spares most letters the search
            spare[count], count = code + 32 * (65 <= code <= 90), count + 1
            continue
        entry = _search(cases, code, 0)
        if cases[entry] >> 2 * _BITS != code:
            count = _decompose(code, folding, spare, count)
        while cases[entry] >> 2 * _BITS == code:
            count = _decompose(cases[entry] & _MASK, folding, spare, count)
            entry += 1
    _reorder(spare, count, codes)
    return _compose(codes, count, folding[1])


@subroutine
def first_not_below(rising: Array, value: Scalar) -> Scalar:
    """Returns what `np.searchsorted` does."""
    low, high = np.int64(0), np.int64(len(rising))
    while low < high:
        middle = (low + high) >> 1
        if rising[np.uint64(middle)] < value:
            low = middle + 1
        else:
            high = middle
    return low


@subroutine
def _search(table: Offsets, first: Scalar, second: Scalar) -> Scalar:
    return first_not_below(table, first << 2 * _BITS | second << _BITS)


@subroutine
def _next_hard_word(data: Bytes, at: Scalar, characters: CharacterTable) -> tuple[Scalar, Scalar]:
    """Returns the bounds of the next word that the tokeniser cannot fold, or the end twice."""
    start = end = next_hard(data, at, len(data), characters)
    while at < start < len(data) and data[start - 1] > BLANK:
        start -= 1
    while end < len(data) and data[end] > BLANK:
        end += 1
    return start, end


@allocating_subroutine
def _decompose(code: Scalar, folding: Folding, out: Ids, size: Scalar) -> Scalar:
    """Appends a character's parts, each with its combining class in the bits above it."""
    syllable, start = code - _SYLLABLE, size
    if 0 <= syllable < _SYLLABLES:
        out[size] = _LEAD + syllable // (_VOWELS * _TAILS)
        out[size + 1] = _VOWEL + syllable // _TAILS % _VOWELS
        out[size + 2] = _NO_TAIL + syllable % _TAILS
        return size + 2 + (syllable % _TAILS > 0)
    decompositions, classes = folding[0], folding[2]
    out[size], size = code, size + 1
    while code >= _FIRST_COMPOSED:  # only a first part can have parts of its own
        entry = decompositions[_search(decompositions, code, 0)]
        if entry >> 2 * _BITS != code:
            break
        out[start] = code = entry >> _BITS & _MASK
        if entry & _MASK:
            for place in range(size, start + 1, -1):
                out[place] = out[place - 1]
            out[start + 1], size = entry & _MASK, size + 1
    for place in range(start, size):
        if out[place] >= _FIRST_MARK:
            out[place] |= (classes[_search(classes, np.int64(out[place]), 0)] & _MASK) << _BITS
    return size


@subroutine
def _reorder(codes: Ids, count: Scalar, out: Ids) -> None:
    """Sorts each run of marks by class, with a pass for each class in it. There are under 60."""
    size = np.int64(0)
    while size < count:
        start, end = size, size + 1
        while end < count and codes[start] > _MASK and codes[end] > _MASK:
            end += 1
        wanted = np.int64(0)
        while size < end:
            following = np.int64(_MASK)
            for place in range(start, end):
                own = np.int64(codes[place] >> _BITS)
                if own == wanted:
                    out[size], size = codes[place], size + 1
                elif own > wanted:
                    following = min(following, own)
            wanted = following


@subroutine
def _compose(codes: Ids, count: Scalar, compositions: Offsets) -> Scalar:
    """Composes ordered parts in place, drops their classes, and returns how many are left."""
    size, base, last_class = np.int64(0), np.int64(-1), np.int64(0)
    for place in range(count):
        code, own_class = np.int64(codes[place] & _MASK), np.int64(codes[place] >> _BITS)
        if code >= _FIRST_MARK and base >= 0 and (base == size - 1 or last_class < own_class):
            both = _composite(np.int64(codes[base]), code, compositions)
            if both:
                codes[base] = both
                continue
        base = base if own_class else size
        codes[size], size, last_class = code, size + 1, own_class
    return size


@subroutine
def _composite(first: Scalar, second: Scalar, compositions: Offsets) -> Scalar:
    """Returns the character that two make, or 0."""
    lead, syllable = first - _LEAD, first - _SYLLABLE
    vowel, tail = second - _VOWEL, second - _NO_TAIL
    if 0 <= lead < _LEADS and 0 <= vowel < _VOWELS:
        return _SYLLABLE + (lead * _VOWELS + vowel) * _TAILS
    if 0 <= syllable < _SYLLABLES and syllable % _TAILS == 0 and 0 < tail < _TAILS:
        return first + tail
    entry = compositions[_search(compositions, first, second)]
    return entry & _MASK if entry >> _BITS == first << _BITS | second else 0
