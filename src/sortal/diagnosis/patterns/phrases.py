"""Looks among all words and word pairs for those whose texts go wrong."""

from __future__ import annotations

import numpy as np

from sortal.diagnosis.chance import PHRASES, Strata
from sortal.diagnosis.patterns.sample import FEWEST_ROWS, Sample, Slice
from sortal.diagnosis.words import as_written
from sortal.features.corpus import Ngrams
from sortal.features.matrix import Matrix
from sortal.features.vocabulary import term_totals
from sortal.runtime.arrays import Offsets
from sortal.tables.wording import quoted
from sortal.text.tokens import is_punctuation

_LEAST_SHARE = 0.005  # of the rows; a rarer phrase explains little, and each test costs power
_FULL_SHARE = 0.05
_LEAST_Z = 3.0  # below this no exact test could pass
_SHORTLIST = 12
LEAST_PHRASE_ODDS = 2.0  # over the rest's; in enough rows, most words make some difference


class Phrases:
    def __init__(self, sample: Sample) -> None:
        self._sample, self._rows = sample, sample.outcomes.rows[sample.counted]
        counts = sample.corpus.counts(Ngrams("words", 1, 2))
        self._terms = terms = counts.terms
        sizes, rows = term_totals(counts, self._rows), len(self._rows)
        tested = np.flatnonzero(
            (sizes >= max(FEWEST_ROWS, _LEAST_SHARE * rows)) & (sizes <= rows / 2)
        )
        parts = terms.parts(tested)
        has_mark = np.append(is_punctuation(terms.tokens.units), False)[parts].any(axis=1)
        self._tested = tested[~has_mark | (terms.lengths(tested) == 1)]
        self._left = 1 - sizes[self._tested] / rows
        # The chance of a false alarm is shared out by size, since a larger slice can explain more.
        stakes = np.minimum(sizes[self._tested], _FULL_SHARE * rows)
        self._tests = stakes.sum() / stakes / PHRASES

        column_of = np.full(len(terms), -1, np.int32)
        column_of[self._tested] = np.arange(len(self._tested))
        columns = column_of.take(counts.ids)
        kept = np.flatnonzero(columns >= 0)
        offsets, ones = np.searchsorted(kept, counts.offsets), np.ones(len(kept), np.float32)
        self._matrix = Matrix(offsets, columns[kept], ones, len(self._tested))

    def most_promising(self, strata: Strata) -> list[Slice]:
        """By a quick approximation. Each pays for all the phrases that it was picked from."""
        expected = strata.expected()
        parts = np.zeros((len(self._matrix), 2), np.float32)
        parts[self._rows] = np.column_stack([strata.wrong - expected, expected * (1 - expected)])
        excess, variance = self._matrix.label_totals(parts).T
        scores = excess / np.sqrt(variance * self._left + 1)
        scores[excess < 0.6 * (LEAST_PHRASE_ODDS - 1) * variance * self._left] = 0  # too mild
        # Of phrases that mark the same rows, the longest says most.
        order = np.lexsort((-self._terms.lengths(self._tested).astype(int), -scores))[:_SHORTLIST]
        return [self._slice(column) for column in order if scores[column] >= _LEAST_Z]

    def _slice(self, column: int) -> Slice:
        sample, matrix = self._sample, self._matrix
        entries: Offsets = np.flatnonzero(matrix.columns == column)
        holds = np.zeros(len(matrix), np.bool_)
        holds[np.searchsorted(matrix.offsets, entries, side="right") - 1] = True
        start, length = divmod(int(self._terms.places[self._tested[column]]), 16)
        phrase = as_written(sample.corpus.inputs.texts, self._terms.tokens, start, length).lower()
        return Slice(
            "phrase",
            f"Texts with {quoted(phrase)}",
            "Check that such texts are labelled by one rule, and label more of them.",
            holds[sample.outcomes.rows],
            float(self._tests[column]),
        )
