"""The tokens of many texts with their places in the originals, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sortal.runtime.arrays import Array, Doubles, Hashes, Ids, Offsets
from sortal.runtime.kernels import kernel
from sortal.tables.texts import Texts
from sortal.text.characters import NEGATED, fold_hard_rows
from sortal.text.hashing import code_points
from sortal.text.index import Index
from sortal.text.places import token_places
from sortal.text.preparation import Preparation
from sortal.text.rewriting import BLANK, PADDING
from sortal.text.tagged_lemmas import tagged_lemmas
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
        before = np.repeat(self.texts.offsets[:-1], np.diff(self.offsets))
        places = _to_characters(self.texts, np.stack([before, self.starts, self.ends], axis=1))
        spans: Offsets = places[:, 1:] - places[:, :1]
        return spans


def place_tokens(texts: Texts, preparation: Preparation) -> tuple[Tokens, Words]:
    """`preparation.tokens(texts)`, and where each stands: `token_places` for a whole batch."""
    cleaned = preparation.clean(texts)
    if preparation.lemmas == "spacy":
        tokens, spans = tagged_lemmas(cleaned, preparation.language, preparation.drop_punctuation)
        starts, ends = _in_original(texts, cleaned, *_in_batch(texts, tokens, spans))
    elif (hard := _hard_rows(cleaned)).any():
        return _around_hard_rows(texts, preparation, hard)
    else:
        found, index = scan(cleaned), Index(min(cleaned.size // 64, 1 << 16))
        ids, firsts = index.add(found.hashes)
        tokens = Tokens(ids, found.offsets, found.spell(firsts), index.hashes)
        starts, ends = found.starts[: len(ids)], found.ends[: len(ids)]
        if preparation.cleaners:
            spans = _to_characters(cleaned, np.stack([starts, ends]))
            starts, ends = _in_original(texts, cleaned, *spans)
    if not (wanted := preparation.wanted(tokens)).all():
        kept = wanted.take(tokens.ids)
        starts, ends = starts[kept], ends[kept]
    tokens = preparation.change_words(tokens)
    return tokens, Words(texts, tokens.hashes.take(tokens.ids), starts, ends)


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


def _hard_rows(texts: Texts) -> Array:
    if (folded := fold_hard_rows(texts)) is texts:
        return np.zeros(len(texts), np.bool_)
    return np.array([folded.encoded(row) != texts.encoded(row) for row in range(len(texts))])


def _around_hard_rows(texts: Texts, preparation: Preparation, hard: Array) -> tuple[Tokens, Words]:
    """Folding moves the characters of these few rows, so they are placed one by one."""
    tokens, easy = preparation.tokens(texts), np.flatnonzero(~hard)
    spans = np.empty((len(tokens.ids), 2), np.int64)
    sizes = np.diff(tokens.offsets)
    if len(easy):
        spans[np.repeat(~hard, sizes)] = place_tokens(texts.take(easy), preparation)[1].characters
    for row in np.flatnonzero(hard & (sizes > 0)).tolist():
        places = token_places(texts[row], preparation)
        spans[tokens.offsets[row] : tokens.offsets[row + 1]] = [place[1:] for place in places]
    starts, ends = _to_bytes(texts, _in_batch(texts, tokens, spans))
    return tokens, Words(texts, tokens.hashes.take(tokens.ids), starts, ends)


def _in_batch(texts: Texts, tokens: Tokens, spans: Offsets) -> Array:
    """Starts and ends among each text's own characters, to those among all the texts'."""
    before = np.repeat(_to_characters(texts, texts.offsets[:-1]), np.diff(tokens.offsets))
    return np.ascontiguousarray(spans.T + before)


def _in_original(texts: Texts, cleaned: Texts, starts: Array, ends: Array) -> tuple[Array, Array]:
    """From characters of the cleaned texts to bytes of the originals."""
    (before, bounds), after = code_points(texts), code_points(cleaned)[0]
    starts = starts + ((after[starts] == ord(NEGATED)) & (before[starts] == BLANK))
    padding = np.append(after == ord(PADDING), False)  # the rest of an HTML entity
    if padding.any():
        padding[bounds] = False
        stops = np.flatnonzero(~padding)
        ends = stops[np.searchsorted(stops, ends)]
    return _to_bytes(texts, starts), _to_bytes(texts, ends)


def _trailing_bytes(texts: Texts) -> Offsets:
    """Those that continue a character, from the start of the first text."""
    return np.flatnonzero(texts.data[texts.offsets[0] : texts.offsets[-1]] & 0xC0 == 0x80)


def _to_characters(texts: Texts, places: Array) -> Array:
    places = places - texts.offsets[0]
    characters: Array = places - np.searchsorted(_trailing_bytes(texts), places)
    return characters


def _to_bytes(texts: Texts, places: Array) -> Array:
    trailing = _trailing_bytes(texts)
    owners = trailing - np.arange(len(trailing)) - 1
    in_data: Array = places + np.searchsorted(owners, places) + texts.offsets[0]
    return in_data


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
