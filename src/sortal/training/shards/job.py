"""What training in shards can do, and the steps that a model and a comparison share."""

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
from sortal.metrics import Tally
from sortal.model.recipe import Examples, Member, Recipe
from sortal.runtime.chunks import chunks
from sortal.runtime.progress import report
from sortal.tables.census import Labelling
from sortal.tables.dataset import Dataset
from sortal.tables.wording import listed
from sortal.training.blending.selection import Selection
from sortal.training.folds import Fold, Split
from sortal.training.search import Search, Trial
from sortal.training.settings import Settings
from sortal.training.shards.chunks import Chunked, write_chunks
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
    def held(self) -> Dataset:
        assert self.intake.held is not None
        return self.intake.held

    @property
    def split(self) -> Split:
        """Of the held-out rows, whose groups are their copies."""
        assert self.held.groups is not None
        return Split("random", (), self.held.groups, self.held.groups)

    @contextmanager
    def chunked(self, features: Features) -> Iterator[Chunked]:
        folder = Path(mkdtemp(dir=self.workers.folder))
        yield write_chunks(self.workers, self.intake, features, folder, self.settings)
        shutil.rmtree(folder)

    def rounds(self, recipe: Recipe, rows: Chunked) -> Rounds:
        intake = self.intake
        method = method_for(recipe.learner, rows.shape, intake.labelling.support, intake.rows)
        return Rounds(self.workers, rows.chunks, rows.shape, method, self.settings.seed)

    def trial(self, member: Member) -> Trial:
        """On the held-out rows."""
        report("Scoring the held-out rows")
        inputs, size = self.held.inputs, self.workers.budget.text_bytes(member.recipe.features)
        every = (Corpus(inputs.slice(*own)).rows() for own in chunks(inputs.texts.offsets, size))
        found = [(member.scores(rows), member.knows(rows)) for rows in every]
        scores, known = map(np.concatenate, zip(*found, strict=True))
        return Trial(scores, known, 0, {})

    def selection(self, recipe: Recipe, trial: Trial, metric: str) -> Selection:
        """Calibrates as training in memory does, with the held-out rows for its one fold."""
        labelling, targets, settings = self.intake.labelling, self.held.targets, self.settings
        # The fold's training rows only tell which labels were learned, so these can stand in.
        learned = np.array(labelling.rows) > targets.support()
        alike = np.flatnonzero(targets.multi_label or learned[targets.values])
        fold = Fold(alike, np.arange(len(targets)))
        examples = Examples.of(self.held, balance=settings.balance, seed=settings.seed)
        search = Search(examples, trials={(recipe, fold): trial})
        return Selection(search, [recipe], [fold], metric, labelling.support / self.intake.rows)
