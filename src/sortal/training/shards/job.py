"""Says what shards can fit, and holds the steps that a model and a comparison share."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.model.recipe import Member, Recipe
from sortal.runtime.arrays import Floats, chunks
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset
from sortal.training.blending.calibration import Calibration
from sortal.training.held_out import HeldOut, learnable
from sortal.training.settings import Settings
from sortal.training.shards.chunks import Chunked, write_chunks
from sortal.training.shards.intake import ShardedDataset
from sortal.training.shards.rounds import Rounds, learner_obstacle
from sortal.training.shards.workers import Workers

_FEATURE_SETTINGS = (
    *("words", "chars", "subwords", "tf", "idf", "l2"),
    *("min_df", "min_word_df", "top_k", "preparation"),
)


def obstacle(recipe: Recipe) -> str | None:
    """Returns why the recipe cannot be fitted in shards, if it cannot."""
    if reason := learner_obstacle(recipe.learner):
        return reason
    if recipe.features.column_weights:
        return "Shards join the text columns. Leave out column_weights."
    plain = Features()
    if replace(recipe.features, **{n: getattr(plain, n) for n in _FEATURE_SETTINGS}) != plain:
        return "SVD and embeddings need all rows in memory. Use words, ngrams or subwords."
    return None


@dataclass(frozen=True, eq=False)
class Job:
    workers: Workers
    intake: ShardedDataset
    settings: Settings

    @property
    def held(self) -> Dataset:
        assert self.intake.held is not None
        return self.intake.held

    @property
    def held_out(self) -> HeldOut:
        assert self.held.groups is not None
        return HeldOut.of(self.held, self.held.groups, seed=self.settings.seed)

    @contextmanager
    def chunked(self, features: Features) -> Iterator[Chunked]:
        folder = Path(mkdtemp(dir=self.workers.folder))
        yield write_chunks(self.workers, self.intake, features, folder, self.settings)
        shutil.rmtree(folder)

    def rounds(self, recipe: Recipe, rows: Chunked) -> Rounds:
        totals, seed = self.intake.labelling.totals, self.settings.seed
        return Rounds(self.workers, rows, recipe.learner, totals, seed)

    def held_scores(self, member: Member) -> Floats:
        report("Scoring the held-out rows")
        inputs, size = self.held.inputs, self.workers.budget.text_bytes(member.recipe.features)
        every = (Corpus(inputs.slice(*own)).rows() for own in chunks(inputs.texts.offsets, size))
        return np.concatenate(list(map(member.scores, every)))

    def calibration(self, scores: Floats, metric: str) -> Calibration:
        labelling, targets = self.intake.labelling, self.held.targets
        usable = learnable(targets, np.array(labelling.rows) - self.intake.withheld_support)
        held = self.held_out.with_scores([scores], np.zeros(len(targets), np.int32), usable)
        return Calibration(held, labelling.totals, metric, self.settings.balance)
