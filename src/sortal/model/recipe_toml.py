"""Recipes as TOML: a `[features]` table and a `[learner]` table, or `[[recipes]]` of those."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sortal.errors import SortalError
from sortal.features.featurizer import Features
from sortal.learners import EVERY_LEARNER
from sortal.model import recipe_settings as settings
from sortal.model.finetuning import recipe_of
from sortal.model.recipe import Recipe
from sortal.text.cleaners import CLEANERS

_MOST_BYTES = 1_000_000
_NOTES = {
    "words": "the shortest and longest n-gram, or [] for none; so too chars and subwords",
    "tf": '"binary", "counts", "sublinear"; for words and chars, not subwords',
    "min_df": "rows that must hold a term, other than a single word",
    "min_word_df": "rows that must hold a single word",
    "top_k": "keep only this many of the commonest terms; 0 keeps all",
    "svd": "components; 0 keeps the terms",
    "int8": "run an encoder on 8-bit weights, where that changes its vectors little",
    "column_weights": "for each text column, the weight of its own terms; [] or 0 for none",
    "joined": "give the text columns terms in common too, as one text",
    "layers": "of an encoder, side by side; [] takes the embedding that it publishes",
    "sample": "the share of the texts to learn from; rare labels keep all of theirs",
    "cleaners": "any of " + ", ".join(map(json.dumps, CLEANERS)),
}


def recipe_values(recipe: Recipe) -> dict[str, dict[str, Any]]:
    """The two tables, as plain data."""
    tables = {
        "features": settings.feature_values(recipe.features),
        "learner": {"name": recipe.learner.name, **settings.learner_values(recipe.learner)},
    }
    return {
        part: {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}
        for part, values in tables.items()
    }


def to_toml(recipes: Sequence[Recipe]) -> str:
    """Every setting is spelled out. The name is a comment, since an edit would make it untrue."""
    several, blocks = len(recipes) > 1, []
    for recipe in recipes:
        blocks.append(f"# From {_value(str(recipe))}" + "\n[[recipes]]" * several)
        hints = {
            "features": settings.FEATURE_SETTINGS,
            "learner": settings.learner_settings(recipe.learner),
        }
        for part, values in recipe_values(recipe).items():
            lines = [_line(name, value, hints[part].get(name)) for name, value in values.items()]
            blocks.append("\n".join([f"[{'recipes.' * several}{part}]", *lines]))
    return "\n\n".join(blocks)


def from_toml(text: str, name: str) -> list[Recipe]:
    """`name` is for messages, and for recipes that do not name themselves."""
    try:
        document = tomllib.loads(text)
        if "recipes" not in document:
            return [_recipe(document, name)]
        tables = document.pop("recipes")
        if document or not tables or not isinstance(tables, list):
            raise SortalError("A file of several recipes holds only [[recipes]] tables.")
        return [_recipe(table, f"{name} #{place}") for place, table in enumerate(tables, 1)]
    except SortalError as error:
        raise SortalError(f"In {name}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise SortalError(
            f"{name} is not valid TOML: {error}. For an example, run: sortal recipes nbsvm"
        ) from None


def read_toml(path: Path) -> list[Recipe]:
    import chardet

    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise SortalError(f"Cannot read the recipe {path}: {reason}.") from None
    if len(content) > _MOST_BYTES:
        raise SortalError(f"{path} is too large to be a recipe. Is it the data?")
    encoding = chardet.detect(content)["encoding"] or "utf-8"  # PowerShell's `>` writes UTF-16
    return from_toml(content.decode(encoding, errors="replace"), path.name)


def _recipe(table: Any, name: str) -> Recipe:
    for key in sorted(_table(table, "recipes").keys() - {"features", "learner", "name"}):
        raise settings.unknown("part of a recipe called", key, ["features", "learner", "name"])
    name, learner = table.get("name", name), dict(_table(table.get("learner", {}), "learner"))
    kind = learner.pop("name", None)
    if not isinstance(kind, str):
        raise SortalError('The [learner] table needs a name, such as name = "svm".')
    if kind not in EVERY_LEARNER:
        raise settings.unknown("learner", kind, EVERY_LEARNER)
    if not isinstance(name, str):
        raise SortalError("The recipe's name should be in quotes.")
    values = _table(table.get("features", {}), "features")
    features = settings.features_with(Features(), values)
    if "tf" in values and values.keys() != settings.FEATURE_SETTINGS.keys():
        settings.check_tf_applies(features, "tf")  # `to_toml` spells out all, even where idle
    return recipe_of(features, settings.learner_with(EVERY_LEARNER[kind](), learner), name)


def _table(value: Any, name: str) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise SortalError(f"{name} should be a table, with its settings on the lines under it.")
    return value


def _line(name: str, value: Any, hint: Any) -> str:
    allowed = ", ".join(map(_value, settings.choices(hint)))
    note = _NOTES.get(name, allowed)
    return f"{name} = {_value(value)}" + (f"  # {note}" if note else "")


def _value(value: Any) -> str:
    return json.dumps(value)  # for words, finite numbers and lists of them, that is TOML too
