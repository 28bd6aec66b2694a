"""Represents texts as sequences of word ids, and words as sequences of character ids."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sortal.runtime.arrays import Bools, Hashes, Ids, Offsets, chunks
from sortal.runtime.threads import parallel_map
from sortal.tables.texts import Texts
from sortal.text.characters import normalise_unicode
from sortal.text.hashing import code_points, hash_sequences, hash_whole
from sortal.text.index import Index
from sortal.text.tokeniser import scan
from sortal.text.turns import Turns

_CHUNK_BYTES = _CHUNK_TOKENS = 1 << 18
WORD_EDGE = ord(" ")
ASCII_PUNCTUATION = np.array([code < 128 and not chr(code).isalnum() for code in range(256)])


@dataclass(frozen=True, eq=False)
class Tokens:
    """Row `i` is `ids[offsets[i]:offsets[i + 1]]`; an id indexes `units` and `hashes`."""

    ids: Ids
    offsets: Offsets
    units: Texts  # the distinct words, or characters, folded; each is in some row
    hashes: Hashes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> list[str]:
        return list(self.units.take(self.ids[self.offsets[row] : self.offsets[row + 1]]))

    @cached_property
    def fingerprints(self) -> Hashes:
        """Returns a hash of each row, equal for rows with the same tokens in the same order."""
        prints = np.empty(len(self), np.uint64)

        def hash_rows(rows: tuple[int, int]) -> None:
            hash_sequences(self.hashes, self.ids, self.offsets[rows[0] :], prints[slice(*rows)])

        parallel_map(hash_rows, chunks(self.offsets, _CHUNK_TOKENS))
        return prints


def tokenise(texts: Texts) -> Tokens:
    index = Index(min(texts.size // 32, 1 << 16))
    ids = np.empty(texts.size, np.int32)  # pages that stay unused cost nothing
    offsets = np.zeros(len(texts) + 1, np.int64)
    pieces = chunks(texts.offsets, _CHUNK_BYTES)
    numbering = Turns(len(pieces))

    def read(piece: int) -> Texts:
        start, stop = pieces[piece]
        found = scan(normalise_unicode(texts.slice(start, stop)))
        with numbering.take(piece):
            offsets[start : stop + 1] = offsets[start] + found.offsets
            firsts = index.add(found.hashes, ids[offsets[start] : offsets[stop]])[1]
        return found.spell(firsts)

    units = parallel_map(read, range(len(pieces)))
    return Tokens(ids[: offsets[-1]], offsets, Texts.joined(units), index.hashes)


def characters_of(words: Texts) -> Tokens:
    """Returns a row for each word: its characters, with a space at either end."""
    codes, offsets = code_points(words)
    padded = np.insert(codes, np.repeat(offsets, 2)[1:-1], WORD_EDGE)
    present = np.bincount(padded) > 0
    units = Texts.from_strings(list(map(chr, np.flatnonzero(present).tolist())))
    ids = (present.cumsum(dtype=np.int32) - 1)[padded]
    return Tokens(ids, offsets + 2 * np.arange(len(offsets)), units, hash_whole(units))


def is_punctuation(units: Texts) -> Bools:
    """Flags ASCII punctuation and symbols, which say little about what a text is about."""
    return ASCII_PUNCTUATION[units.data[units.offsets[:-1]]]
