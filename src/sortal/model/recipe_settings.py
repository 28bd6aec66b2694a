"""A recipe's settings by name: to read, to check and to change."""

from __future__ import annotations

import difflib
import json
import re
import typing
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

from sortal.errors import SortalError
from sortal.features.featurizer import Features
from sortal.learners.base import Learner
from sortal.learners.finetune.settings import Finetune
from sortal.model.codec import field_hints, is_plain
from sortal.model.recipe import Recipe
from sortal.tables.wording import quoted
from sortal.text.preparation import Preparation

AnyLearner = Learner | Finetune

_SMALLEST, _LARGEST = 1e-20, 1e9  # well inside what the kernels' 32 bits hold
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a word in quotes"}
_PREPARATION = field_hints(Preparation)
FEATURE_SETTINGS = {
    name: hint
    for name, hint in {**field_hints(Features), **_PREPARATION}.items()
    if name not in ("preparation", "source", "column")
}


def unknown(kind: str, given: str, known: Iterable[str]) -> SortalError:
    """The error for a name that is not among the known ones, with the nearest of them."""
    names = list(dict.fromkeys(known))
    near = difflib.get_close_matches(given.lower(), names, 1)
    guess = f" Did you mean {near[0]}?" if near else ""
    return SortalError(
        f"There is no {kind} {quoted(given)}.{guess} Choose from {', '.join(names)}."
    )


def feature_values(features: Features) -> dict[str, Any]:
    """Flat: the preparation's settings stand beside the others."""
    return {
        name: getattr(features.preparation if name in _PREPARATION else features, name)
        for name in FEATURE_SETTINGS
    }


def learner_values(learner: AnyLearner) -> dict[str, Any]:
    return {name: getattr(learner, name) for name in learner_settings(learner)}


def learner_settings(learner: AnyLearner) -> dict[str, Any]:
    kind: Any = type(learner)
    return field_hints(kind)


def features_with(features: Features, values: Mapping[str, Any]) -> Features:
    own = _checked("setting of features", FEATURE_SETTINGS, values)
    if "min_df" in own:  # or, on single words, it would do nothing
        own.setdefault("min_word_df", own["min_df"])
    preparing = {name: own.pop(name) for name in own.keys() & _PREPARATION}
    return replace(features, **own, preparation=replace(features.preparation, **preparing))


def check_tf_applies(features: Features, given: str) -> None:
    """Refuses a term frequency for subwords alone, which count each distinct word once."""
    if features.subwords and not (features.words or features.chars):
        raise SortalError(
            f"{given} does not apply to subwords, which count each distinct word once. "
            "Use chars, or leave it out; the settings idf and l2 do apply."
        )


def learner_with(learner: AnyLearner, values: Mapping[str, Any]) -> Any:
    own = _checked(f"setting of {learner.name} called", learner_settings(learner), values)
    return replace(learner, **own)  # type: ignore[type-var]


def setting_names(learner: AnyLearner) -> list[str]:
    return [*learner_settings(learner), *FEATURE_SETTINGS]


def has_setting(learner: AnyLearner, name: str) -> bool:
    return bool(_places(learner, name))


def with_settings(recipe: Recipe, changes: Iterable[tuple[str, str]]) -> Recipe:
    """Values are as typed on a command line: 0.5, true, elu, or 256+64 for a list."""
    values: dict[str, dict[str, Any]] = {"features": {}, "learner": {}}
    for name, text in changes:
        if not (places := _places(recipe.learner, name)):
            raise unknown("setting", name, setting_names(recipe.learner))
        # `l2` is a switch of the features and a number of some learners: the value tells which.
        fitting = [place for place in places if _fits(place[2], _parsed(place[2], text))]
        part, key, hint = (fitting or places)[0]
        values[part][key] = text.strip() if key == "encoder" else _parsed(hint, text)
    features = features_with(recipe.features, values["features"])
    if "tf" in values["features"]:
        check_tf_applies(features, "tf")
    learner = learner_with(recipe.learner, values["learner"])
    return replace(recipe, features=features, learner=learner)


def choices(hint: Any) -> tuple[Any, ...]:
    """The words that a setting allows, if it is of that kind."""
    hint = _item(hint) or hint
    return typing.get_args(hint) if typing.get_origin(hint) is Literal else ()


def _places(learner: AnyLearner, name: str) -> list[tuple[str, str, Any]]:
    wanted, _, key = name.strip().lower().replace("-", "_").rpartition(".")
    parts = {"learner": learner_settings(learner), "features": FEATURE_SETTINGS}
    return [
        (part, key, hints[key])
        for part, hints in parts.items()
        if key in hints and wanted in ("", part)
    ]


def _item(hint: Any) -> Any:
    return typing.get_args(hint)[0] if typing.get_origin(hint) is tuple else None


def _parsed(hint: Any, text: str) -> Any:
    """The text itself where it cannot be read, for `_checked` to refuse."""
    text = text.strip().lower()
    if item := _item(hint):
        parts = [] if text in ("", "none") else re.split(r"(?<=\w)[+-]", text)
        return [_parsed(item, part) for part in parts]
    if hint is bool:
        return {"true": True, "yes": True, "false": False, "no": False}.get(text, text)
    if hint in (int, float):
        try:
            return hint(text)
        except ValueError:
            return text
    return "" if text == "none" and "" in choices(hint) else text


def _fits(hint: Any, value: Any) -> bool:
    if item := _item(hint):
        return isinstance(value, list | tuple) and all(_fits(item, part) for part in value)
    return (hint in (int, float) and type(value) is int) or is_plain(hint, value)


def _checked(kind: str, hints: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    checked = {}
    for name, value in values.items():
        if name not in hints:
            raise unknown(kind, name, hints)
        hint = hints[name]
        if not _fits(hint, value):
            given = json.dumps(value, default=str)
            raise SortalError(f"{name} should be {_expected(hint)}, not {given:.60}.")
        for part in value if _item(hint) else [value]:
            if not isinstance(part, str) and part and not _SMALLEST <= abs(part) <= _LARGEST:
                raise SortalError(
                    f"{name} is out of range. A number is 0, or from {_SMALLEST:g} to {_LARGEST:g}."
                )
        checked[name] = tuple(value) if _item(hint) else float(value) if hint is float else value
    return checked


def _expected(hint: Any) -> str:
    if item := _item(hint):
        return f"a list in which each is {_expected(item)}"
    if words := choices(hint):
        return "one of " + ", ".join(map(json.dumps, words))
    return _KINDS[hint]
