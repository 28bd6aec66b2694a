"""What is done to a text before its n-grams are counted."""

from __future__ import annotations

from dataclasses import dataclass

from sortal.tables.texts import Texts
from sortal.text.tokens import Tokens, tokenise


@dataclass(frozen=True)
class Preparation:
    @property
    def changes_words(self) -> bool:
        """Whether `tokens` does more than tokenise the cleaned text."""
        return False

    def clean(self, texts: Texts) -> Texts:
        return texts

    def tokens(self, texts: Texts) -> Tokens:
        return tokenise(self.clean(texts))
