"""Finds lemmas: by dictionary or WordNet once for each distinct word, or by spaCy in context."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sortal.errors import SortalError, import_extra
from sortal.runtime.arrays import Offsets
from sortal.runtime.forks import ProcessLock
from sortal.runtime.progress import report
from sortal.tables.texts import Texts
from sortal.text.characters import NEGATED, fold
from sortal.text.hashing import hash_whole
from sortal.text.rewriting import PADDING
from sortal.text.tokens import Tokens

_LONGEST_WORD = 60
_LOADING = ProcessLock()  # NLTK's lazy corpora break when two threads load one
# Sizes in characters: spaCy refuses long texts, and a batch should end soon after Ctrl-C.
_PIECE, _BATCH = 10_000, 20_000
_IN_USE = ProcessLock()  # a pipeline writes to its vocabulary as it reads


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
    """Returns WordNet's lemmatiser. With no tagger, it takes every word for a noun."""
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


def tagged_lemmas(
    texts: Texts, language: str, *, drop_punctuation: bool, drop_stop_words: bool
) -> tuple[Tokens, Offsets]:
    """Returns spaCy's own tokens, lemmatised by part of speech, and their character spans."""
    ids: list[int] = []
    spans: list[tuple[int, int]] = []
    numbers: dict[str, int] = {}
    lengths = np.zeros(len(texts), np.int64)
    unit_of = functools.cache(lambda lemma: fold(lemma).replace(PADDING, "").strip())
    for batch in _batches(texts):
        report(f"Finding lemmas: {batch[0][0]:,} of {len(texts):,} texts")
        with _IN_USE:
            plain = [piece.replace(NEGATED, " ") for _, _, piece in batch]
            documents = list(_pipeline(language).pipe(plain, batch_size=len(plain)))
        for (row, start, piece), document in zip(batch, documents, strict=True):
            before = len(ids)
            for token in document:
                if (drop_punctuation and token.is_punct) or (drop_stop_words and token.is_stop):
                    continue
                if unit := unit_of(token.lemma_ or token.text):
                    at = token.idx
                    unit = NEGATED + unit if piece[at - 1 : at] == NEGATED else unit
                    ids.append(numbers.setdefault(unit, len(numbers)))
                    spans.append((start + at, start + at + len(token)))
            lengths[row] += len(ids) - before
    units = Texts.from_strings(list(numbers))
    offsets = np.append(0, lengths.cumsum())
    tokens = Tokens(np.array(ids, np.int32), offsets, units, hash_whole(units))
    return tokens, np.array(spans, np.int64).reshape(-1, 2)


def _batches(texts: Texts) -> Iterator[list[tuple[int, int, str]]]:
    """Yields pieces of text, each with its row and start. A long text is cut at spaces."""
    batch, size = [], 0
    for row, text in enumerate(texts):
        start = 0
        while start < len(text):
            end = start + _PIECE
            if end < len(text) and (space := text.rfind(" ", start, end)) > start:
                end = space + 1
            batch.append((row, start, text[start:end]))
            start, size = end, size + len(batch[-1][2])
            if size >= _BATCH:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


@functools.cache
def _pipeline(language: str) -> Any:
    spacy = import_extra("spacy", "spacy")
    name = f"{language}_core_{'web' if language in ('en', 'zh') else 'news'}_sm"
    if not spacy.util.is_package(name):
        raise SortalError(
            f"spaCy's lemmas need its model {name}, which is not installed. "
            f"Run `python -m spacy download {name}`."
        )
    return spacy.load(name, exclude=["parser", "ner", "senter"])
