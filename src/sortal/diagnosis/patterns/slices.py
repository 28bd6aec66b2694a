"""Proposes the slices to test: by a text's shape, by the extra columns, and by phrase."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from sortal.diagnosis.chance import COLUMNS, PHRASES, SHAPES, Strata
from sortal.diagnosis.patterns.sample import FEWEST_ROWS, Sample, Slice
from sortal.diagnosis.words import as_written
from sortal.features.corpus import Ngrams
from sortal.features.matrix import Matrix
from sortal.features.vocabulary import term_totals
from sortal.metrics import ratio
from sortal.runtime.arrays import Array, Bools, Doubles, Offsets
from sortal.tables.texts import Texts
from sortal.tables.wording import counted, quoted
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.ngrams import Counts, Terms
from sortal.text.preparation import Preparation
from sortal.text.tokens import is_punctuation

_CONTRASTS = ("but", "although", "though", "however", "yet", "despite", "nevertheless", "whereas")
_TAILS = (0.05, 0.2)  # shares of the rows at either end of a measure
_LEAST_SHARE = 0.005  # of the rows; a rarer phrase explains little, and each test costs power
_FULL_SHARE = 0.05
_LEAST_Z = 3.0  # below this no exact test could pass
_SHORTLIST = 12
LEAST_PHRASE_ODDS = 2.0  # over the rest's; in enough rows, most words make some difference


def named_slices(sample: Sample) -> list[Slice]:
    words = sample.corpus.counts(Ngrams())
    advice = "The quoted words may be about something else."
    quotes = Slice("quoted", "Mostly quoted text", advice, sample.cleaned_share("quotes") > 0.5)
    # Of slices with the same rows the first wins, and length says least about the cause.
    shapes = [
        quotes,
        *_negations(sample, words),
        *_unknown(sample, words),
        *_lengths(sample, words),
    ]
    return [*_bonferroni(sample, shapes, SHAPES), *_bonferroni(sample, _columns(sample), COLUMNS)]


def _bonferroni(sample: Sample, slices: Iterable[Slice], share: float) -> list[Slice]:
    most = len(sample.counted) - FEWEST_ROWS
    usable = [s for s in slices if FEWEST_ROWS <= s.members[sample.counted].sum() <= most]
    return [replace(found, tests=len(usable) / share) for found in usable]


def _in_each_row(sample: Sample, words: Counts, chosen: Array, repeats: bool = False) -> Array:
    """Counts each row's words among the `chosen` terms, which may be several columns of masks."""
    values = words.counts.astype(np.float32) if repeats else np.ones(len(words.ids), np.float32)
    matrix = Matrix(words.offsets, words.ids, values, len(chosen))
    return (matrix @ np.column_stack([chosen]))[sample.outcomes.rows]


def _are_words(terms: Terms) -> Bools:
    return ~is_punctuation(terms.tokens.units)[terms.parts(np.arange(len(terms)))[:, 0]]


def _negations(sample: Sample, words: Counts) -> Iterator[Slice]:
    hint = "Counting words misses what a turn of phrase does to them. Label more texts like these."
    negated = sample.cleaned_share("negation") > 0
    contrasts = np.isin(words.terms.hashes, hash_whole(Texts.from_strings(_CONTRASTS)))
    contrasted = _in_each_row(sample, words, contrasts)[:, 0] > 0
    yield Slice("negation", "Texts with negation (not, never, ...)", hint, negated)
    yield Slice("negation", "Texts with contrast (but, although, ...)", hint, contrasted)
    if (negated & ~contrasted).any() and (contrasted & ~negated).any():
        title = "Texts with negation or contrast (not, but, ...)"
        yield Slice("negation", title, hint, negated | contrasted)


def _lengths(sample: Sample, words: Counts) -> Iterator[Slice]:
    lengths = _in_each_row(sample, words, _are_words(words.terms), repeats=True)[:, 0]
    advice = (
        "They give little to go on. If the data has more columns, train with one --text for each "
        "column of words, or with --extra for a category."
    )
    for cut, members in _highest(-lengths):
        title = f"Short texts ({counted(int(-cut), 'word')} or fewer)"
        yield Slice("short", title, advice, members)
    advice = (
        "They may cover several topics. Test whether their subject or first paragraph does better."
    )
    for cut, members in _highest(lengths):
        yield Slice("long", f"Long texts ({counted(int(cut), 'word')} or more)", advice, members)


def _unknown(sample: Sample, words: Counts) -> Iterator[Slice]:
    advice = "Label more texts like these, and check them for another language or for typos."
    for cut, members in _highest(np.floor(100 * _unknown_shares(sample, words))):
        title = f"Texts with unknown words ({cut:.0f}% or more of their words)"
        yield Slice("unknown_words", title, advice, members)


def _unknown_shares(sample: Sample, words: Counts) -> Doubles:
    """Returns the share of each text's distinct words that the model which scored it lacks."""
    outcomes, terms = sample.outcomes, words.terms
    sets = np.zeros(len(outcomes.dataset), np.int64)
    if outcomes.run and outcomes.run.split and not outcomes.run.traffic:
        folds = outcomes.run.split.folds
        known = [term_totals(words, fold.train) > 0 for fold in folds]
        for number, fold in enumerate(folds):
            sets[fold.held] = number
    else:
        plain = [
            block.vocabulary.columns(terms) >= 0
            for member in outcomes.model.members
            for block in member.featurizer.blocks
            if (block.ngrams.unit, block.ngrams.shortest) == ("words", 1)
            and block.ngrams.preparation in (Preparation(), Preparation(drop_punctuation=True))
        ]
        known = [np.any(plain, axis=0) if plain else np.ones(len(terms), np.bool_)]
    real = _are_words(terms)
    totals = _in_each_row(sample, words, np.column_stack([real, *(real & ~own for own in known)]))
    return ratio(totals[np.arange(len(sample)), 1 + sets[outcomes.rows]], totals[:, 0])


def _columns(sample: Sample) -> Iterator[Slice]:
    inputs = sample.outcomes.inputs
    advice = "Check how these rows were labelled, and label more of them."
    for name, column in inputs.categories.items():
        values, firsts = Index().add(hash_whole(column))
        fewest = max(FEWEST_ROWS, len(sample) // 500)
        for value in np.flatnonzero(np.bincount(values) >= fewest):
            spelled = quoted(column[firsts[value]]) if column[firsts[value]] else "empty"
            yield Slice("column", f"Rows where {name} is {spelled}", advice, values == value)
    for name, numbers in inputs.numbers.items():
        yield Slice("column", f"Rows where {name} is empty", advice, np.isnan(numbers))
        for sign, side in (1, "more"), (-1, "less"):
            for cut, members in _highest(sign * numbers):
                title = f"Rows where {name} is {sign * cut:,.10g} or {side}"
                yield Slice("column", title, advice, members)


def _highest(values: Array) -> Iterator[tuple[float, Bools]]:
    """Yields upper quantiles and the rows at or above each, but none that half the rows reach."""
    known = values[~np.isnan(values)]
    if len(known):
        cuts = np.quantile(known, 1 - np.array(_TAILS), method="higher")
        above = known[known > np.median(known)]
        for cut in np.unique(np.maximum(cuts, above.min())).tolist() if len(above) else ():
            yield cut, values >= cut


class Phrases:
    """Searches all words and word pairs for those whose texts go wrong."""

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
        priority = np.minimum(sizes[self._tested], _FULL_SHARE * rows)
        self._tests = priority.sum() / priority / PHRASES

        column_of = np.full(len(terms), -1, np.int32)
        column_of[self._tested] = np.arange(len(self._tested))
        columns = column_of.take(counts.ids)
        kept = np.flatnonzero(columns >= 0)
        offsets, ones = np.searchsorted(kept, counts.offsets), np.ones(len(kept), np.float32)
        self._matrix = Matrix(offsets, columns[kept], ones, len(self._tested))

    def most_promising(self, strata: Strata) -> list[Slice]:
        """Shortlists phrases by a quick z-score. Their p-values allow for all phrases tried."""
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
        advice = "Check that such texts are labelled by one rule, and label more of them."
        title, tests = f"Texts with {quoted(phrase)}", float(self._tests[column])
        return Slice("phrase", title, advice, holds[sample.outcomes.rows], tests)
