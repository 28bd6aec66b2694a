"""Writes a recipe as the `features:learner,setting=value` text that `--recipe` reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from sortal.features.featurizer import Features
from sortal.model.feature_words import WORDS, Word, values_of
from sortal.model.recipe_settings import AnyLearner, feature_values, learner_values

_FROM_THE_DATA = ("top_k", "sample")  # caps that training sets by the size of the data


def spec_of(features: Features, learner: AnyLearner) -> str:
    """Spells out only the settings that differ from those of the words and the learner."""
    words, *settings = _features_spec(tuple(feature_values(features).items()))
    kind = type(learner)  # a setting without a default, such as a width, comes from the data too
    own = {k: v for k, v in learner_values(learner).items() if v != getattr(kind, k, v)}
    return ",".join([f"{words}:{learner.name}", *_written(own), *settings])


@lru_cache(256)  # the progress line names a recipe for every fold
def _features_spec(values: tuple[tuple[str, Any], ...]) -> list[str]:
    wanted = {name: value for name, value in values if name not in _FROM_THE_DATA}
    words = [name for name, word in WORDS.items() if _fits(word, wanted)]
    for word in sorted(words, key=lambda word: word != "l2"):  # `tfidf` says that too, and more
        others = [other for other in words if other != word]
        # `words` is often implied, but it says what the recipe reads.
        if word != "words" and others and values_of(others) == values_of(words):
            words = others
    words = words or ["tfidf"]
    return ["+".join(words), *_written(_left_over(words, wanted))]


def _fits(word: Word, wanted: Mapping[str, Any]) -> bool:
    def agrees(name: str, value: Any) -> bool:
        if name == "cleaners":
            return value[0] in wanted[name]
        # Other lengths of character n-grams follow as a setting.
        return bool(wanted[name] if name in ("chars", "subwords") else wanted[name] == value)

    if word.defaults:
        return agrees("min_df", word.defaults["min_df"])
    return bool(word.sets) and all(agrees(*pair) for pair in word.sets.items())


def _left_over(words: Sequence[str], wanted: Mapping[str, Any]) -> dict[str, Any]:
    given = values_of(words)
    if wanted["min_df"] != given["min_df"]:  # that setting then sets this one too
        given["min_word_df"] = wanted["min_df"]
    return {name: value for name, value in wanted.items() if value != given[name]}


def _written(settings: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_value(value)}" for name, value in settings.items()]


def _value(value: Any) -> str:
    if isinstance(value, tuple):
        return "+".join(map(_value, value)) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") or "none"
