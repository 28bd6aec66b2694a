"""A recipe says how to fit; fitted to some rows, it is a member that scores other rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Corpus, Rows
from sortal.features.featurizer import Features, Featurizer
from sortal.learners.base import Head, Learner, Problem
from sortal.runtime.arrays import Bools, Doubles, Floats, Ids, Offsets
from sortal.tables.dataset import Dataset, Targets

Losses = dict[str, list[float]]


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows to learn from. They hold no label of any other row, so none can leak."""

    rows: Rows
    targets: Targets
    weights: Floats | None = None
    groups: Ids | None = None
    balance: bool = False
    seed: int = 0

    @classmethod
    def of(cls, dataset: Dataset, *, balance: bool = False, seed: int = 0) -> Examples:
        rows = Corpus(dataset.inputs).rows()
        weights = dataset.weights
        if weights is not None:  # so that their unit does not change how hard the fit is
            weights = (weights / weights.mean(dtype=np.float64)).astype(np.float32)
        return cls(rows, dataset.targets, weights, dataset.groups, balance, seed)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: Offsets) -> Examples:
        return replace(
            self,
            rows=self.rows.take(places),
            targets=self.targets.take(places),
            weights=None if self.weights is None else self.weights[places],
            groups=None if self.groups is None else self.groups[places],
        )

    def row_weights(self) -> Doubles:
        return np.ones(len(self)) if self.weights is None else self.weights.astype(np.float64)

    def problem(self, featurizer: Featurizer) -> Problem:
        label_weights = None
        if self.balance:
            support = self.targets.support(self.weights)
            rarity = support[support > 0].mean() / np.where(support > 0, support, np.inf)
            label_weights = rarity.astype(np.float32)
        matrix = featurizer.transform(self.rows)
        return Problem(matrix, self.targets, self.weights, label_weights, self.groups, self.seed)


@dataclass(frozen=True)
class Recipe:
    features: Features
    learner: Learner
    name: str = field(default="", compare=False)
    keep: int = 0  # prune to this many terms and to 8-bit weights; 0 keeps all

    def __str__(self) -> str:
        return self.name or self.learner.name

    def fit(self, examples: Examples, losses: Losses | None = None) -> Member:
        featurizer = self.features.fit(examples.rows)
        problem = examples.problem(featurizer)
        member = Member(self, featurizer, self.learner.fit(problem))
        if losses is not None:
            losses.update(problem.losses)
        return member.pruned(examples, self.keep) if self.keep else member


@dataclass(frozen=True, eq=False)
class Member:
    recipe: Recipe
    featurizer: Featurizer
    head: Head

    def scores(self, rows: Rows) -> Floats:
        """Rows by outputs."""
        return self.head.scores(self.featurizer.transform(rows))

    def knows(self, rows: Rows) -> Bools:
        return self.featurizer.knows(rows)

    def for_saving(self) -> Member:
        return replace(self, head=self.head.for_saving())

    def pruned(self, examples: Examples, keep: int) -> Member:
        """Fitted again on the `keep` terms that move the training rows' scores most."""
        head, blocks = self.head.linear(), self.featurizer.blocks
        if head is None or self.featurizer.width != len(head.weights):
            raise SortalError(
                f"Only a linear model on terms can be pruned, and {self.recipe} is not."
            )
        matrix = self.featurizer.transform(examples.rows)
        mass = np.bincount(matrix.columns, matrix.values**2, matrix.width)
        weights = head.weights * head.steps
        worth = np.einsum("ij,ij->i", weights, weights) * mass
        best = np.argsort(-worth[: sum(map(len, blocks))], kind="stable")[:keep]
        featurizer = self.featurizer.take(np.sort(best))
        head = self.recipe.learner.fit(examples.problem(featurizer)).linear()
        assert head is not None
        return Member(replace(self.recipe, keep=keep), featurizer, head.for_saving(np.int8))
