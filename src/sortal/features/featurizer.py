"""`Features` says what a learner is shown; fitted to some rows, it is a `Featurizer`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np

from sortal.errors import SortalError, require
from sortal.features.corpus import Corpus, Ngrams, Rows, Unit
from sortal.features.extras import Categories, Numbers, fit_extras
from sortal.features.matrix import Matrix
from sortal.features.pretrained.block import (
    DenseBlock,
    Embedding,
    Pretrained,
    are_layers,
    read_rows,
)
from sortal.features.projection import Projection
from sortal.features.vocabulary import Vocabulary, fit_vocabulary, joined_units
from sortal.features.weighting import CURVES, TermFrequency, Weighting
from sortal.runtime.arrays import Array, Bools, Ids, Offsets
from sortal.tables.dataset import Schema
from sortal.tables.texts import Texts
from sortal.tables.wording import counted
from sortal.text.ngrams import LONGEST_NGRAM
from sortal.text.preparation import Preparation


@dataclass(frozen=True)
class Features:
    """`words`, `chars` and `subwords` each give the shortest and longest n-gram, or nothing."""

    words: tuple[int, ...] = (1, 1)
    chars: tuple[int, ...] = ()
    subwords: tuple[int, ...] = ()
    tf: TermFrequency = "sublinear"
    idf: bool = True
    l2: bool = True
    min_df: int = 1  # rows that must hold a term
    min_word_df: int = 1  # the same for single words
    top_k: int = 0  # the commonest terms of each unit; 0 is all
    preparation: Preparation = field(default_factory=Preparation)
    svd: int = 0  # components that replace the terms, at most the data's rank; 0 keeps the terms
    raw: bool = False  # a transformer reads the text, and the terms only describe the labels
    embedding: Embedding = ""  # dense columns, after the terms
    int8: bool = True  # run an encoder on 8-bit weights, where that changes its vectors little
    source: Pretrained | None = None  # of the embedding; not a setting, since training opens it
    phrases: float = 1.0  # the weight of a term of several words, beside a single word's
    column_weights: tuple[float, ...] = ()  # of each text column's own terms; 0 gives it none
    joined: bool = True  # whether the text columns also have terms in common, as one text
    layers: tuple[int, ...] = ()  # of an encoder, side by side; none takes its published embedding
    sample: float = 1.0  # the share of the texts to learn from, since embedding each is slow

    def __post_init__(self) -> None:
        for unit in get_args(Unit):
            span = getattr(self, unit)
            if span and not (len(span) == 2 and 1 <= span[0] <= span[1] <= LONGEST_NGRAM):
                raise SortalError(
                    f"{unit} = {list(span)} should be the shortest and the longest n-gram, "
                    f"from 1 to {LONGEST_NGRAM}, such as [1, 2]."
                )
        if not self.phrases > 0:
            raise SortalError("phrases must be above 0.")
        if not are_layers(self.layers) or (self.layers and self.embedding != "encoder"):
            raise SortalError("layers lists an encoder's layers, rising from 1, as in layers=2+4.")
        if not 0 < self.sample <= 1:
            raise SortalError("sample must be above 0, and at most 1.")
        if min(self.column_weights, default=0) < 0:
            raise SortalError("column_weights must be 0 or more.")
        if not self.joined and not any(self.column_weights):
            raise SortalError("With joined = false, one of column_weights must be above 0.")
        if not self.ngrams() and (self.svd or not self.embedding):
            raise SortalError("The features need words, chars or subwords.")
        if min(self.min_df, self.min_word_df) < 1 or self.top_k < 0:
            raise SortalError("min_df and min_word_df must be 1 or more, and top_k 0 or more.")
        if self.svd < 0:
            raise SortalError(f"svd = {self.svd} should be a number of components, or 0 for none.")
        if self.column_weights and (self.raw or not self.ngrams()):
            raise SortalError("column_weights applies only to words, chars and subwords.")
        if self.tf not in get_args(TermFrequency):
            choices = ", ".join(get_args(TermFrequency))
            raise SortalError(f"tf = {self.tf!r} should be one of {choices}.")

    def ngrams(self) -> list[Ngrams]:
        spans = {unit: getattr(self, unit) for unit in get_args(Unit)}
        return [
            Ngrams(unit, span[0], span[1], replace(self.preparation, column=column))
            for column, factor in enumerate(self._factors)
            for unit, span in spans.items()
            if span and factor
        ]

    @property
    def _factors(self) -> tuple[float, ...]:
        return float(self.joined), *self.column_weights

    def _check_columns(self, count: int) -> None:
        if self.column_weights and len(self.column_weights) != count:
            raise SortalError(
                f"column_weights has {counted(len(self.column_weights), 'weight')}, but there "
                f"{'is' if count == 1 else 'are'} {counted(count, 'text column')}. "
                "Give a weight for each, or none."
            )

    def embed(self, rows: Rows) -> None:
        """Embeds the rows in advance, on all threads, so that no fit has to wait for it."""
        if self.source is not None:
            read_rows(rows, self.source, self.preparation, self.layers)

    def fit(self, rows: Rows) -> Featurizer:
        return rows.memo.get(self, lambda: self._fit(rows))

    def _fit(self, rows: Rows) -> Featurizer:
        if self.svd:
            plain = replace(self, svd=0).fit(rows)
            return replace(plain, projection=Projection.fit(plain.terms(rows), self.svd))
        self._check_columns(rows.corpus.inputs.column_count)
        blocks = []
        for ngrams in self.ngrams():
            vocabulary = fit_vocabulary(
                rows, ngrams, min_df=self.min_df, min_word_df=self.min_word_df, top_k=self.top_k
            )
            factor = self._factors[ngrams.preparation.column]
            phrases = self.phrases if ngrams.unit == "words" else 1.0
            weighting = Weighting(self.tf, self.idf, self.l2, factor, phrases)
            blocks.append(TermBlock(ngrams, weighting, vocabulary))
        extras = rows.memo.get(fit_extras, lambda: fit_extras(rows))
        if not self.embedding:
            return Featurizer(tuple(blocks), extras)
        if self.source is None:
            raise SortalError(f"Only train and compare can use the embedding {self.embedding}.")
        idf = self.embedding == "idf-vectors"
        dense = DenseBlock.fit(rows, self.source, self.preparation, idf, self.layers)
        return Featurizer(tuple(blocks), extras, dense=dense)


@dataclass(frozen=True, eq=False)
class TermBlock:
    """A term block holds the columns for one kind of n-gram, and is normalised by itself."""

    ngrams: Ngrams
    weighting: Weighting
    vocabulary: Vocabulary

    def __len__(self) -> int:
        return len(self.vocabulary)

    @property
    def curve(self) -> int:
        return CURVES.index("additive" if self.ngrams.unit == "subwords" else self.weighting.tf)

    def transform(self, rows: Rows) -> Matrix:
        def compute() -> Matrix:
            counts = rows.corpus.counts(self.ngrams)
            return self.weighting.weigh(counts, rows.indices, self.vocabulary, self.curve)

        return rows.memo.get(self, compute)

    def check(self) -> None:
        require(1 <= self.ngrams.shortest <= self.ngrams.longest <= LONGEST_NGRAM)


@dataclass(frozen=True, eq=False)
class Featurizer:
    blocks: tuple[TermBlock, ...]
    extras: tuple[Categories | Numbers, ...] = ()
    projection: Projection | None = None  # its columns stand in place of the blocks'
    dense: DenseBlock | None = None  # its columns come between the text's and the extras'

    @property
    def width(self) -> int:
        text = self.blocks if self.projection is None else (self.projection,)
        return sum(map(len, (*text, *self._after_text)))

    @property
    def _after_text(self) -> tuple[DenseBlock | Categories | Numbers, ...]:
        return self.extras if self.dense is None else (self.dense, *self.extras)

    def terms(self, rows: Rows) -> Matrix:
        """Returns the term blocks' columns alone, before any projection."""
        return Matrix.side_by_side([block.transform(rows) for block in self.blocks])

    def transform(self, rows: Rows) -> Matrix:
        def compute() -> Matrix:
            if self.projection is None:
                text = [block.transform(rows) for block in self.blocks]
            else:
                text = [Matrix.from_dense(self.projection.project(self.terms(rows)))]
            others = [part.transform(rows) for part in self._after_text]
            return Matrix.side_by_side([*text, *others])

        return rows.memo.get(self, compute)

    def knows(self, rows: Rows) -> Bools:
        """Returns whether each text has a known term."""
        each = [np.diff(block.transform(rows).offsets) > 0 for block in self.blocks]
        known: Bools = np.any(each if self.dense is None else [*each, self.dense.knows(rows)], 0)
        return known

    def take(self, columns: Offsets) -> Featurizer:
        """Keeps only these term columns, which must be in order, and all the extra columns."""
        if self.projection is not None:
            raise SortalError(
                "A model on SVD components cannot be pruned, since each needs every term. "
                "Use fewer components, or fewer terms with top_k."
            )
        blocks, start = [], 0
        for block in self.blocks:
            own = columns[(columns >= start) & (columns < start + len(block))] - start
            blocks.append(replace(block, vocabulary=block.vocabulary.take(own)))
            start += len(block)
        return replace(self, blocks=tuple(blocks))

    @property
    def foldable(self) -> bool:
        """Returns whether a linear score on these features is a sum over tokens and n-grams."""
        plain = self.projection is None and self.dense is None
        return plain and all(
            block.ngrams.unit != "chars" and not block.ngrams.preparation.lemmas
            for block in self.blocks
        )

    def check_columns(self, schema: Schema) -> None:
        require(self.blocks or (self.dense is not None and self.projection is None))
        if self.projection is not None:
            self.projection.check_terms(sum(map(len, self.blocks)))
        require(all(0 <= b.ngrams.preparation.column <= len(schema.text) for b in self.blocks))
        for extra in self.extras:
            names = schema.categories if isinstance(extra, Categories) else schema.numbers
            require(extra.name in names)


@dataclass(frozen=True, eq=False)
class TermNames:
    """Names every column. Unlike a vocabulary, this spells rare terms, so it is never saved."""

    unit: Unit
    parts: Ids  # a row for each column: indices into `units`, padded with -1
    units: Texts

    @classmethod
    def of(cls, block: TermBlock, corpus: Corpus) -> TermNames:
        """Finds a block's terms in `corpus`, which must be the one that it was fitted to."""
        terms = corpus.counts(block.ngrams).terms
        term_of = np.empty(len(block) + 1, np.int64)  # the last takes the terms without a column
        term_of[block.vocabulary.columns(terms)] = np.arange(len(terms))
        return cls(block.ngrams.unit, terms.parts(term_of[:-1]), terms.tokens.units)

    def spell(self) -> Array:
        return joined_units(self.parts, self.units, " " if self.unit == "words" else "")
