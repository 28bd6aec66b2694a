"""Lemmas that depend on the word alone, and so are looked up once for each distinct word."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable

from sortal.errors import SortalError, import_extra
from sortal.runtime.progress import report
from sortal.tables.texts import Texts
from sortal.text.characters import NEGATED, fold

_LONGEST_WORD = 60
_LOADING = threading.Lock()  # NLTK's lazy corpora break when two threads load one


def lemmas_of(words: Texts, kind: str, language: str) -> Texts:
    with _LOADING:
        lemmatise = _dictionary(language) if kind == "dictionary" else _wordnet()
    lemmas = []
    for number, word in enumerate(words):
        if number % 4096 == 4095:
            report(f"Finding lemmas: {number:,} of {len(words):,} words")
        bare = word.removeprefix(NEGATED)
        if 1 < len(bare) <= _LONGEST_WORD and not bare.isdigit():
            word = word.removesuffix(bare) + (fold(lemmatise(bare)) or bare)
        lemmas.append(word)
    return Texts.from_strings(lemmas)


@functools.cache
def _dictionary(language: str) -> Callable[[str], str]:
    lemmatiser = import_extra("simplemma", "lemmas").Lemmatizer()
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    if language not in SUPPORTED_LANGUAGES:
        raise SortalError(
            f"There is no dictionary of lemmas for the language {language!r}. "
            f"Choose from {', '.join(sorted(SUPPORTED_LANGUAGES))}."
        )
    return functools.partial(lemmatiser.lemmatize, lang=language)


@functools.cache
def _wordnet() -> Callable[[str], str]:
    """With no tagger, every word is taken for a noun."""
    nltk = import_extra("nltk", "wordnet")
    lemmatise: Callable[[str], str] = nltk.stem.WordNetLemmatizer().lemmatize
    try:
        lemmatise("words")
    except LookupError:
        raise SortalError(
            "WordNet lemmas need NLTK's WordNet data, which is not installed. "
            "Run `python -m nltk.downloader wordnet omw-1.4`."
        ) from None
    return lemmatise
