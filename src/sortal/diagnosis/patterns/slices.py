"""The slices that are always worth a test: by a text's shape, and by the extra columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from sortal.diagnosis.chance import COLUMNS, SHAPES
from sortal.diagnosis.patterns.sample import FEWEST_ROWS, Sample, Slice
from sortal.features.corpus import Ngrams
from sortal.features.matrix import Matrix
from sortal.features.vocabulary import term_totals
from sortal.metrics import ratio
from sortal.runtime.arrays import Array, Bools, Doubles
from sortal.tables.texts import Texts
from sortal.tables.wording import counted, quoted
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.ngrams import Counts, Terms
from sortal.text.preparation import Preparation
from sortal.text.tokens import is_punctuation

_CONTRASTS = ("but", "although", "though", "however", "yet", "despite", "nevertheless", "whereas")
_TAILS = (0.05, 0.2)  # shares of the rows at either end of a measure
_TURNS = "Counting words misses what a turn of phrase does to them. Label more texts like these."


def named_slices(sample: Sample) -> list[Slice]:
    words = sample.corpus.counts(Ngrams())
    advice = "The quoted words may be about something else."
    quotes = Slice("quoted", "Mostly quoted text", advice, sample.cleaned_share("quotes") > 0.5)
    # Of slices with the same rows the first wins, and length says least about the cause.
    shapes = [quotes, *_turns(sample, words), *_unknown(sample, words), *_lengths(sample, words)]
    return [*_family(sample, shapes, SHAPES), *_family(sample, _columns(sample), COLUMNS)]


def _family(sample: Sample, slices: Iterable[Slice], share: float) -> list[Slice]:
    most = len(sample.counted) - FEWEST_ROWS
    usable = [s for s in slices if FEWEST_ROWS <= s.members[sample.counted].sum() <= most]
    return [replace(found, tests=len(usable) / share) for found in usable]


def _in_each_row(sample: Sample, words: Counts, chosen: Array, repeats: bool = False) -> Array:
    """How many words each row has of the `chosen` terms, which may be several columns of marks."""
    values = words.counts.astype(np.float32) if repeats else np.ones(len(words.ids), np.float32)
    matrix = Matrix(words.offsets, words.ids, values, len(chosen))
    return (matrix @ np.column_stack([chosen]))[sample.outcomes.rows]


def _are_words(terms: Terms) -> Bools:
    return ~is_punctuation(terms.tokens.units)[terms.parts(np.arange(len(terms)))[:, 0]]


def _turns(sample: Sample, words: Counts) -> Iterator[Slice]:
    negated = sample.cleaned_share("negation") > 0
    contrasts = np.isin(words.terms.hashes, hash_whole(Texts.from_strings(_CONTRASTS)))
    contrasted = _in_each_row(sample, words, contrasts)[:, 0] > 0
    yield Slice("negation", "Texts with negation (not, never, ...)", _TURNS, negated)
    yield Slice("negation", "Texts with contrast (but, although, ...)", _TURNS, contrasted)
    if (negated & ~contrasted).any() and (contrasted & ~negated).any():
        title = "Texts with negation or contrast (not, but, ...)"
        yield Slice("negation", title, _TURNS, negated | contrasted)


def _lengths(sample: Sample, words: Counts) -> Iterator[Slice]:
    lengths = _in_each_row(sample, words, _are_words(words.terms), repeats=True)[:, 0]
    advice = "They give little to go on. Add a subject with --text, or other columns with --extra."
    for cut, members in _highest(-lengths):
        yield Slice(
            "short", f"Short texts ({counted(int(-cut), 'word')} or fewer)", advice, members
        )
    advice = "They may cover several topics. Try only their subject or first paragraph."
    for cut, members in _highest(lengths):
        yield Slice("long", f"Long texts ({counted(int(cut), 'word')} or more)", advice, members)


def _unknown(sample: Sample, words: Counts) -> Iterator[Slice]:
    advice = "Label more texts like these, and check them for another language or for typos."
    for cut, members in _highest(np.floor(100 * _unknown_shares(sample, words))):
        title = f"Texts with unknown words ({cut:.0f}% or more of their words)"
        yield Slice("unknown_words", title, advice, members)


def _unknown_shares(sample: Sample, words: Counts) -> Doubles:
    """Of each text's distinct words, to whichever model scored it."""
    outcomes, terms = sample.outcomes, words.terms
    sets = np.zeros(len(outcomes.dataset), np.int64)
    if outcomes.run and outcomes.run.split:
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
    """Cuts, and the rows at or above each. A value that half of the rows reach is no extreme."""
    known = values[~np.isnan(values)]
    if len(known):
        cuts = np.quantile(known, 1 - np.array(_TAILS), method="higher")
        above = known[known > np.median(known)]
        for cut in np.unique(np.maximum(cuts, above.min())).tolist() if len(above) else ():
            yield cut, values >= cut
