"""The tokens of many texts with their places in the originals, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sortal.runtime.arrays import Array, Doubles, Hashes, Ids, Offsets
from sortal.runtime.kernels import kernel
from sortal.tables.texts import Texts
from sortal.text.characters import fold_hard_rows
from sortal.text.index import Index
from sortal.text.places import character_spans, place_tokens
from sortal.text.preparation import Preparation
from sortal.text.tokeniser import scan
from sortal.text.tokens import Tokens

_WORTH_NAMING = 0.1  # of the weight of the text's strongest word


@dataclass(frozen=True, eq=False)
class Words:
    """Token `i` is the bytes `starts[i]:ends[i]` of `texts.data`."""

    texts: Texts
    hashes: Hashes
    starts: Offsets
    ends: Offsets

    def __len__(self) -> int:
        return len(self.hashes)

    @cached_property
    def offsets(self) -> Offsets:
        """Row `i` has tokens `offsets[i]` to `offsets[i + 1]`."""
        return np.searchsorted(self.starts, self.texts.offsets)

    @cached_property
    def firsts(self) -> Offsets:
        """For each token, the first of its text that is the same word."""
        index, firsts = Index(), np.empty(len(self), np.int64)
        ids = index.add(self.hashes)[0]
        _find_firsts(ids, self.offsets, np.full(len(index), -1), firsts)
        return firsts

    def totals(self, weights: Array) -> Doubles:
        """Each word's weight, repeats and all, at its first token; 0 at the others."""
        return np.bincount(self.firsts, weights, len(self)).astype(np.float64, copy=False)

    def strongest(self, totals: Doubles, count: int) -> Offsets:
        """A row for each text: its tokens with the highest totals above 0, padded with -1."""
        chosen = np.full((len(self.texts), count), -1)
        _find_strongest(totals, self.offsets, chosen)
        return chosen

    def spelling(self, token: int) -> str:
        return self.texts.data[self.starts[token] : self.ends[token]].tobytes().decode()

    @cached_property
    def characters(self) -> Offsets:
        """A row for each token: its start and end among the characters of its own text."""
        return character_spans(self.texts, self.offsets, self.starts, self.ends)


def read_words(texts: Texts, preparation: Preparation) -> tuple[Tokens, Words]:
    tokens, starts, ends = place_tokens(texts, preparation)
    return tokens, Words(texts, tokens.hashes.take(tokens.ids), starts, ends)


def as_written(texts: Texts, tokens: Tokens, start: int, length: int) -> str:
    """`start` is a place in `tokens.ids`. The run lies in one text, and comes back on one line."""
    row = int(np.searchsorted(tokens.offsets, start, side="right")) - 1
    found, first = scan(fold_hard_rows(texts.slice(row, row + 1))), start - tokens.offsets[row]
    written = found.texts.data[found.starts[first] : found.ends[first + length - 1]]
    return " ".join(written.tobytes().decode(errors="replace").split())


def merged(parts: Sequence[tuple[Words, Array]]) -> tuple[Words, Array]:
    """Several readings of the same texts as one. Tokens that overlap join their weights."""
    if len(parts) == 1 or not any(len(words) for words, _ in parts):
        return parts[0]
    columns = [(words.hashes, words.starts, words.ends, weights) for words, weights in parts]
    hashes, starts, ends, weights = map(np.concatenate, zip(*columns, strict=True))
    order = np.argsort(starts, kind="stable")
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    heads = np.flatnonzero(np.append(True, starts[1:] >= reach[:-1]))
    ends = reach[np.append(heads[1:], len(order)) - 1]
    words = Words(parts[0][0].texts, hashes[order[heads]], starts[heads], ends)
    return words, np.add.reduceat(weights[order], heads)


@kernel
def _find_firsts(ids: Ids, offsets: Offsets, latest: Offsets, firsts: Offsets) -> None:
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            earlier = latest[ids[at]]
            firsts[at] = latest[ids[at]] = earlier if earlier >= offsets[row] else at


@kernel
def _find_strongest(totals: Doubles, offsets: Offsets, chosen: Offsets) -> None:
    count = chosen.shape[1]
    for row in range(len(chosen)):
        highest = 0.0
        for at in range(offsets[row], offsets[row + 1]):
            highest = max(highest, totals[at])
        least, held = highest * _WORTH_NAMING, 0
        for at in range(offsets[row], offsets[row + 1]):
            if totals[at] > least:
                place = min(held, count - 1)
                while place and totals[chosen[row, place - 1]] < totals[at]:
                    chosen[row, place] = chosen[row, place - 1]
                    place -= 1
                chosen[row, place] = at
                held += 1
                if held >= count:
                    least = totals[chosen[row, count - 1]]
