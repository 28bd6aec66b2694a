"""Lists what a comparison runs: named recipes, a grid, and each at several values of a setting."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sortal.errors import SortalError
from sortal.learners import LEARNERS
from sortal.model.recipe import Recipe, UnworkableError
from sortal.model.recipe_names import Spec, joined, recipe_named, recipes_named
from sortal.model.recipe_settings import has_setting, setting_names, unknown, with_settings
from sortal.tables.wording import quoted

GRID_FEATURES = ("binary", "counts", "tfidf", "ngrams")
GRID_LEARNERS = ("svm", "logistic", "multinomial")

Vary = str | Mapping[str, Iterable[Any]]


@dataclass(frozen=True)
class Entry:
    recipe: Recipe
    cell: tuple[str, str] | None = None  # its features and its learner, in a grid
    point: tuple[str, str] | None = None  # the recipe that is varied, and the setting's value


@dataclass(frozen=True)
class Skipped:
    recipe: str
    reason: str


@dataclass
class Lineup:
    entries: list[Entry] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    setting: str | None = None  # that is varied


def line_up(
    specs: Sequence[Spec],
    features: Sequence[str],
    learners: Sequence[str],
    vary: Vary | None,
    embeddings: Iterable[str] = (),
) -> Lineup:
    """Lists the recipes to compare. It needs no data, so a slip is reported before any work.

    `embeddings` join the rows of a grid that names no features of its own.
    """
    setting, values = _parse_vary(vary) if vary is not None else (None, [])
    lineup = Lineup(setting=setting)
    _add_named(lineup, specs)
    if features or learners or not specs:
        usual = (["tfidf"], [_learner_with(setting)]) if setting else (GRID_FEATURES, GRID_LEARNERS)
        rows = _items(features) or [*usual[0], *sorted(embeddings)]
        _add_grid(lineup, rows, _items(learners) or usual[1])
    if setting and lineup.entries:
        _vary(lineup, setting, values)
    if not lineup.entries:
        raise nothing_ran(lineup.skipped)
    lineup.entries = list({entry.recipe.name: entry for entry in lineup.entries}.values())
    return lineup


def nothing_ran(skipped: Sequence[Skipped]) -> SortalError:
    return SortalError(" ".join(dict.fromkeys(skip.reason for skip in skipped)))


def as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    one = isinstance(given, str | os.PathLike) or not isinstance(given, Iterable)
    return [given] if one else list(given)


def _add_named(lineup: Lineup, specs: Sequence[Spec]) -> None:
    """Adds named recipes, and numbers those that share a name, as files in two folders can."""
    recipes: list[Recipe] = []
    for spec in specs:
        try:
            recipes += recipes_named(spec)
        except UnworkableError as error:
            lineup.skipped.append(Skipped(str(spec), str(error)))
    named: dict[str, Recipe] = {}
    for recipe in recipes:
        name, number = str(recipe), 1
        while named.setdefault(name, replace(recipe, name=name)) != recipe:
            name = f"{recipe} ({(number := number + 1)})"
    lineup.entries += map(Entry, named.values())


def _items(given: Sequence[str]) -> list[str]:
    """Splits at commas, except before a setting, so that "svm,c=3,logistic" is two items."""
    return [item.strip() for text in given for item in re.split(r",(?![^,]*=)", str(text))]


def _add_grid(lineup: Lineup, features: Sequence[str], learners: Sequence[str]) -> None:
    for words in dict.fromkeys(features):
        for learner in dict.fromkeys(learners):
            spec = joined(words, learner)
            try:
                lineup.entries.append(Entry(recipe_named(spec), (words, learner)))
            except UnworkableError as error:
                lineup.skipped.append(Skipped(spec, str(error)))


def _learner_with(setting: str) -> str:
    for name in (*GRID_LEARNERS, *LEARNERS):
        if has_setting(LEARNERS[name](), setting):
            return name
    every = (name for learner in LEARNERS.values() for name in setting_names(learner()))
    raise unknown("setting", setting, every)


def _vary(lineup: Lineup, setting: str, values: Sequence[str]) -> None:
    """Repeats each recipe for each value. One that lacks the setting stays, as a reference."""
    entries, lineup.entries = lineup.entries, []
    if not any(has_setting(entry.recipe.learner, setting) for entry in entries):
        every = (name for entry in entries for name in setting_names(entry.recipe.learner))
        raise unknown("setting in these recipes called", setting, every)
    for recipe in (entry.recipe for entry in entries):
        if not has_setting(recipe.learner, setting):
            lineup.entries.append(Entry(recipe))
            continue
        for value in values:
            name = f"{recipe},{setting}={value}"
            try:
                varied = replace(with_settings(recipe, [(setting, value)]), name=name)
                lineup.entries.append(Entry(varied, point=(recipe.name, value)))
            except UnworkableError as error:
                lineup.skipped.append(Skipped(name, str(error)))


def _parse_vary(vary: Vary) -> tuple[str, list[str]]:
    setting, values = "", []
    if isinstance(vary, str):
        setting, _, listed = vary.partition("=")
        values = [value.strip() for value in listed.split(",")]
    elif isinstance(vary, Mapping) and len(vary) == 1:
        [(setting, given)] = vary.items()
        values = ["+".join(map(str, as_list(value))) or "none" for value in as_list(given)]
    if not setting or not values or not all(values) or "=" in "".join(values):
        raise SortalError(
            f"vary takes one setting and its values, such as c=0.1,1,10, not {quoted(vary)}."
        )
    return setting.strip(), list(dict.fromkeys(values))
