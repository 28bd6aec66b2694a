"""Marks English words after a negation, so that "not good" is not "good"."""

from __future__ import annotations

import itertools

import numpy as np

from sortal.runtime.arrays import Bytes, Offsets
from sortal.runtime.kernels import kernel
from sortal.text.characters import (
    APOSTROPHE,
    CODE_MASK,
    IGNORED,
    KIND_SHIFT,
    LETTER,
    NEGATED,
    CharacterTable,
    character_table,
    read_character,
)
from sortal.text.rewriting import BLANK, keep, packed, put

_NEGATIONS = """no not never none nor neither nothing nobody nowhere without cannot hardly barely
    aint arent cant couldnt didnt doesnt dont hasnt havent isnt wasnt werent wont wouldnt"""
_WORDS = [packed(word) for word in _NEGATIONS.split()]
# A table in which each has a slot to itself.
_SLOTS = next(n for n in itertools.count(64) if len({word % n for word in _WORDS}) == len(_WORDS))
_TABLE = np.ones(_SLOTS, np.uint64)
_TABLE[[word % _SLOTS for word in _WORDS]] = _WORDS

_NT, _BUT, _MARK, _APOSTROPHE = packed("n't"), packed("but"), ord(NEGATED), ord("'")
_ENDS_SCOPE = np.isin(np.arange(256), list(b".,;:!?()\n"))


def mark_negation(data: Bytes, rows: Offsets, out: Bytes, ends: Offsets) -> None:
    mark_with_table(data, rows, character_table(), out, ends)


@kernel
def mark_with_table(
    data: Bytes, rows: Offsets, table: CharacterTable, out: Bytes, ends: Offsets
) -> None:
    size = np.int64(0)
    for row in range(len(ends)):
        done, end = rows[row], rows[row + 1]
        at, in_scope = done, False
        while at < end:
            start, word, code = at, 0, 0  # `word` is its last eight letters
            while at < end:
                entry, at = read_character(data, at, table)
                kind, code = entry >> KIND_SHIFT, min(entry & CODE_MASK, 255)
                if kind == LETTER:
                    word = word << 8 | code
                elif kind == APOSTROPHE and word:
                    word = word << 8 | _APOSTROPHE
                elif kind != IGNORED:
                    break
            if word == _BUT:
                in_scope = False
            if in_scope and word and data[start - 1] == BLANK:
                size = put(_MARK, out, keep(data, done, start - 1, out, size))
                done = start
            known = _TABLE[np.uint64(word) % np.uint64(_SLOTS)] == np.uint64(word)
            in_scope = (in_scope | known | (word & 0xFFFFFF == _NT)) & ~_ENDS_SCOPE[code]
        ends[row] = size = keep(data, done, end, out, size)
