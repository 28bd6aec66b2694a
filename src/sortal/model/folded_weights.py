"""Folds a blend's linear members into one set of weights, for prediction and explanation.

Only this module and the scoring kernel know how the weights are stored.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from sortal.features.extras import Categories, Numbers, category_hashes
from sortal.features.featurizer import TermBlock
from sortal.features.matrix import Matrix, padded
from sortal.features.vocabulary import Vocabulary
from sortal.features.weighting import CURVES, curves
from sortal.model import linear_kernel as layout
from sortal.model.column_kernel import Column, add_categories, add_numbers, fold_columns
from sortal.model.linear_kernel import score_texts
from sortal.model.recipe import Member
from sortal.runtime.arrays import (
    Array,
    Bytes,
    Floats,
    Hashes,
    Ids,
    Offsets,
    Scalar,
    Tallies,
    chunks,
)
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import prefetch
from sortal.runtime.threads import parallel_map, thread_count
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.text.character_ngrams import count_in_words
from sortal.text.characters import character_table, normalise_unicode
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.ngrams import LONGEST_NGRAM
from sortal.text.preparation import Preparation
from sortal.text.tokens import is_punctuation

NO_HASHES: Hashes = np.empty(0, np.uint64)
_SMALLEST_CHUNK, _LARGEST_CHUNK = 1 << 14, 1 << 20
_WEIGHTS_A_PIECE = 1 << 17  # they stay in the cache
_ROOMY_TERMS = 1 << 17  # a roomy index has short probes, but a large one would miss the cache

# For each member that has a block of terms: its weights, and a factor for each output.
Summands = list[tuple[Array, Floats]]


class FoldedWeights:
    """Holds the weighted sum of some linear members: a bias, and weights for terms and columns."""

    def __init__(
        self,
        members: Iterable[tuple[Member, float]],
        bias: Floats,
        lexicon: Vocabulary | None,
        repeats: Hashes = NO_HASHES,
    ) -> None:
        self.bias = bias.copy()
        self.extras: list[tuple[Categories | Numbers, Floats]] = []
        plain, outputs = Preparation(), len(bias)
        channels: dict[Preparation, dict[TermBlock, Summands]] = (
            {} if lexicon is None else {plain: {}}
        )
        for member, weight in members:
            head, start = member.linear(), 0
            assert head is not None
            self.bias += weight * head.bias
            factors = (weight * head.steps).astype(np.float32)
            for part in (*member.featurizer.blocks, *member.featurizer.extras):
                weights, start = head.weights[start : start + len(part)], start + len(part)
                if isinstance(part, TermBlock):
                    own = channels.setdefault(part.ngrams.preparation, {})
                    own.setdefault(part, []).append((weights, factors * part.weighting.factor))
                else:
                    self.extras.append((part, weights * factors))
        # Repeats are recognised by the first table that reads a text as it came.
        uncleaned = next((own for own in channels if not own.cleaners and not own.column), plain)
        if len(repeats):
            channels.setdefault(uncleaned, {})
        self.tables = [
            LinearTable(
                preparation,
                own,
                lexicon if preparation == plain else None,
                repeats if preparation == uncleaned else NO_HASHES,
                outputs,
            )
            for preparation, own in channels.items()
        ]

    def as_logits(self, scores: Floats) -> Array:
        """Returns the logits in a table that began as `bias`, and to which the kernel has added."""
        return scores

    @cached_property
    def columns(self) -> dict[str, Column]:
        return fold_columns(self.extras)

    def column_logits(self, inputs: Inputs) -> Iterator[tuple[str, Floats]]:
        """Yields the logits that each extra column in `inputs` adds."""
        for name, column in self.columns.items():
            logits = np.zeros((len(inputs), len(self.bias)), np.float32)
            if name in inputs.categories:
                add_categories(*column, category_hashes(inputs.categories[name]), logits)
                yield name, logits
            elif name in inputs.numbers:
                add_numbers(*column, np.array(inputs.numbers[name], np.float64), logits)
                yield name, logits


@dataclass(frozen=True, eq=False)
class TermWeights:
    """Holds the folded weights of one block's terms. A term that it lacks may have zeros."""

    block: TermBlock
    index: Index  # numbers the terms; only those below `len(self)` have weights
    storage: Floats  # kernels read it through `weight_of` and `squared_scale_of` alone
    numbers: Ids | None = None  # of the block's terms; with the next, what it was folded from
    summands: Summands = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.storage)

    def of_words(self, words: Texts) -> Floats:
        """Returns a `storage` whose terms are `words`, each the sum of its character n-grams."""
        grams = count_in_words(words, self.block.ngrams.shortest, self.block.ngrams.longest)
        columns = self.index.find(grams.terms.hashes)[grams.ids]
        known = (columns >= 0) & (columns < len(self))
        values = (grams.counts * known).astype(np.float32)
        return Matrix(grams.offsets, columns * known, values, len(self)) @ self.storage


@subroutine
def weight_of(storage: Floats, term: Scalar, output: Scalar) -> Scalar:
    """Returns a term's weight for an output, times its scale (idf). Output -1 weighs 0."""
    return storage[np.uint64(term), np.uint64(output)] if output >= 0 else np.float32(0)


@subroutine
def squared_scale_of(storage: Floats, term: Scalar) -> Scalar:
    return storage[np.uint64(term), storage.shape[1] - 1]


@subroutine
def prefetch_weight(storage: Floats, term: Scalar, output: Scalar) -> None:
    prefetch(storage, term * storage.shape[1] + output)


class LinearTable:
    """Holds the weights of the blocks that share a preparation, with a channel for each block.

    The scoring kernel can read it only if the members are `foldable`.
    """

    sums_words: ClassVar[bool] = True

    def __init__(
        self,
        preparation: Preparation,
        channels: dict[TermBlock, Summands],
        lexicon: Vocabulary | None,
        repeats: Hashes,
        outputs: int,
    ) -> None:
        self.preparation, self._outputs = preparation, outputs
        of_words = [block for block in channels if block.ngrams.unit == "words"]
        of_grams = [block for block in channels if block.ngrams.unit != "words"]
        vocabularies = list(dict.fromkeys(block.vocabulary for block in of_words))
        vocabularies += [lexicon] if lexicon and lexicon not in vocabularies else []

        # Words whose spelling is known have their character n-grams added up beforehand.
        none = Texts.from_strings([])
        subwords = self.sums_words and any(block.ngrams.unit == "subwords" for block in of_grams)
        self.words = max((one.units for one in vocabularies if subwords), key=len, default=none)
        self._index, numbers = _number_terms(vocabularies, self.words)
        grams = list(dict.fromkeys(block.vocabulary for block in of_grams))
        self._gram_index, gram_numbers = _number_terms(grams, none)
        numbers |= gram_numbers

        self._plan = self._lay_out([*of_words, *of_grams], numbers)
        self.word_sums: list[tuple[Floats, TermWeights]] = []
        self.channels = [
            self._fill(row, block, channels[block], numbers[block.vocabulary])
            for row, block in zip(self._plan[1:], [*of_words, *of_grams], strict=True)
        ]

        novelty = np.empty(0, np.float32)
        if lexicon is not None:
            novelty = np.ones(numbers[lexicon].max(initial=-1) + 2, np.float32)
            novelty[numbers[lexicon]] = _word_novelty(lexicon)
        recognised = Index.of(repeats) if len(repeats) else None
        self.indexes = self._index, self._gram_index, preparation.unwanted, recognised
        *slots, keys = (NO_HASHES if own is None else own.slots for own in self.indexes)
        tables = self._table, novelty, keys
        self.arguments: Any = character_table(), curves(), self._plan, *slots, *tables, None
        self._idle: list[Tallies] = []  # what the kernel counts in, while no thread is using it

    def run(
        self, data: Bytes, rows: Offsets, salts: Hashes, scores: Floats, evidence: Floats
    ) -> None:
        """Calls the kernel on texts that are cleaned and normalised."""
        try:
            tallies = self._idle.pop()
        except IndexError:
            tallies = np.zeros(len(self._index), np.uint16)
        rest: Any = *self.arguments, tallies, salts, scores, evidence
        score_texts(data, rows, *rest)
        self._idle.append(tallies)

    def add_scores(self, texts: Texts, salts: Hashes, scores: Floats, evidence: Floats) -> None:
        def score(bounds: tuple[int, int]) -> None:
            piece = normalise_unicode(self.preparation.clean(texts.slice(*bounds)))
            rows = slice(*bounds)
            self.run(piece.data, piece.offsets, salts[rows], scores[rows], evidence[rows])

        size = min(max(texts.size // (4 * thread_count()) + 1, _SMALLEST_CHUNK), _LARGEST_CHUNK)
        parallel_map(score, chunks(texts.offsets, size))

    def _lay_out(self, blocks: list[TermBlock], numbers: dict[Vocabulary, Ids]) -> Array:
        plan = np.zeros((1 + len(blocks), layout.CHANNEL_FIELDS), np.int64)
        stride, used = self._outputs + 1, 0
        for row, block in zip(plan[1:], blocks, strict=True):
            terms = int(numbers[block.vocabulary].max(initial=-1)) + 1
            row[layout.LONGEST], row[layout.CURVE] = block.ngrams.longest, block.curve
            if block.ngrams.unit != "words":
                row[layout.LONGEST], row[layout.CURVE] = 1, CURVES.index("binary")
                row[layout.GRAM_BASE], row[layout.GRAMS] = used, terms
                used, terms = used + (terms + 1) * stride, len(self.words)
            row[layout.BASE], row[layout.TERMS], row[layout.L2] = used, terms, block.weighting.l2
            used += (terms + 1) * stride
        grams = [block.ngrams for block in blocks if block.ngrams.unit == "subwords"]
        plan[0, layout.OUTPUTS], plan[0, layout.WORDS_SPELLED] = self._outputs, len(self.words)
        plan[0, layout.LONGEST_OF_ALL] = plan[1:, layout.LONGEST].max(initial=1)
        plan[0, layout.SHORTEST_GRAM] = min((gram.shortest for gram in grams), default=0)
        plan[0, layout.LONGEST_GRAM] = max((gram.longest for gram in grams), default=0)
        self._table = padded(used)
        return plan

    def _rows(self, base: int, terms: int) -> Floats:
        stride = self._outputs + 1
        return self._table[base : base + terms * stride].reshape(terms, stride)

    def _fill(self, row: Array, block: TermBlock, summands: Summands, numbers: Ids) -> TermWeights:
        own = terms = self._rows(row[layout.BASE], row[layout.TERMS])
        if of_grams := block.ngrams.unit != "words":
            own = self._rows(row[layout.GRAM_BASE], row[layout.GRAMS])
        scales = block.weighting.scales(block.vocabulary)
        step = _WEIGHTS_A_PIECE // self._outputs + 1

        def add(start: int) -> None:
            piece = slice(start, start + step)
            for weights, factors in summands:
                floats = weights[piece].astype(np.float32)
                add_weights(own, numbers[piece], scales[piece], floats, factors)

        parallel_map(add, range(0, len(numbers), step))
        folded = TermWeights(
            block, self._gram_index if of_grams else self._index, own, numbers, summands
        )
        if block.ngrams.unit == "subwords" and len(terms) and len(own):
            terms[:] = folded.of_words(self.words)
            self.word_sums.append((terms, folded))
        return folded


def _word_novelty(lexicon: Vocabulary) -> Floats:
    """Returns from 0 for a common word towards 1 for an unknown one, and -1 for punctuation."""
    values = (1 / (1 + lexicon.frequencies)).astype(np.float32)
    punctuation = is_punctuation(lexicon.units)[lexicon.parts[:, 0]]
    values[np.flatnonzero(lexicon.spelled)[punctuation]] = -1
    return values


def _number_terms(
    vocabularies: list[Vocabulary], first: Texts
) -> tuple[Index, dict[Vocabulary, Ids]]:
    """Numbers all terms together, short ones first, so that a table of words alone is short."""
    most = max(map(len, vocabularies), default=0)
    index = Index(2 * most if most < _ROOMY_TERMS else most)
    index.add(hash_whole(first))
    numbers = {vocabulary: np.empty(len(vocabulary), np.int32) for vocabulary in vocabularies}
    for length in range(1, LONGEST_NGRAM + 1):
        bounds = np.array([length, length + 1], np.uint8)
        for vocabulary in vocabularies:
            own = slice(*np.searchsorted(vocabulary.lengths, bounds))
            index.add(vocabulary.hashes[own], numbers[vocabulary][own])
    return index, numbers


@kernel
def add_weights(
    rows: Floats, numbers: Ids, scales: Floats, weights: Floats, factors: Floats
) -> None:
    for term in range(len(numbers)):
        row = np.uint32(numbers[term])
        for output in range(len(factors)):
            rows[row, output] += weights[term, output] * factors[output] * scales[term]
        rows[row, len(factors)] = scales[term] * scales[term]
