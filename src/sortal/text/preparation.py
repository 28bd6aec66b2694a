"""What is done to a text before its n-grams are counted."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from sortal.errors import SortalError
from sortal.runtime.arrays import Bools, Offsets
from sortal.tables.texts import Texts
from sortal.text.cleaners import CLEANERS, Cleaner
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.lemmas import lemmas_of
from sortal.text.stop_words import STOP_WORDS, unwanted
from sortal.text.tagged_lemmas import tagged_lemmas
from sortal.text.tokens import Tokens, tokenise

Lemmas = Literal["", "dictionary", "spacy", "wordnet"]


@dataclass(frozen=True)
class Preparation:
    cleaners: tuple[str, ...] = ()  # they run in the order of `CLEANERS`
    lemmas: Lemmas = ""
    language: str = "en"  # of the lemmas and stop words
    drop_stop_words: bool = False
    drop_punctuation: bool = False

    def __post_init__(self) -> None:
        for name in self.cleaners:
            if name not in CLEANERS:
                raise SortalError(
                    f"There is no cleaner named {name!r}. Choose from {', '.join(CLEANERS)}."
                )
        if self.lemmas not in get_args(Lemmas):
            raise SortalError(
                f"lemmas = {self.lemmas!r} should be one of {', '.join(get_args(Lemmas)[1:])}, "
                "or empty for none."
            )
        if not isinstance(self.language, str) or not re.fullmatch("[a-z]{2,3}", self.language):
            raise SortalError(f"language = {self.language!r} should be a code such as en or de.")
        if self.lemmas == "wordnet" and self.language != "en":
            raise SortalError(
                f"WordNet's lemmas are English, but the language is {self.language!r}. "
                'Use lemmas = "dictionary".'
            )
        if self.drop_stop_words and self.language not in STOP_WORDS:
            raise SortalError(
                f"There are stop words for {', '.join(STOP_WORDS)}, but not for "
                f"{self.language!r}. Keep them: idf gives common words little weight."
            )

    @property
    def unwanted(self) -> Index | None:
        """The hashes of the tokens to drop."""
        if not self.drop_stop_words and not self.drop_punctuation:
            return None
        return unwanted(self.language if self.drop_stop_words else None, self.drop_punctuation)

    @property
    def steps(self) -> list[Cleaner]:
        return [cleaner for name, cleaner in CLEANERS.items() if name in self.cleaners]

    def clean(self, texts: Texts) -> Texts:
        for cleaner in self.steps:
            texts = cleaner(texts)
        return texts

    def tokens(self, texts: Texts) -> Tokens:
        cleaned = self.clean(texts)
        tokens = self.tagged(cleaned)[0] if self.lemmas == "spacy" else tokenise(cleaned)
        return self.change_words(tokens)

    def tagged(self, cleaned: Texts) -> tuple[Tokens, Offsets]:
        """spaCy's tokens and their spans, less those that spaCy itself says to drop."""
        return tagged_lemmas(
            cleaned,
            self.language,
            drop_punctuation=self.drop_punctuation,
            drop_stop_words=self.drop_stop_words,
        )

    def wanted(self, tokens: Tokens) -> Bools:
        """Which units are not dropped."""
        if self.unwanted is None:
            return np.ones(len(tokens.hashes), np.bool_)
        return self.unwanted.find(tokens.hashes) < 0

    def change_words(self, tokens: Tokens) -> Tokens:
        """Stop words go first, since WordNet would turn "was" into "wa"."""
        if self.unwanted is not None:
            tokens = _only(tokens, self.wanted(tokens))
        if self.lemmas in ("dictionary", "wordnet"):
            tokens = _respelled(tokens, lemmas_of(tokens.units, self.lemmas, self.language))
        return tokens


# Both keep units numbered in the order first seen, with none unused.


def _only(tokens: Tokens, wanted: Bools) -> Tokens:
    kept = np.flatnonzero(wanted.take(tokens.ids))
    ids = (wanted.cumsum(dtype=np.int32) - 1).take(tokens.ids.take(kept))
    units = tokens.units.take(np.flatnonzero(wanted))
    return Tokens(ids, np.searchsorted(kept, tokens.offsets), units, tokens.hashes[wanted])


def _respelled(tokens: Tokens, spellings: Texts) -> Tokens:
    index = Index(len(spellings))
    numbers, firsts = index.add(hash_whole(spellings))
    return Tokens(numbers.take(tokens.ids), tokens.offsets, spellings.take(firsts), index.hashes)
