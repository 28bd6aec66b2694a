"""What training in shards can do, and the steps that a model and a comparison share."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.learners.base import balancing_weights, output_count
from sortal.metrics import Tally
from sortal.model.recipe import Member, Recipe
from sortal.runtime.arrays import Bools, Doubles, Floats
from sortal.tables.census import Labelling
from sortal.tables.wording import listed
from sortal.text.chunks import chunks
from sortal.training.settings import Settings
from sortal.training.shards.chunks import Shape, Shown, show
from sortal.training.shards.intake import Intake
from sortal.training.shards.methods import LEARNERS, method_for
from sortal.training.shards.rounds import Rounds
from sortal.training.shards.workers import Workers

_FEATURE_SETTINGS = (
    *("words", "chars", "subwords", "tf", "idf", "l2"),
    *("min_df", "min_word_df", "top_k", "preparation"),
)


def obstacle(recipe: Recipe) -> str | None:
    """Why the recipe cannot be fitted in shards."""
    if type(recipe.learner) not in LEARNERS:
        names = listed([learner.name for learner in LEARNERS])
        return f"{recipe.learner.name} needs all rows in memory. These learners do not: {names}."
    plain = Features()
    if replace(recipe.features, **{n: getattr(plain, n) for n in _FEATURE_SETTINGS}) != plain:
        return "SVD and embeddings need all rows in memory. Use words, ngrams or subwords."
    return None


def baseline(labelling: Labelling, rows: int, metric: str) -> float:
    """The score of always guessing the commonest label."""
    support = labelling.support
    guess = np.arange(len(support)) == support.argmax()
    exact = float(labelling.alone[guess][0]) / rows
    tally = Tally(support * guess, support, guess * float(rows), exact, labelling.multi_label)
    return min(tally.score(metric), 1.0)


@dataclass(frozen=True, eq=False)
class Job:
    workers: Workers
    intake: Intake
    settings: Settings

    @property
    def outputs(self) -> int:
        return output_count(len(self.intake.labelling.labels), self.intake.labelling.multi_label)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        folder = Path(mkdtemp(dir=self.workers.folder))
        yield folder
        shutil.rmtree(folder)

    def show(self, features: Features, folder: Path) -> Shown:
        return show(self.workers, self.intake, features, folder, self.settings.seed)

    def shape(self, shown: Shown) -> Shape:
        labelling = self.intake.labelling
        label_weights = balancing_weights(labelling.support) if self.settings.balance else None
        return Shape(
            shown.featurizer.width, len(labelling.labels), labelling.multi_label, label_weights
        )

    def rounds(self, recipe: Recipe, shown: Shown) -> Rounds:
        shape, intake = self.shape(shown), self.intake
        support: Doubles = intake.labelling.support
        support = support if shape.label_weights is None else support * shape.label_weights
        weight = intake.rows if shape.multi_label else support.sum()
        method = method_for(recipe.learner, shape, support, float(weight))
        return Rounds(self.workers, shown.chunks, shape, method, self.settings.seed)

    def held_scores(self, member: Member) -> tuple[Floats, Bools]:
        """With whether each held-out text has a known term."""
        assert self.intake.held is not None
        inputs, size = (
            self.intake.held.inputs,
            self.workers.budget.text_bytes(member.recipe.features),
        )
        pieces: Sequence[tuple[int, int]] = chunks(inputs.texts.offsets, size)
        every = (Corpus(inputs.slice(*piece)).rows() for piece in pieces)
        scores, known = zip(
            *((member.scores(rows), member.knows(rows)) for rows in every), strict=True
        )
        return np.concatenate(scores), np.concatenate(known)
