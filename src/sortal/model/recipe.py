"""A recipe says how to fit; fitted to some rows, it is a member that scores other rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError, require
from sortal.features.corpus import Corpus, Rows
from sortal.features.featurizer import Features, Featurizer
from sortal.features.matrix import Matrix
from sortal.learners.base import Head, Learner, LinearHead, Problem, balancing_weights
from sortal.learners.gaussian import Gaussian
from sortal.learners.mlp.learner import Mlp
from sortal.learners.tree.head import TreeHead
from sortal.learners.tree.learner import LabelTree
from sortal.model import memory
from sortal.model.label_clouds import LabelClouds
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids, Offsets
from sortal.tables.dataset import Dataset, Inputs, Label, Targets
from sortal.tables.texts import Texts
from sortal.tables.wording import spelled_out
from sortal.text.preparation import Preparation

Losses = dict[str, list[float]]

_SAMPLED_A_LABEL = 50
_ODD = np.uint64(0x9E3779B97F4A7C15)


class UnworkableError(SortalError):
    """The recipe is well written but cannot be fitted. A comparison skips it."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Examples are the rows to learn from. They hold no other row's label, so none can leak."""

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

    def draws(self) -> Doubles:
        """Returns a number below 1 for each row, the same in any file that has its text."""
        prints = self.rows.corpus.tokens(Preparation()).fingerprints[self.rows.indices]
        return np.asarray(prints * _ODD / 2.0**64)  # mixed again, as the sketch keeps the least

    def sampled(self, share: float) -> Examples:
        """Keeps that share of the texts, and enough of a rare label's to learn it from."""
        if share >= 1:
            return self
        task, values = self.targets.task, self.targets.values
        shares = np.full(len(self), share)
        rows, labels = task.pairs(values)
        np.maximum.at(shares, rows, _SAMPLED_A_LABEL / self.targets.support()[labels])
        some = self.take(kept := np.flatnonzero(self.draws() < shares))
        weights = some.row_weights() * share / np.minimum(shares[kept], 1)  # so the mix stays
        return replace(some, weights=weights.astype(np.float32))

    def row_weights(self) -> Doubles:
        return np.ones(len(self)) if self.weights is None else self.weights.astype(np.float64)

    def problem(self, featurizer: Featurizer) -> Problem:
        return self.problem_on(featurizer.transform(self.rows))

    def problem_on(self, matrix: Matrix) -> Problem:
        label_weights = None
        if self.balance:
            label_weights = balancing_weights(self.targets.support(self.weights))
        return Problem(matrix, self.targets, self.weights, label_weights, self.groups, self.seed)


def label_names(labels: tuple[Label, ...], featurizer: Featurizer) -> Matrix | None:
    """Returns each label's own name as a row, if the features have terms to write it in."""
    if featurizer.projection or not (featurizer.blocks and labels):
        return None
    names = Texts.from_strings(list(map(spelled_out, labels)))
    return replace(featurizer.terms(Corpus(Inputs(names)).rows()), width=featurizer.width)


@dataclass(frozen=True)
class Recipe:
    features: Features
    learner: Learner
    name: str = field(default="", compare=False)  # as the user wrote it; otherwise it is derived
    keep: int = 0  # prune to this many terms and to 8-bit weights; 0 keeps all
    # Too costly to cross-validate: training fits it once, and saves the member of that one fold.
    costly: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.check_raw(wanted=False)
        if self.features.svd and self.learner.needs_counts:
            raise UnworkableError(
                f"{self.learner.name} needs counts, and SVD gives negative values. "
                "Leave out svd, or use gaussian, logistic or svm."
            )
        if self.features.embedding and self.learner.needs_counts:
            raise UnworkableError(
                f"{self.learner.name} needs counts, and embeddings have negative values. "
                "Use gaussian, logistic or svm."
            )

    def check_raw(self, wanted: bool) -> None:
        if self.features.raw != wanted:
            raise UnworkableError(
                "finetune reads the raw text, and no other learner can. "
                "Use --recipe finetune or, with a cleaner, raw+html:finetune."
            )

    def check_prunable(self) -> None:
        if self.features.svd or isinstance(self.learner, Mlp | Gaussian):
            raise SortalError(f"Only a linear model on terms can be pruned, and {self} is not.")

    def __str__(self) -> str:
        from sortal.model.recipe_spec import spec_of  # which imports this module

        return self.name or spec_of(self.features, self.learner)

    def terms(self, rows: Rows) -> int:
        """Returns the number of feature columns before any SVD."""
        return replace(self.features, svd=0).fit(rows).width

    def bytes_needed(self, terms: int, examples: Examples) -> int:
        """Estimates the peak memory of a fit."""
        targets, components = examples.targets, min(self.features.svd, terms, len(examples))
        if isinstance(self.learner, LabelTree):
            entries = sum(len(examples.rows.corpus.counts(n).ids) for n in self.features.ngrams())
            return self.learner.bytes_needed(terms, entries, len(targets.labels))
        hidden = getattr(self.learner, "hidden", ())
        reduction = memory.table_bytes(terms + len(examples), components)
        return reduction + memory.table_bytes(components or terms, *hidden, targets.outputs)

    def check_memory(self, examples: Examples) -> None:
        terms = self.terms(examples.rows)
        if (needed := self.bytes_needed(terms, examples)) > memory.usable_bytes():
            raise UnworkableError(
                f"{self} would need about {needed / 1e9:,.1f} GB for {terms:,} terms and "
                f"{len(examples.targets.labels):,} labels, and {memory.usable_bytes() / 1e9:,.1f} "
                "GB can be used. Keep fewer terms, with min_df=2 or top_k=50000 after a comma, "
                "or fewer components or hidden units."
            )

    def problem(self, examples: Examples, featurizer: Featurizer) -> Problem:
        problem = examples.problem(featurizer)
        if not isinstance(self.learner, LabelTree):
            return problem
        return replace(problem, names=label_names(examples.targets.labels, featurizer))

    def embed(self, examples: Examples) -> None:
        """Embeds the rows that a fit will read, so that no fit has to wait for it."""
        if self.features.source is not None:
            self.features.embed(examples.sampled(self.features.sample).rows)

    def fit(
        self, examples: Examples, losses: Losses | None = None, watched: Examples | None = None
    ) -> Member:
        """Fits a member. The learner may record its loss on `watched`, but learns nothing there."""
        examples = examples.sampled(self.features.sample)
        self.check_memory(examples)
        featurizer = self.features.fit(examples.rows)
        problem = self.problem(examples, featurizer)
        if watched is not None:
            problem = replace(problem, watched=watched.problem(featurizer))
        member = Member(self, featurizer, self.learner.fit(problem))
        if losses is not None:
            losses.update(problem.losses)
        member = member.pruned(examples, self.keep) if self.keep else member
        is_trial = watched is not None  # which is never updated
        return member if is_trial else member.remembering(examples)


@dataclass(frozen=True, eq=False)
class Member:
    recipe: Recipe
    featurizer: Featurizer
    head: Head
    clouds: LabelClouds | None = None  # of the embeddings that a linear head learned from

    @property
    def runs_transformer(self) -> bool:
        return self.recipe.features.raw or self.recipe.features.embedding == "encoder"

    def scores(self, rows: Rows) -> Floats:
        """Returns the head's scores, rows by outputs."""
        return self.head.scores(self.featurizer.transform(rows))

    def knows(self, rows: Rows) -> Bools:
        return self.featurizer.knows(rows)

    def linear(self) -> LinearHead | None:
        """Returns the head as a linear function of the features, if it is one."""
        return self.head.linear()

    def check_shape(self, outputs: int) -> None:
        self.head.check_shape(self.featurizer.width, outputs)
        if self.clouds is not None:
            require(len(self.clouds.noise) == len(self.featurizer.dense or ()))
            require(len(self.clouds.counts) - 1 in (outputs, max(outputs, 2)))

    def remembering(self, examples: Examples) -> Member:
        """Adds the rows' embeddings, if it has any, to the summary that updates rehearse from."""
        if (dense := self.featurizer.dense) is None or not isinstance(self.head, LinearHead):
            return self
        clouds = self.clouds or LabelClouds.empty(0, len(dense))
        vectors = dense.transform(examples.rows).values.reshape(-1, len(dense))
        return replace(self, clouds=clouds.plus(vectors, examples.targets))

    def for_saving(self) -> Member:
        """Returns the member as it is saved, with SVD folded in where that makes it smaller."""
        projection, member = self.featurizer.projection, self
        if projection is not None and (head := self.linear()) and len(head.bias) <= len(projection):
            member = self.on_terms()
        return replace(member, head=member.head.for_saving())

    def on_terms(self) -> Member:
        """Folds the SVD into a linear head, which then reads terms. Others stay as they are."""
        projection = self.featurizer.projection
        if projection is None or (head := self.linear()) is None:
            return self
        own, extras = np.split(head.weights * head.steps, [len(projection)])
        terms = np.einsum("tc,co->to", projection.components, own * projection.steps[:, None])
        merged = LinearHead.of(np.vstack([terms, extras]), head.bias)
        return replace(self, featurizer=replace(self.featurizer, projection=None), head=merged)

    def pruned(self, examples: Examples, keep: int) -> Member:
        """Fits the member again on the `keep` terms that move the training rows' scores most."""
        matrix = self.featurizer.transform(examples.rows)
        featurizer = self.strongest(
            np.bincount(matrix.columns, matrix.values**2, matrix.width), keep
        )
        fitted = self.recipe.learner.fit(self.recipe.problem(examples, featurizer))
        return self.pruned_to(featurizer, fitted, keep)

    def strongest(self, mass: Array, keep: int) -> Featurizer:
        """Keeps the terms that move scores most. `mass` is each column's sum of squared values."""
        self.recipe.check_prunable()
        head, blocks = self.linear() or self.head, self.featurizer.blocks
        assert isinstance(head, LinearHead | TreeHead)
        # The root of the mass: with all of it, common weak terms crowd out rare telling ones.
        worth = head.squares() * np.sqrt(mass)
        best = np.argsort(-worth[: sum(map(len, blocks))], kind="stable")[:keep]
        return self.featurizer.take(np.sort(best))

    def pruned_to(self, featurizer: Featurizer, head: Head, keep: int) -> Member:
        """Returns the member with a `head` that was fitted to its `strongest` terms."""
        if linear := head.linear():
            head = linear.for_saving(np.int8)
        return Member(replace(self.recipe, keep=keep), featurizer, head)
