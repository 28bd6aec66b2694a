"""Where each token stands in the text that the user gave."""

from __future__ import annotations

import itertools
import unicodedata

import numpy as np

from sortal.runtime.arrays import Offsets
from sortal.tables.texts import Texts
from sortal.text.characters import NEGATED, fold
from sortal.text.preparation import Preparation
from sortal.text.rewriting import PADDING
from sortal.text.tagged_lemmas import tagged_lemmas
from sortal.text.tokeniser import scan
from sortal.text.tokens import tokenise


def token_places(text: str, preparation: Preparation) -> list[tuple[int, int, int]]:
    """The hash, start and end of each of `preparation.tokens`; `text[start:end]` is its source."""
    texts = preparation.clean(Texts.from_strings([text]))
    cleaned = texts[0]
    if preparation.lemmas == "spacy":
        tokens, spans = tagged_lemmas(texts, preparation.language, preparation.drop_punctuation)
    else:
        tokens, spans = tokenise(texts), _spans(cleaned)
    spans = spans[preparation.wanted(tokens)[tokens.ids]]
    tokens = preparation.change_words(tokens)
    places = []
    for key, (start, end) in zip(tokens.hashes[tokens.ids].tolist(), spans.tolist(), strict=True):
        start += cleaned[start] == NEGATED and text[start] == " "
        while cleaned[end : end + 1] == PADDING:  # the rest of an HTML entity
            end += 1
        places.append((key, start, end))
    return places


def _spans(text: str) -> Offsets:
    """A row for each token: its first character, and the one after its last."""
    cuts = _cuts(text)
    pieces = [fold(text[start:end]).encode() for start, end in itertools.pairwise(cuts)]
    piece_of_byte = np.repeat(np.arange(len(pieces)), list(map(len, pieces)))
    found = scan(Texts.from_encoded([b"".join(pieces)]))
    starts, ends = found.starts[: len(found.hashes)], found.ends[: len(found.hashes)]
    bounds = np.stack([piece_of_byte[starts], piece_of_byte[ends - 1] + 1], axis=1)
    return np.array(cuts).take(bounds)


def _cuts(text: str) -> list[int]:
    """The bounds of the smallest pieces that fold alone as they do together."""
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
