"""Finds boilerplate that gives a label away: a header, a signature, a template or a column.

Honest words give labels away too, so the bar depends on how mechanical the match is. A whole line
that recurs need cover little of its label; a few plain opening words must cover most of it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from sortal.diagnosis.audit.findings import Shortcut
from sortal.diagnosis.chance import log_binomial_tail
from sortal.diagnosis.words import as_written
from sortal.features.corpus import Corpus
from sortal.runtime.arrays import Array, Bools, Hashes, Offsets
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset
from sortal.tables.texts import Texts
from sortal.text.hashing import hash_ngrams, hash_whole
from sortal.text.index import Index
from sortal.text.ngrams import count_ngrams
from sortal.text.preparation import Preparation
from sortal.text.tokens import Tokens, is_punctuation, tokenise

_PRECISION, _FEWEST_TEXTS, _LEVEL = 0.95, 8, 0.01
# The least share of its label's rows that each must be in.
_LINE, _MARKED_EDGE, _PLAIN_EDGE, _RUN, _COLUMN = 0.1, 0.2, 0.8, 0.5, 0.5
_EDGE_TOKENS, _RUN_TOKENS = (4, 3, 2, 1), 5
_MECHANICAL_MARKS = "[]{}<>:#|=@_"
_FIELD = re.compile(r"[\w-]+:")
_EXAMPLES = 5


@dataclass(frozen=True, eq=False)
class _Occurrences:
    """Lists where possible shortcuts occur in the rows, with an entry for each occurrence."""

    rows: Offsets  # in order
    keys: Array  # numbered from 0
    least: Array | float  # coverage, by entry
    describe: Callable[[Offsets], tuple[str, str]]  # the kind and the text, from a key's entries


def find_shortcuts(dataset: Dataset, corpus: Corpus) -> tuple[Shortcut, ...]:
    """Returns shortcuts, most rows first, but none whose rows a better one mostly covers."""
    report("Looking for shortcuts")
    texts, tokens = dataset.inputs.texts, corpus.tokens(Preparation())
    columns = list(_columns(dataset))
    original = np.zeros(len(dataset), np.bool_)
    original[Index(len(dataset)).add(tokens.fingerprints)[1]] = True
    found = [
        own
        for family in (columns, _Lines(texts, tokens).marks(), _long_ngrams(texts, tokens))
        for marks in family
        for own in _shortcuts_among(dataset, marks, original)
    ]
    # A whole line reads better than its first words, so it wins unless they cover many more rows.
    found.sort(key=lambda own: -len(own[1]) * (1.25 if own[2] else 1))
    taken = {shortcut.label: np.zeros(len(dataset), np.bool_) for shortcut, _, _ in found}
    kept = []
    for shortcut, rows, _ in found:
        if shortcut.kind == "column":
            kept.append(shortcut)
        elif taken[shortcut.label][rows].mean() < 0.5:
            taken[shortcut.label][rows] = True
            kept.append(shortcut)
    return tuple(sorted(kept, key=lambda shortcut: -shortcut.rows))


def _shortcuts_among(
    dataset: Dataset, marks: _Occurrences, original: Bools
) -> Iterator[tuple[Shortcut, Offsets, bool]]:
    """Yields each shortcut, its rows and whether it is a whole line. Copies are no evidence."""
    targets, totals = dataset.targets, np.bincount(marks.keys)
    support, size = targets.support(), len(targets.labels)
    entries = np.flatnonzero(totals[marks.keys] >= _FEWEST_TEXTS)
    pairs = marks.keys[entries].astype(np.int64) * len(dataset) + marks.rows[entries]
    entries = entries[np.unique(pairs, return_index=True)[1]]  # by key, and once a row
    keys, rows = marks.keys[entries].astype(np.int64), marks.rows[entries]
    values = targets.values[rows]
    places, labels = targets.task.pairs(values)
    cells, hits = np.unique(keys[places] * size + labels, return_counts=True)
    own_keys, own_labels = np.divmod(cells, size)
    starts, stops = np.searchsorted(keys, own_keys), np.searchsorted(keys, own_keys, side="right")
    least = np.broadcast_to(marks.least, marks.keys.shape)[entries[starts]]
    precision, coverage = hits / (stops - starts), hits / support[own_labels]
    for at in np.flatnonzero((precision >= _PRECISION) & (coverage >= least)):
        own, label = slice(starts[at], stops[at]), own_labels[at]
        distinct = original[rows[own]].sum()
        log_p = log_binomial_tail(precision[at] * distinct, distinct, support[label] / len(dataset))
        if distinct >= _FEWEST_TEXTS and log_p + math.log(len(cells)) < math.log(_LEVEL):
            examples = tuple(dataset.origins.rows[rows[own][:_EXAMPLES]].tolist())
            figures = len(rows[own]), float(precision[at]), float(coverage[at])
            kind, text = marks.describe(entries[own])
            shortcut = Shortcut(kind, text, targets.labels[label], *figures, examples)
            yield shortcut, rows[own], least[at] == _LINE


def _numbered(hashes: Hashes) -> Array:
    return Index(len(hashes)).add(hashes)[0]


class _Lines:
    def __init__(self, texts: Texts, tokens: Tokens) -> None:
        self.texts = texts.lines()
        if not np.array_equal(self.texts.offsets, texts.offsets):
            tokens = tokenise(self.texts)
        self.tokens = tokens
        is_word = (~is_punctuation(tokens.units)).take(tokens.ids)
        words = np.append(0, is_word.cumsum(dtype=np.int32))
        self.lines = np.flatnonzero(np.diff(words[tokens.offsets]))  # those that say something
        self.rows = np.searchsorted(texts.offsets, self.texts.offsets[self.lines], side="right") - 1
        self.starts, self.stops = tokens.offsets[self.lines], tokens.offsets[self.lines + 1]
        sizes = np.bincount(self.rows, minlength=len(texts))
        self.before = np.arange(len(self.rows)) - (sizes.cumsum() - sizes)[self.rows]
        self.after = sizes[self.rows] - 1 - self.before

    def marks(self) -> Iterator[_Occurrences]:
        own = np.flatnonzero(self.before + self.after)
        keys = _numbered(self.tokens.fingerprints[self.lines[own]])
        starts = self.starts[own]
        describe = partial(self._describe, own, starts, self.stops[own] - starts)
        yield _Occurrences(self.rows[own], keys, _LINE, describe)
        mechanical = np.isin(self.tokens.hashes, hash_whole(Texts.from_strings(_MECHANICAL_MARKS)))
        for length in _EDGE_TOKENS:
            room = self.stops - self.starts > length
            for opening in True, False:
                own = np.flatnonzero(room & (self.before < 20 if opening else self.after == 0))
                starts = self.starts[own] if opening else self.stops[own] - length
                parts = self.tokens.ids[starts[:, None] + np.arange(length)]
                worded = ~is_punctuation(self.tokens.units)[parts].all(axis=1)
                own, starts, parts = own[worded], starts[worded], parts[worded]
                least = np.where(mechanical[parts].any(axis=1), _MARKED_EDGE, _PLAIN_EDGE)
                describe = partial(self._describe, own, starts, np.full(len(own), length))
                keys = _numbered(hash_ngrams(self.tokens.hashes, parts))
                yield _Occurrences(self.rows[own], keys, least, describe)

    def _describe(
        self, lines: Offsets, starts: Offsets, lengths: Offsets, entries: Offsets
    ) -> tuple[str, str]:
        start, length = _widened(self.tokens, starts[entries], lengths[entries[0]])
        text = as_written(self.texts, self.tokens, start, length)
        before, after = (np.median(side[lines[entries]]) for side in (self.before, self.after))
        if before + after > 0 and (before == 0 or (_FIELD.match(text) and before < after)):
            return "header", text
        return "signature" if after <= min(before - 1, 6) else "template", text


def _long_ngrams(texts: Texts, tokens: Tokens) -> Iterator[_Occurrences]:
    """Yields the n-grams of five tokens that occur anywhere in a text."""
    counts = count_ngrams(tokens, _RUN_TOKENS, _RUN_TOKENS)
    rows = np.repeat(np.arange(len(counts)), np.diff(counts.offsets))

    def describe(entries: Offsets) -> tuple[str, str]:
        run, starts = counts.terms.parts(counts.ids[entries[:1]])[0], []
        for row in rows[entries[:: len(entries) // 50 + 1]]:
            own = tokens.ids[tokens.offsets[row] : tokens.offsets[row + 1]]
            windows = np.lib.stride_tricks.sliding_window_view(own, _RUN_TOKENS)
            starts.append(tokens.offsets[row] + (windows == run).all(axis=1).argmax())
        start, length = _widened(tokens, np.array(starts), _RUN_TOKENS)
        return "template", as_written(texts, tokens, start, length)

    yield _Occurrences(rows, counts.ids, _RUN, describe)


def _widened(tokens: Tokens, starts: Offsets, length: int) -> tuple[int, int]:
    """Extends equal n-grams by the tokens that all share. Returns the first's start and size."""
    rows = np.searchsorted(tokens.offsets, starts, side="right") - 1

    def shared(places: Offsets) -> bool:
        inside = (places >= tokens.offsets[rows]) & (places < tokens.offsets[rows + 1])
        return bool(inside.all() and np.ptp(tokens.ids[places]) == 0)

    while length < 40 and shared(starts - 1):
        starts, length = starts - 1, length + 1
    while length < 40 and shared(starts + length):
        length += 1
    return int(starts[0]), int(length)


def _columns(dataset: Dataset) -> Iterator[_Occurrences]:
    def describe(name: str, column: Texts, entries: Offsets) -> tuple[str, str]:
        return "column", f"{name} = {column[entries[0]] or '(empty)'}"

    for name, column in dataset.inputs.categories.items():
        keys = _numbered(hash_whole(column))
        yield _Occurrences(np.arange(len(column)), keys, _COLUMN, partial(describe, name, column))
