"""Fine-tuning as a kind of recipe, and its member. Both read the text itself, and no terms."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Rows
from sortal.features.featurizer import Features, Featurizer
from sortal.features.matrix import Matrix
from sortal.features.pretrained.hub import is_hub_name
from sortal.learners.base import Learner
from sortal.learners.finetune.head import TransformerHead
from sortal.learners.finetune.pieces import TextProblem
from sortal.learners.finetune.settings import Finetune
from sortal.learners.mlp.learner import split_off
from sortal.model.recipe import Examples, Losses, Member, Recipe, UnworkableError
from sortal.runtime.arrays import Bools, Floats

_VALIDATION = 0.1
_MOST_BYTES = 1 << 14  # of one text; more than any encoder reads
_ENCODER_SETTING = re.compile(r"(encoder\s*=)([^,]*)", re.IGNORECASE)  # in a recipe's name


def recipe_of(features: Features, learner: Learner | Finetune, name: str) -> Recipe:
    """Returns the kind of recipe that the learner needs."""
    if isinstance(learner, Finetune):
        return FinetuneRecipe(features, learner, name)
    return Recipe(features, learner, name)


@dataclass(frozen=True)
class FinetuneRecipe(Recipe):
    """Its `features` give the cleaners, and the terms by which labels are later described."""

    learner: Finetune  # type: ignore[assignment]
    costly: ClassVar[bool] = True

    def __post_init__(self) -> None:
        features, prepared = self.features, self.features.preparation
        self.check_raw(wanted=True)
        if any((features.svd, features.embedding, prepared.lemmas, prepared.drop_stop_words)):
            raise UnworkableError("raw text takes cleaners, and no other features.")

    def check_prunable(self) -> None:
        raise SortalError(
            f"{self} cannot be pruned to a size: its file is as large as its encoder. "
            "Leave out the size limit, or choose a smaller encoder."
        )

    def fit(
        self, examples: Examples, losses: Losses | None = None, watched: Examples | None = None
    ) -> Member:
        """Sets some of its own rows aside to stop on."""
        share = _VALIDATION if self.learner.patience else 0
        rows, held = split_off(examples.targets, examples.groups, share, examples.seed)
        return self.fit_until(examples.take(rows), examples.take(held), None, losses)

    def fit_until(
        self, examples: Examples, held: Examples, deadline: float | None, losses: Losses | None
    ) -> Member:
        """Learns from `examples` alone, and stops when `held` or the deadline says so."""
        from sortal.learners.finetune.tuning import tune

        featurizer = self.features.fit(examples.rows)
        learned, judged = (self._problem(part, featurizer) for part in (examples, held))
        head = tune(self.learner, learned, judged, deadline)
        if losses is not None:
            losses.update(learned.losses)
        return FinetunedMember(self._without_paths(), featurizer, head)

    def texts(self, rows: Rows) -> list[str]:
        """Returns the cleaned texts. A character that the limit cuts in two is dropped."""
        texts = self.features.preparation.clean(rows.corpus.inputs.texts.take(rows.indices))
        starts = (texts.encoded(row).strip()[:_MOST_BYTES] for row in range(len(texts)))
        return [start.decode(errors="ignore") for start in starts]

    def _without_paths(self) -> FinetuneRecipe:
        """Returns the recipe as a model records it, since a path may name a person or a client."""
        learner = replace(self.learner, encoder=_without_path(self.learner.encoder))
        name = _ENCODER_SETTING.sub(lambda found: found[1] + _without_path(found[2]), self.name)
        return replace(self, learner=learner, name=name)

    def _problem(self, examples: Examples, featurizer: Featurizer) -> TextProblem:
        problem = examples.problem_on(_extra_columns(featurizer, examples.rows))
        return TextProblem(**vars(problem), texts=self.texts(examples.rows))


@dataclass(frozen=True, eq=False)
class FinetunedMember(Member):
    recipe: FinetuneRecipe
    head: TransformerHead  # type: ignore[assignment]

    def scores(self, rows: Rows) -> Floats:
        return self.head.scores(self.recipe.texts(rows), _extra_columns(self.featurizer, rows))

    def knows(self, rows: Rows) -> Bools:
        return self.head.pieces(self.recipe.texts(rows)).known

    def linear(self) -> None:
        return None

    def for_saving(self) -> Member:
        return self  # rounded when it was made, so that it was measured as it is saved

    def check_shape(self, outputs: int) -> None:
        self.head.check_shape(sum(map(len, self.featurizer.extras)), outputs)


def _without_path(encoder: str) -> str:
    """Returns a name on the hub as it is, and a folder as `.../name`, which is no hub's name."""
    encoder = encoder.strip()
    if is_hub_name(encoder) and not Path(encoder).is_dir():
        return encoder
    return f".../{Path(encoder).name}"


def _extra_columns(featurizer: Featurizer, rows: Rows) -> Matrix:
    none = Matrix.from_dense(np.zeros((len(rows), 0)))
    return Matrix.side_by_side([none, *(extra.transform(rows) for extra in featurizer.extras)])
