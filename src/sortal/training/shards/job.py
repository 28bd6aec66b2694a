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
from sortal.features.featurizer import Features, Featurizer
from sortal.learners.tree.learner import LabelTree
from sortal.model.recipe import Examples, Member, Recipe
from sortal.runtime.arrays import Floats, chunks
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset
from sortal.training.blending.calibration import Calibration
from sortal.training.held_out import HeldOut, learnable
from sortal.training.settings import Settings
from sortal.training.shards.chunks import Chunked, write_chunks
from sortal.training.shards.features import Featurized, fit_features
from sortal.training.shards.forest import TREE_OUTPUTS, Forest
from sortal.training.shards.intake import ShardedDataset, Withholding
from sortal.training.shards.rounds import Rounds, learner_obstacle
from sortal.training.shards.workers import Workers

_FEATURE_SETTINGS = (
    *("words", "chars", "subwords", "tf", "idf", "l2"),
    *("min_df", "min_word_df", "top_k", "preparation", "phrases"),
)


def obstacle(recipe: Recipe) -> str | None:
    """Returns why the recipe cannot be fitted in shards, if it cannot."""
    if not isinstance(recipe.learner, LabelTree) and (reason := learner_obstacle(recipe.learner)):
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
    def withholding(self) -> Withholding:
        assert self.intake.held is not None
        return self.intake.held

    @property
    def held(self) -> Dataset:
        return self.withholding.dataset

    @property
    def held_out(self) -> HeldOut:
        held = self.withholding
        kind = held.cut.kind if held.cut else "random"
        return HeldOut.of(held.dataset, held.duplicates, split=kind, seed=self.settings.seed)

    def whole(self) -> Job:
        """Returns the job with no row withheld."""
        return replace(self, intake=replace(self.intake, held=None))

    def sample(self) -> Examples:
        """Returns the first part's rows, for choices that need only know what kind they are."""
        part = self.intake.parts[0]
        return Examples(part.corpus().rows(), self.intake.labelling.targets(part.labels()[0]))

    @contextmanager
    def featurized(
        self, features: Features | Featurizer, tree: bool = False, once: bool = False
    ) -> Iterator[Featurized]:
        """Fits the features, unless they are fitted already, to the rows that are not withheld."""
        folder, data = Path(mkdtemp(dir=self.workers.folder)), self.intake
        outputs = TREE_OUTPUTS if tree else data.labelling.task.outputs(len(data.labelling.labels))
        found, cut = features, 0
        if isinstance(found, Features):
            found, cut = fit_features(self.workers, data, found, folder, outputs, once)
        yield Featurized.of(found, data.labelling, folder, cut, once)
        shutil.rmtree(folder)

    def chunked(self, featurized: Featurized) -> Chunked:
        return write_chunks(self.workers, self.intake, featurized, self.settings)

    def rounds(self, recipe: Recipe, rows: Chunked) -> Rounds:
        totals, seed = self.intake.labelling.totals, self.settings.seed
        return Rounds(self.workers, rows, recipe.learner, totals, seed)

    def fitter(self, recipe: Recipe, featurized: Featurized) -> Rounds | Forest:
        if isinstance(recipe.learner, LabelTree):
            return Forest(self.workers, self.intake, featurized, recipe.learner, self.settings)
        return self.rounds(recipe, self.chunked(featurized))

    def held_scores(self, member: Member) -> Floats:
        report("Scoring the held-out rows")
        inputs, size = self.held.inputs, self.workers.budget.text_bytes(member.recipe.features)
        every = (Corpus(inputs.slice(*own)).rows() for own in chunks(inputs.texts.offsets, size))
        return np.concatenate(list(map(member.scores, every)))

    def calibration(self, scores: Floats, metric: str) -> Calibration:
        labelling, targets = self.intake.labelling, self.held.targets
        usable = learnable(targets, np.array(labelling.rows) - self.withholding.support)
        held = self.held_out.with_scores([scores], np.zeros(len(targets), np.int32), usable)
        return Calibration(held, labelling.totals, metric, self.settings.balance)
