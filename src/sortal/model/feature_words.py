"""Features from words such as `lemmas+tfidf+svd`. A new word is one line in the table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sortal.errors import SortalError
from sortal.features.featurizer import Features
from sortal.model.recipe_settings import check_tf_applies, feature_values, features_with, unknown
from sortal.tables.wording import quoted

_SVD_COMPONENTS = 300
# Unless a count is damped, the dashes and quote marks of a long text outweigh its words.
_BARE = feature_values(Features(tf="counts", idf=False, l2=False)) | {"drop_punctuation": True}


@dataclass(frozen=True)
class Word:
    meaning: str
    sets: dict[str, Any] = field(default_factory=dict)
    number: str = ""  # the setting that a number after the word gives
    defaults: dict[str, Any] = field(default_factory=dict)  # which another word may overrule


WORDS = {
    "standard": Word(
        "train's own defaults: sublinear, punctuation, n-grams seen twice",
        defaults={"tf": "sublinear", "drop_punctuation": False, "min_df": 2},
    ),
    "binary": Word("1 where a term is present", {"tf": "binary"}),
    "counts": Word("how often a term occurs, unnormalised", {"tf": "counts"}),
    "l2": Word("counts, each text scaled to length 1", {"l2": True}),
    "tfidf": Word("counts times idf, scaled to length 1", {"idf": True, "l2": True}),
    "sublinear": Word("1 + log(count) in place of the count", {"tf": "sublinear"}),
    "words": Word("single words, to keep them beside other features", {"words": (1, 1)}),
    "ngrams": Word("single words and word pairs", {"words": (1, 2)}),
    "trigrams": Word("single words, word pairs and word triples", {"words": (1, 3)}),
    "chars": Word("2 to 5 characters inside words", {"chars": (2, 5)}),
    "subwords": Word("as chars, but quicker to predict with", {"subwords": (2, 5)}),
    "vectors": Word("the mean of the word vectors in --vectors", {"embedding": "vectors"}),
    "idf-vectors": Word("the same mean, weighted by idf", {"embedding": "idf-vectors"}),
    "encoder": Word("a frozen sentence encoder; --encoder picks it", {"embedding": "encoder"}),
    "topN": Word("only the N commonest terms, as in top5000", number="top_k"),
    "stop": Word("without stop words", {"drop_stop_words": True}),
    "punctuation": Word("with punctuation marks as words", {"drop_punctuation": False}),
    "svd": Word(f"truncated SVD to {_SVD_COMPONENTS} components", {"svd": _SVD_COMPONENTS}),
    "svdN": Word("truncated SVD to N components, as in svd100", number="svd"),
    "lemmas": Word("lemmas from a dictionary", {"lemmas": "dictionary"}),
    "spacy": Word(
        "spaCy's lemmas, without stop words or punctuation",
        {"lemmas": "spacy", "drop_stop_words": True, "drop_punctuation": True},
    ),
    "wordnet": Word("WordNet's lemmas", {"lemmas": "wordnet"}),
    "raw": Word("the text itself, for finetune alone", {"raw": True}),
    "html": Word("strip HTML", {"cleaners": ("html",)}),
    "headers": Word("drop mail headers", {"cleaners": ("headers",)}),
    "quotes": Word("drop quoted replies", {"cleaners": ("quotes",)}),
    "signatures": Word("drop signatures", {"cleaners": ("signatures",)}),
    "negation": Word("mark the words in a negation's scope", {"cleaners": ("negation",)}),
    "opening": Word("keep only the first 400 characters", {"cleaners": ("opening",)}),
}
_WEIGHTINGS = ("binary", "counts", "l2", "tfidf")


def features_named(text: str) -> Features:
    """The words may come in any order. With no word for the weighting, it is tf-idf."""
    words = [word.strip().lower().replace("tf-idf", "tfidf") for word in text.split("+")]
    if not all(words):
        raise SortalError(
            f"A word is missing in the features {quoted(text)}. Write them like lemmas+tfidf."
        )
    said_by: dict[str, str] = {}
    for word in words:
        for name, value in _settings_of(word).items():
            if name != "cleaners" and _settings_of(said_by.setdefault(name, word))[name] != value:
                raise SortalError(
                    f"{said_by[name]} and {word} contradict each other in {quoted(text)}: "
                    f"both set {name}. Keep one."
                )
    features = features_with(Features(), values_of(words))
    if "tf" in said_by:
        check_tf_applies(features, said_by["tf"])
    return features


def values_of(words: Sequence[str]) -> dict[str, Any]:
    """Returns every setting of the features, for words that do not contradict each other."""
    said: dict[str, Any] = {}
    values = dict(_BARE)
    for word in words if any(word in _WEIGHTINGS for word in words) else [*words, "tfidf"]:
        said |= _settings_of(word)
        values |= WORDS[word].defaults if word in WORDS else {}
    if said.keys() & {"chars", "subwords", "embedding"}:
        values["words"] = ()
    if said.get("embedding") == "encoder" and not said.keys() & {"words", "chars", "subwords"}:
        values["drop_punctuation"] = False  # an encoder reads the text as it is
    cleaners = tuple(word for word in WORDS if word in words and "cleaners" in WORDS[word].sets)
    return values | said | {"cleaners": cleaners}


def _settings_of(word: str) -> dict[str, Any]:
    if word in WORDS:
        return WORDS[word].sets
    match = re.fullmatch(r"([a-z]+)([0-9]{1,12})", word)
    if not match or not (numbered := WORDS.get(f"{match[1]}N")):
        raise unknown("feature word", word, WORDS)
    if not int(match[2]):
        raise SortalError(f"{word} would keep nothing. Give a number above 0, as in {match[1]}100.")
    return {numbered.number: int(match[2])}
