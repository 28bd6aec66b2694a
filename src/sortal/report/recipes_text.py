"""What can be written for a recipe."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sortal.learners import LEARNERS
from sortal.model.feature_words import WORDS
from sortal.model.recipe import Recipe
from sortal.model.recipe_names import NAMED, SETS
from sortal.model.recipe_settings import learner_settings
from sortal.model.recipe_toml import recipe_values, to_toml
from sortal.report.layout import table

_HEADINGS = {
    "recipes": "Named recipes",
    "sets": "Sets, for compare",
    "features": "Feature words, joined by +. With no word for the weighting, it is tfidf",
    "learners": "Learners, and their settings",
}
_EXAMPLES = """\
Features and a learner:   sortal train DATA --recipe lemmas+ngrams:logistic
With settings changed:    sortal train DATA --recipe nbsvm,c=0.5,min_df=2
As a file to edit:        sortal recipes nbsvm > mine.toml"""


class Catalogue:
    def to_dict(self) -> dict[str, dict[str, Any]]:
        return {
            "recipes": {name: named.meaning for name, named in NAMED.items()},
            "sets": SETS,
            "features": {name: word.meaning for name, word in WORDS.items()},
            "learners": {name: list(learner_settings(kind())) for name, kind in LEARNERS.items()},
        }

    def __str__(self) -> str:
        blocks = []
        for part, items in self.to_dict().items():
            rows = [
                (f"  {name}", about if isinstance(about, str) else ", ".join(about))
                for name, about in items.items()
            ]
            blocks.append(f"{_HEADINGS[part]}\n{table(rows, 2)}")
        return "\n\n".join([*blocks, _EXAMPLES])


@dataclass(frozen=True)
class Definitions:
    recipes: list[Recipe]

    def to_dict(self) -> dict[str, Any]:
        return {"recipes": [{"name": str(r), **recipe_values(r)} for r in self.recipes]}

    def __str__(self) -> str:
        return to_toml(self.recipes)
