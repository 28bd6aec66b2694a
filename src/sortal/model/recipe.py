"""A recipe says how to fit; fitted to some rows, it is a member that scores other rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Corpus, Rows
from sortal.features.featurizer import Features, Featurizer
from sortal.learners.base import Head, Learner, LinearHead, Problem, balancing_weights, output_count
from sortal.learners.finetune.head import TransformerHead
from sortal.learners.finetune.learner import Finetune
from sortal.model import memory
from sortal.runtime.arrays import Bools, Doubles, Floats, Ids, Offsets
from sortal.tables.dataset import Dataset, Targets

Losses = dict[str, list[float]]


class UnworkableError(SortalError):
    """A recipe that is well written but cannot be fitted. A comparison skips it."""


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
        return cls(rows, dataset.targets, dataset.weights, dataset.groups, balance, seed)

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
            label_weights = balancing_weights(self.targets.support(self.weights))
        matrix = featurizer.transform(self.rows)
        return Problem(matrix, self.targets, self.weights, label_weights, self.groups, self.seed)


@dataclass(frozen=True)
class Recipe:
    features: Features
    learner: Learner
    name: str = field(default="", compare=False)
    keep: int = 0  # prune to this many terms and to 8-bit weights; 0 keeps all

    def __post_init__(self) -> None:
        if self.features.svd and self.learner.needs_counts:
            raise UnworkableError(
                f"{self.learner.name} needs counts, and SVD gives negative values. "
                "Leave out svd, or use gaussian, logistic or svm."
            )
        if self.features.raw != isinstance(self.learner, Finetune):
            raise UnworkableError(
                "finetune reads the raw text, and no other learner can. "
                "Use --recipe finetune or, with a cleaner, raw+html:finetune."
            )
        features, prepared = self.features, self.features.preparation
        if features.raw and any(
            (features.svd, features.embedding, prepared.lemmas, prepared.drop_stop_words)
        ):
            raise UnworkableError("raw text takes cleaners, and no other features.")
        if self.features.embedding and self.learner.needs_counts:
            raise UnworkableError(
                f"{self.learner.name} needs counts, and embeddings have negative values. "
                "Use gaussian, logistic or svm."
            )

    @property
    def costly(self) -> bool:
        """If so, training fits it once, and its member has not seen the run's held-out rows."""
        return hasattr(self.learner, "fit_until")

    def __str__(self) -> str:
        return self.name or self.learner.name

    def terms(self, rows: Rows) -> int:
        """The columns before any SVD."""
        return replace(self.features, svd=0).fit(rows).width

    def bytes_needed(self, terms: int, examples: Examples) -> int:
        """Roughly, at the peak of a fit."""
        targets, components = examples.targets, min(self.features.svd, terms, len(examples))
        hidden = getattr(self.learner, "hidden", ())
        outputs = output_count(len(targets.labels), targets.multi_label)
        reduction = memory.table_bytes(terms + len(examples), components)
        return reduction + memory.table_bytes(components or terms, *hidden, outputs)

    def check_memory(self, examples: Examples) -> None:
        terms = self.terms(examples.rows)
        if (needed := self.bytes_needed(terms, examples)) > memory.usable_bytes():
            raise UnworkableError(
                f"{self} would need about {needed / 1e9:,.1f} GB for {terms:,} terms and "
                f"{len(examples.targets.labels):,} labels, and {memory.usable_bytes() / 1e9:,.1f} "
                "GB can be used. Keep fewer terms, with min_df=2 or top_k=50000 after a comma, "
                "or fewer components or hidden units."
            )

    def fit(
        self, examples: Examples, losses: Losses | None = None, watched: Examples | None = None
    ) -> Member:
        """A learner may note its loss on the `watched` rows, and learns nothing from them."""
        self.check_memory(examples)
        featurizer = self.features.fit(examples.rows)
        problem = examples.problem(featurizer)
        if watched is not None:
            problem = replace(problem, watched=watched.problem(featurizer))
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
        if isinstance(self.head, TransformerHead):
            return self.head.knows(self.featurizer.transform(rows))
        return self.featurizer.knows(rows)

    def for_saving(self) -> Member:
        """Without its SVD components, where that makes it smaller."""
        projection, member = self.featurizer.projection, self
        if projection is not None and (head := self.head.linear()):
            member = self.on_terms() if len(head.bias) <= len(projection) else self
        return replace(member, head=member.head.for_saving())

    def on_terms(self) -> Member:
        """A linear head on SVD components is linear in the terms too. Others stay as they are."""
        projection = self.featurizer.projection
        if projection is None or (head := self.head.linear()) is None:
            return self
        own, extras = np.split(head.weights * head.steps, [len(projection)])
        terms = np.einsum("tc,co->to", projection.components, own * projection.steps[:, None])
        merged = LinearHead.of(np.vstack([terms, extras]), head.bias)
        return Member(self.recipe, replace(self.featurizer, projection=None), merged)

    def pruned(self, examples: Examples, keep: int) -> Member:
        """Fitted again on the `keep` terms that move the training rows' scores most."""
        head, blocks = self.head.linear(), self.featurizer.blocks
        if head is None or self.recipe.features.svd:
            raise SortalError(
                f"Only a linear model on terms can be pruned, and {self.recipe} is not."
            )
        matrix = self.featurizer.transform(examples.rows)
        mass = np.bincount(matrix.columns, matrix.values**2, matrix.width)
        weights = head.weights * head.steps
        # The root of the mass: with all of it, common weak terms crowd out rare telling ones.
        worth = np.einsum("ij,ij->i", weights, weights) * np.sqrt(mass)
        best = np.argsort(-worth[: sum(map(len, blocks))], kind="stable")[:keep]
        featurizer = self.featurizer.take(np.sort(best))
        head = self.recipe.learner.fit(examples.problem(featurizer)).linear()
        assert head is not None
        return Member(replace(self.recipe, keep=keep), featurizer, head.for_saving(np.int8))
