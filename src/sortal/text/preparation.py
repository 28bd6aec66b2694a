"""What is done to a text before its n-grams are counted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sortal.tables.texts import Texts
from sortal.text.tokens import Tokens, tokenise


@dataclass(frozen=True)
class Preparation:
    cleaners: tuple[str, ...] = ()
    lemmas: Literal["", "dictionary", "spacy", "wordnet"] = ""
    language: str = "en"
    drop_stop_words: bool = False
    drop_punctuation: bool = False

    @property
    def changes_words(self) -> bool:
        """Whether `tokens` does more than tokenise the cleaned text."""
        return False

    def clean(self, texts: Texts) -> Texts:
        return texts

    def tokens(self, texts: Texts) -> Tokens:
        return tokenise(self.clean(texts))
