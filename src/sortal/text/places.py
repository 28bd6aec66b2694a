"""Finds each token's offsets in the text that the user gave."""

from __future__ import annotations

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable

import numpy as np

from sortal.runtime.arrays import Array, Offsets
from sortal.tables.texts import Texts
from sortal.text.characters import NEGATED, fold, normalise_unicode
from sortal.text.hashing import code_points
from sortal.text.index import Index
from sortal.text.preparation import Preparation
from sortal.text.rewriting import BLANK, PADDING
from sortal.text.tokeniser import scan
from sortal.text.tokens import Tokens, tokenise

# Nothing composes with an ASCII character that follows it, so these runs fold independently.
_RUNS = re.compile(r"[\0-\x7f]?[^\0-\x7f]+|[\0-\x7f]+(?![^\0-\x7f])")
_Pieces = tuple[bytes, Array, Array]  # a run folded; each piece's characters, and its folded bytes


def place_tokens(texts: Texts, preparation: Preparation) -> tuple[Tokens, Offsets, Offsets]:
    """Returns `preparation.tokens(texts)`, and each one's start and end in `texts.data`."""
    cleaned = preparation.clean(texts)
    if "opening" in preparation.cleaners:
        cleaned = _as_long_as(texts, cleaned)
    if preparation.lemmas == "spacy":
        tokens, spans = preparation.tagged(cleaned)
        starts, ends = _in_original(texts, cleaned, *_in_batch(texts, tokens, spans))
    elif (hard := _hard_rows(cleaned)).any():
        tokens = tokenise(cleaned)
        spans = _spans_around_hard_rows(cleaned, tokens, hard)
        starts, ends = _in_original(texts, cleaned, *_in_batch(texts, tokens, spans))
    else:
        found, index = scan(cleaned), Index(min(cleaned.size // 64, 1 << 16))
        ids, firsts = index.add(found.hashes)
        tokens = Tokens(ids, found.offsets, found.spell(firsts), index.hashes)
        starts, ends = found.starts, found.ends
        if preparation.cleaners:
            spans = _to_characters(cleaned, np.stack([starts, ends]))
            starts, ends = _in_original(texts, cleaned, *spans)
    if not (wanted := preparation.wanted(tokens)).all():
        kept = wanted.take(tokens.ids)
        starts, ends = starts[kept], ends[kept]
    return preparation.change_words(tokens), starts, ends


def character_spans(texts: Texts, offsets: Offsets, starts: Offsets, ends: Offsets) -> Offsets:
    """Returns a row for each token: its start and end among the characters of its own text."""
    before = np.repeat(texts.offsets[:-1], np.diff(offsets))
    places = _to_characters(texts, np.stack([before, starts, ends], axis=1))
    spans: Offsets = places[:, 1:] - places[:, :1]
    return spans


def _as_long_as(texts: Texts, cut: Texts) -> Texts:
    """Returns the cut texts with a blank for each character that they lost."""
    lost = np.diff(_to_characters(texts, texts.offsets) - _to_characters(cut, cut.offsets))
    data = np.insert(cut.data[: cut.offsets[-1]], np.repeat(cut.offsets[1:], lost), BLANK)
    data.flags.writeable = False
    return Texts(data, cut.offsets + np.append(0, lost.cumsum()))


def _hard_rows(texts: Texts) -> Array:
    if (folded := normalise_unicode(texts)) is texts:
        return np.zeros(len(texts), np.bool_)
    return np.array([folded.encoded(row) != texts.encoded(row) for row in range(len(texts))])


def _spans_around_hard_rows(texts: Texts, tokens: Tokens, hard: Array) -> Offsets:
    """Returns the tokens' spans, taking one by one the few rows whose characters folding moves."""
    spans, sizes = np.empty((len(tokens.ids), 2), np.int64), np.diff(tokens.offsets)
    easy = texts.take(np.flatnonzero(~hard))
    found = scan(easy)
    spans[np.repeat(~hard, sizes)] = character_spans(easy, found.offsets, found.starts, found.ends)
    pieces_of = functools.cache(_pieces)
    for row in np.flatnonzero(hard & (sizes > 0)).tolist():
        spans[tokens.offsets[row] : tokens.offsets[row + 1]] = _spans(texts[row], pieces_of)
    return spans


def _spans(text: str, pieces_of: Callable[[str], _Pieces]) -> Offsets:
    """Returns a row for each token: its first character, and the one after its last."""
    folded, characters, sizes = zip(*map(pieces_of, _RUNS.findall(text)), strict=True)
    cuts = np.append(0, np.concatenate(characters).cumsum())
    piece_of_byte = np.repeat(np.arange(len(cuts) - 1), np.concatenate(sizes))
    found = scan(Texts.from_encoded([b"".join(folded)]))
    bounds = np.stack([piece_of_byte[found.starts], piece_of_byte[found.ends - 1] + 1], axis=1)
    spans: Offsets = cuts.take(bounds)
    return spans


def _pieces(run: str) -> _Pieces:
    if run.isascii():
        ones = np.ones(len(run), np.int64)
        return run.encode(), ones, ones
    cuts = _cuts(run)
    pieces = [fold(run[start:end]).encode() for start, end in itertools.pairwise(cuts)]
    return b"".join(pieces), np.diff(cuts), np.array(list(map(len, pieces)))


def _cuts(text: str) -> list[int]:
    """Returns the bounds of the smallest pieces that fold alone as they do together."""
    cuts = [0]
    for at, character in enumerate(text[1:], 1):
        if character.isascii() or _stands_alone(character, text, cuts[-1], at):
            cuts.append(at)
    return [*cuts, len(text)]


def _stands_alone(character: str, text: str, start: int, at: int) -> bool:
    if unicodedata.combining(unicodedata.normalize("NFD", character)[0]):
        return False
    before = text[start:at]  # Korean letters and some Indic vowels compose with it
    return fold(before + character) == fold(before) + fold(character)


def _in_batch(texts: Texts, tokens: Tokens, spans: Array) -> Array:
    """Converts spans among each text's own characters to spans among those of all the texts."""
    before = np.repeat(_to_characters(texts, texts.offsets[:-1]), np.diff(tokens.offsets))
    return np.ascontiguousarray(spans.T + before)


def _in_original(texts: Texts, cleaned: Texts, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Converts character offsets in the cleaned texts to byte offsets in the originals."""
    (before, bounds), after = code_points(texts), code_points(cleaned)[0]
    starts = starts + ((after[starts] == ord(NEGATED)) & (before[starts] == BLANK))
    padding = np.append(after == ord(PADDING), False)  # the rest of an HTML entity
    if padding.any():
        padding[bounds] = False
        stops = np.flatnonzero(~padding)
        ends = stops[np.searchsorted(stops, ends)]
    return _to_bytes(texts, starts), _to_bytes(texts, ends)


def _continuation_bytes(texts: Texts) -> Offsets:
    """Returns the offsets of UTF-8 continuation bytes, from the start of the first text."""
    return np.flatnonzero(texts.data[texts.offsets[0] : texts.offsets[-1]] & 0xC0 == 0x80)


def _to_characters(texts: Texts, places: Array) -> Array:
    places = places - texts.offsets[0]
    characters: Array = places - np.searchsorted(_continuation_bytes(texts), places)
    return characters


def _to_bytes(texts: Texts, places: Array) -> Array:
    trailing = _continuation_bytes(texts)
    owners = trailing - np.arange(len(trailing)) - 1
    in_data: Array = places + np.searchsorted(owners, places) + texts.offsets[0]
    return in_data
