"""Builds a vocabulary of all the parts, with exact frequencies, in bounded memory.

Each part writes a tally of its terms, sorted by the top bits of their hashes. The tallies merge
one range of hashes at a time, and only the terms that will be kept come back.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sortal.features.corpus import Ngrams
from sortal.features.privacy import count_digits, may_spell
from sortal.features.vocabulary import Vocabulary, used_units
from sortal.runtime.arrays import Array, Hashes, Ids, Offsets, Scalar, Tallies
from sortal.runtime.kernels import kernel, subroutine
from sortal.tables.texts import Texts
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.ngrams import Counts, Terms
from sortal.training.shards import spill
from sortal.training.shards.intake import Part, ShardedDataset
from sortal.training.shards.workers import Workers

# A tally's columns. The place is as in `Terms.places`. The witness tells different texts from
# copies of one. If odd, it is a hash of the one text that holds the term; if even, each of several
# texts has set one of its other bits.
_ROWS, _TOTAL, _WITNESS, _PLACE, _COLUMNS = range(5)
_BUCKET_BITS = 12
_BYTES_TO_MERGE_ONE = 130


@dataclass(frozen=True)
class TermLimits:
    """Says which terms to keep, as for `fit_vocabulary`. Their files go in `folder`."""

    folder: Path
    ngrams: Ngrams
    min_df: int
    min_word_df: int
    top_k: int
    keep_counts: bool = False  # for `saved_counts`, where the same parts will be weighed


@dataclass(frozen=True, eq=False)
class _TopTerms:
    hashes: Hashes
    tally: Ids
    homes: Ids  # the part that each place is in
    eligible: int

    @classmethod
    def best(cls, pieces: Sequence[_TopTerms], most: int) -> _TopTerms:
        """Returns the commonest terms, with ties settled by hash."""
        hashes, tally, homes = (
            np.concatenate([getattr(piece, name) for piece in pieces])
            for name in ("hashes", "tally", "homes")
        )
        if len(hashes) > most:
            totals = tally[:, _TOTAL]
            least = np.partition(totals, -most)[-most]
            sure, tied = np.flatnonzero(totals > least), np.flatnonzero(totals == least)
            kept = np.append(sure, tied[np.argsort(hashes[tied])[: most - len(sure)]])
            hashes, tally, homes = hashes[kept], tally.take(kept, axis=0), homes[kept]
        return cls(hashes, tally, homes, sum(piece.eligible for piece in pieces))


def merged_vocabulary(
    workers: Workers, data: ShardedDataset, limits: TermLimits
) -> tuple[Vocabulary, int]:
    """Returns the vocabulary of the rows that are not withheld.

    It also returns how many terms there were before `top_k`.
    """
    limits.folder.mkdir()
    parts, count = data.parts, partial(_count, limits, data.held is not None)
    terms = workers.each("Counting terms", count, parts)
    ranges = min(
        sum(terms) * _BYTES_TO_MERGE_ONE // workers.budget.task_bytes + 1, 1 << _BUCKET_BITS
    )
    cuts = np.linspace(0, 1 << _BUCKET_BITS, ranges + 1).astype(int).tolist()
    merge, pieces = partial(_merge, limits, parts), []
    for piece in workers.each("Merging vocabularies", merge, list(itertools.pairwise(cuts))):
        pieces.append(piece)
        if sum(len(one.hashes) for one in pieces) > 1.5 * limits.top_k:
            pieces = [_TopTerms.best(pieces, limits.top_k)]
    chosen = _TopTerms.best(pieces, limits.top_k)
    del pieces
    for part, kind in itertools.product(parts, ("hashes", "tally", "buckets")):
        part.file(kind, limits.folder).unlink()
    return _spelled(workers, parts, limits, chosen, data.rows - data.withheld), chosen.eligible


def saved_counts(path: Path) -> Counts:
    """Returns a part's counts, whose terms have only hashes."""
    offsets, ids, repeated, repeats, hashes = spill.load(path)
    counts = np.ones(len(ids), np.uint16)
    counts[repeated] = repeats
    return Counts(offsets, ids, counts, Terms(hashes, offsets[:0], None))  # type: ignore[arg-type]


def _count(limits: TermLimits, holding_out: bool, part: Part) -> int:
    """Writes a part's tally, and returns how many terms it has."""
    corpus, folder = part.corpus(), limits.folder
    counts = corpus.counts(limits.ngrams)
    terms, rows = counts.terms, np.flatnonzero(~part.withheld(holding_out))
    witnesses = corpus.tokens(limits.ngrams.preparation).fingerprints.astype(np.int32) | 1
    tally = np.zeros((len(terms), _COLUMNS), np.int32)
    _tally(counts.offsets, counts.ids, counts.counts, rows, witnesses, tally)
    ends, hashes = np.zeros((1 << _BUCKET_BITS) + 2, np.int64), np.empty(len(terms), np.uint64)
    ordered = np.empty_like(tally)
    _into_buckets(terms.hashes, terms.places, tally, ends, hashes, ordered)
    size = int(ends[-1])
    for kind, array in ("hashes", hashes[:size]), ("tally", ordered[:size]), ("buckets", ends):
        spill.save_array(part.file(kind, folder), array)
    if limits.ngrams.unit != "words":
        spill.save(part.file("units", folder), terms.tokens)
    if limits.keep_counts:
        repeated = np.flatnonzero(counts.counts > 1).astype(np.int32)  # few, so the disk is spared
        saved = counts.offsets, counts.ids, repeated, counts.counts[repeated], terms.hashes
        spill.save(part.file("counts", folder), saved)
    return size


def _merge(limits: TermLimits, parts: list[Part], buckets: tuple[int, int]) -> _TopTerms:
    folder, bounds = limits.folder, np.empty(buckets[1] - buckets[0] + 1, np.int64)
    spans = np.array(
        [spill.read_into(bounds, p.file("buckets", folder), buckets[0])[[0, -1]] for p in parts]
    )
    ends = np.append(0, np.diff(spans).cumsum())
    hashes, tally = np.empty(ends[-1], np.uint64), np.empty((ends[-1], _COLUMNS), np.int32)
    for part, first, start, stop in zip(parts, spans[:, 0], ends, ends[1:], strict=False):
        spill.read_into(hashes[start:stop], part.file("hashes", folder), first)
        spill.read_into(tally[start:stop], part.file("tally", folder), first)
    index = Index(len(hashes) // 8)
    numbers, firsts = index.add(hashes)
    merged = np.zeros((len(firsts), _COLUMNS), np.int32)
    _add_up(numbers, tally, merged)
    single = (merged[:, _PLACE] & 15 == 1) & (limits.ngrams.unit == "words")
    kept = np.flatnonzero(merged[:, _ROWS] >= np.where(single, limits.min_word_df, limits.min_df))
    homes = (np.searchsorted(ends, firsts[kept], "right") - 1).astype(np.int32)
    found = _TopTerms(index.hashes[kept], merged.take(kept, axis=0), homes, len(kept))
    return _TopTerms.best([found], limits.top_k)


def _spelled(
    workers: Workers, parts: list[Part], limits: TermLimits, chosen: _TopTerms, rows: int
) -> Vocabulary:
    """A term that is common enough is spelled by the part where it was first seen."""
    places, spelled = chosen.tally[:, _PLACE], chosen.tally[:, _WITNESS] & 1 == 0
    lengths, homes = (places & 15).astype(np.uint8), chosen.homes[spelled]
    order = np.argsort(homes, kind="stable")
    used, starts = np.unique(homes[order], return_index=True)
    terms = np.split(order, starts[1:]) if len(order) else []
    where = places[spelled]
    asked = [(parts[home], where[own]) for home, own in zip(used, terms, strict=True)]
    spellings = np.full((len(order), lengths[spelled].max(initial=1)), -1, np.int32)
    index, units = Index(), [Texts.from_strings([])]
    answers = workers.each("Spelling terms", partial(_spell, limits), asked)
    for own, (found, words) in zip(terms, answers, strict=True):
        numbers, firsts = index.add(hash_whole(words))
        units.append(words.take(firsts))
        spellings[own, : found.shape[1]] = np.append(numbers, -1)[found]
    frequencies, words = chosen.tally[:, _ROWS].copy(), Texts.joined(units)
    # Texts may set the same bit, so rows count as different texts up to two for each bit.
    bits = np.bitwise_count(chosen.tally[spelled, _WITNESS].view(np.uint32))
    texts = np.minimum(frequencies[spelled], 2 * bits)
    spelled[spelled.copy()] = common = may_spell(texts, spellings, count_digits(words))
    hidden = chosen.hashes[~spelled]
    unordered = Vocabulary(rows, lengths, frequencies, spelled, spellings[common], words, hidden)
    nothing = replace(unordered.take(np.arange(0)), rows=0)
    return unordered.merge(nothing)  # which puts the terms in their order


def _spell(limits: TermLimits, asked: tuple[Part, Ids]) -> tuple[Array, Texts]:
    part, places = asked
    if limits.ngrams.unit == "words":
        tokens = part.corpus().tokens(limits.ngrams.preparation)
    else:
        tokens = spill.load(part.file("units", limits.folder))
    terms = Terms(np.empty(0, np.uint64), places.astype(np.int64), tokens)
    return used_units(terms.parts(np.arange(len(places))), tokens.units, tokens.hashes)


@subroutine
def _as_bits(witness: Scalar) -> Scalar:
    return 2 << ((witness >> 1 & 0xFFFF) * 31 >> 16) if witness & 1 else witness


@subroutine
def _note(tally: Ids, term: Scalar, rows: Scalar, total: Scalar, witness: Scalar) -> None:
    same = (tally[term, _ROWS] == 0) | (tally[term, _WITNESS] == witness)
    tally[term, _WITNESS] = witness if same else _as_bits(witness) | _as_bits(tally[term, _WITNESS])
    tally[term, _ROWS] += rows
    tally[term, _TOTAL] = min(tally[term, _TOTAL] + total, 2**31 - 1)  # numba adds in 64 bits


@kernel
def _tally(
    offsets: Offsets, ids: Ids, counts: Tallies, rows: Offsets, witnesses: Ids, tally: Ids
) -> None:
    for row in rows:
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            _note(tally, np.uint32(ids[at]), 1, counts[at], witnesses[row])


@kernel
def _add_up(numbers: Ids, tally: Ids, merged: Ids) -> None:
    """Adds the tallies backwards, so that each term is left with its first place."""
    for at in range(len(numbers) - 1, -1, -1):
        term = np.uint32(numbers[at])
        _note(merged, term, tally[at, _ROWS], tally[at, _TOTAL], tally[at, _WITNESS])
        merged[term, _PLACE] = tally[at, _PLACE]


@kernel
def _into_buckets(
    hashes: Hashes, places: Offsets, tally: Ids, ends: Offsets, new_hashes: Hashes, new_tally: Ids
) -> None:
    """Sorts the terms that some row holds into buckets. Bucket `b` then starts at `ends[b]`."""
    shift = np.uint64(64 - _BUCKET_BITS)
    for term in range(len(hashes)):
        ends[np.int64(hashes[term] >> shift) + 2] += tally[term, _ROWS] > 0
    for bucket in range(1, len(ends)):
        ends[bucket] += ends[bucket - 1]
    for term in range(len(hashes)):
        if tally[term, _ROWS]:
            own = np.int64(hashes[term] >> shift) + 1
            at = ends[own]
            ends[own] += 1
            new_hashes[at] = hashes[term]
            for column in range(_PLACE):
                new_tally[at, column] = tally[term, column]
            new_tally[at, _PLACE] = places[term]
