"""Folds the linear members of a model into tables that one pass over a text can read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sortal.features.featurizer import TermBlock
from sortal.features.matrix import Matrix, padded
from sortal.features.vocabulary import Vocabulary
from sortal.features.weighting import CURVES, curves
from sortal.model import linear_kernel as layout
from sortal.model.linear_kernel import score_texts
from sortal.runtime.arrays import Array, Floats, Ids, chunks
from sortal.runtime.kernels import kernel
from sortal.runtime.threads import parallel_map, thread_count
from sortal.tables.texts import Texts
from sortal.text.character_ngrams import count_in_words
from sortal.text.characters import character_table, normalise_unicode
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.ngrams import LONGEST_NGRAM
from sortal.text.preparation import Preparation
from sortal.text.tokens import is_punctuation

_SMALLEST_CHUNK, _LARGEST_CHUNK = 1 << 14, 1 << 20
_WEIGHTS_A_PIECE = 1 << 17  # they stay in the cache


@dataclass(frozen=True, eq=False)
class Share:
    """What one block of one member adds to the model's scores: `matrix @ weights * factors`."""

    block: TermBlock
    weights: Array
    factors: Floats


class LinearTable:
    """Of shares with one preparation. Those with the same features are summed into a channel."""

    def __init__(
        self,
        preparation: Preparation,
        shares: Sequence[Share],
        lexicon: Vocabulary | None,
        outputs: int,
    ) -> None:
        self.preparation, self._outputs = preparation, outputs
        channels: dict[TermBlock, list[Share]] = {}
        for share in shares:
            channels.setdefault(share.block, []).append(share)
        of_words = [block for block in channels if block.ngrams.unit == "words"]
        of_grams = [block for block in channels if block.ngrams.unit == "subwords"]
        vocabularies = list(dict.fromkeys(block.vocabulary for block in of_words))
        vocabularies += [lexicon] if lexicon and lexicon not in vocabularies else []

        # Words whose spelling is known have their character n-grams added up beforehand.
        self._words = max(
            (vocabulary.units for vocabulary in vocabularies if of_grams),
            key=len,
            default=Texts.from_strings([]),
        )
        self._index, numbers = _number_terms(vocabularies, self._words)
        self._gram_index, gram_numbers = _number_terms(
            list(dict.fromkeys(block.vocabulary for block in of_grams)), Texts.from_strings([])
        )
        numbers |= gram_numbers

        self._plan = self._lay_out([*of_words, *of_grams], numbers)
        for channel, block in enumerate([*of_words, *of_grams], 1):
            self._fill(channel, channels[block], numbers[block.vocabulary])

        novelty = np.empty(0, np.float32)
        if lexicon is not None:
            novelty = np.ones(numbers[lexicon].max(initial=-1) + 2, np.float32)
            novelty[numbers[lexicon]] = _word_novelty(lexicon)
        unwanted = preparation.unwanted
        dropped = np.empty(0, np.uint64) if unwanted is None else unwanted.slots
        slots = self._index.slots, self._gram_index.slots, dropped
        self.arguments = character_table(), curves(), self._plan, *slots, self._table, novelty

    def add_scores(self, texts: Texts, scores: Floats, evidence: Floats) -> None:
        def score(bounds: tuple[int, int]) -> None:
            piece = normalise_unicode(self.preparation.clean(texts.slice(*bounds)))
            rows = slice(*bounds)
            score_texts(piece.data, piece.offsets, *self.arguments, scores[rows], evidence[rows])

        size = min(max(texts.size // (4 * thread_count()) + 1, _SMALLEST_CHUNK), _LARGEST_CHUNK)
        parallel_map(score, chunks(texts.offsets, size))

    def _lay_out(self, blocks: list[TermBlock], numbers: dict[Vocabulary, Ids]) -> Array:
        plan = np.zeros((1 + len(blocks), layout.CHANNEL_FIELDS), np.int64)
        stride, used = self._outputs + 1, 0
        for row, block in zip(plan[1:], blocks, strict=True):
            terms = int(numbers[block.vocabulary].max(initial=-1)) + 1
            row[layout.LONGEST], row[layout.CURVE] = block.ngrams.longest, block.curve
            if block.ngrams.unit == "subwords":
                row[layout.LONGEST], row[layout.CURVE] = 1, CURVES.index("binary")
                row[layout.GRAM_BASE], row[layout.GRAMS] = used, terms
                used, terms = used + (terms + 1) * stride, len(self._words)
            row[layout.BASE], row[layout.TERMS], row[layout.L2] = used, terms, block.weighting.l2
            used += (terms + 1) * stride
        grams = [block.ngrams for block in blocks if block.ngrams.unit == "subwords"]
        plan[0, layout.OUTPUTS], plan[0, layout.WORDS_SPELLED] = self._outputs, len(self._words)
        plan[0, layout.LONGEST_OF_ALL] = plan[1:, layout.LONGEST].max(initial=1)
        plan[0, layout.SHORTEST_GRAM] = min((gram.shortest for gram in grams), default=0)
        plan[0, layout.LONGEST_GRAM] = max((gram.longest for gram in grams), default=0)
        self._table = padded(used)
        return plan

    def _rows(self, base: int, terms: int) -> Floats:
        stride = self._outputs + 1
        return self._table[base : base + terms * stride].reshape(terms, stride)

    def _fill(self, channel: int, shares: list[Share], numbers: Ids) -> None:
        block, row = shares[0].block, self._plan[channel]
        subwords = block.ngrams.unit == "subwords"
        terms = self._rows(row[layout.BASE], row[layout.TERMS])
        own = self._rows(row[layout.GRAM_BASE], row[layout.GRAMS]) if subwords else terms
        scales = block.weighting.scales(block.vocabulary)
        step = _WEIGHTS_A_PIECE // self._outputs + 1

        def add(start: int) -> None:
            piece = slice(start, start + step)
            for share in shares:
                weights = share.weights[piece].astype(np.float32)
                _add_weights(own, numbers[piece], scales[piece], weights, share.factors)

        parallel_map(add, range(0, len(numbers), step))
        if subwords and len(self._words):
            counts = count_in_words(self._words, block.ngrams.shortest, block.ngrams.longest)
            columns = self._gram_index.find(counts.terms.hashes)[counts.ids]
            known = (columns >= 0) & (columns < len(own))
            values = (counts.counts * known).astype(np.float32)
            if len(own):
                terms[:] = Matrix(counts.offsets, columns * known, values, len(own)) @ own


def _word_novelty(lexicon: Vocabulary) -> Floats:
    """From 0 for a common word towards the 1 of an unknown one; -1 for ASCII punctuation.

    A text's novelty is the mean over its distinct words.
    """
    values = (1 / (1 + lexicon.frequencies)).astype(np.float32)
    punctuation = is_punctuation(lexicon.units)[lexicon.parts[:, 0]]
    values[np.flatnonzero(lexicon.spelled)[punctuation]] = -1
    return values


def _number_terms(
    vocabularies: list[Vocabulary], first: Texts
) -> tuple[Index, dict[Vocabulary, Ids]]:
    """One numbering for all. Short terms come first, so that a table of words alone is short."""
    index = Index(2 * max(map(len, vocabularies), default=0))  # roomy, for short probes
    index.add(hash_whole(first))
    numbers = {vocabulary: np.empty(len(vocabulary), np.int32) for vocabulary in vocabularies}
    for length in range(1, LONGEST_NGRAM + 1):
        bounds = np.array([length, length + 1], np.uint8)
        for vocabulary in vocabularies:
            own = slice(*np.searchsorted(vocabulary.lengths, bounds))
            index.add(vocabulary.hashes[own], numbers[vocabulary][own])
    return index, numbers


@kernel
def _add_weights(
    rows: Floats, numbers: Ids, scales: Floats, weights: Floats, factors: Floats
) -> None:
    for term in range(len(numbers)):
        row = np.uint32(numbers[term])
        for output in range(len(factors)):
            rows[row, output] += weights[term, output] * factors[output] * scales[term]
        rows[row, len(factors)] = scales[term] * scales[term]
