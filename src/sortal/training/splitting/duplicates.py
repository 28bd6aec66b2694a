"""Groups exact and near duplicates, in time that grows with the rows and not with their pairs.

MinHash bands propose pairs; the real overlap of their words decides.
"""

from __future__ import annotations

import numpy as np

from sortal.features.corpus import Corpus, Ngrams
from sortal.features.vocabulary import term_totals
from sortal.runtime.arrays import Array, Bools, Floats, Hashes, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.text.forms import text_keys
from sortal.text.hashing import absorb, finish
from sortal.text.index import Index, number_of
from sortal.text.ngrams import Counts
from sortal.text.tokens import Tokens, is_punctuation
from sortal.training.splitting.replies import quotations

# Two texts are near duplicates if the Jaccard index of their words reaches ALIKE. In a short text
# one edit takes it lower, so RELATED is enough where they share rare words, as paraphrases do not.
ALIKE, RELATED = 0.8, 0.5
_RARE_ROWS = 8
_RARE_SHARE = 0.2  # of the shared words

_BANDS, _BAND = 21, 3  # a pair at 0.8 shares some band all but always, and at 0.5 mostly
_SIGNATURE = 64
_LOOK_BACK = 4  # rows in the same bucket
_SMALL_GROUP = 12
_FILTER_BITS = 17
_FILTER_SHIFT = np.uint64(64 - _FILTER_BITS)
_BLOCK_ROWS = 8_192  # whose signatures stay in the cache


def find_duplicates(corpus: Corpus) -> Ids:
    """Returns a group number for each row, from 0 in the order of first appearance.

    A group holds the copies and near copies of a text, and the replies that quote most of it.
    """
    words = corpus.counts(Ngrams())
    tokens = words.terms.tokens
    copy_of, rows = Index(len(corpus)).add(copy_keys(tokens))
    rare = term_totals(words, rows) <= _RARE_ROWS
    offsets, ids, signatures = _signed(words, rows, ~is_punctuation(tokens.units))

    texts = offsets, ids, rare, np.full(len(rare), -1, np.int32)
    parents, sizes = np.arange(len(rows), dtype=np.int32), np.ones(len(rows), np.int32)
    partners, likeness = parents.copy(), np.zeros(len(rows), np.float32)
    largest = _largest_group(len(rows))
    keys, sketches = np.empty(len(rows), np.uint64), signatures.astype(np.uint8)
    for band in range(_BANDS):
        _band_keys(signatures, band, keys)
        buckets = Index(len(rows)).add(keys)[0]
        chains = np.full(2 * len(rows), -1, np.int32)
        _link_alike(buckets, chains, sketches, texts, parents, sizes, largest, partners, likeness)
    order = np.argsort(-likeness, kind="stable")
    _link(order, partners[order].astype(np.int64), texts, parents, sizes, _SMALL_GROUP)
    pairs = copy_of[np.stack(quotations(corpus.inputs.texts))].astype(np.int64)
    _link(pairs[0], pairs[1], texts, parents, sizes, largest)
    return Index(len(rows)).add(tokens.fingerprints[rows][parents][copy_of])[0]


def seen_before(training: Texts, test: Texts) -> Bools:
    """Returns which test texts are duplicates of a training text."""
    groups = find_duplicates(Corpus(Inputs(Texts.joined([training, test]))))
    return np.isin(groups[len(training) :], groups[: len(training)])


class DuplicateIndex:
    """Finds the near copies of a few texts among any number of others, a part at a time."""

    def __init__(self, corpus: Corpus) -> None:
        words, rows = corpus.counts(Ngrams()), np.arange(len(corpus))
        tokens, keys = words.terms.tokens, np.empty(len(rows), np.uint64)
        self._offsets, ids, signatures = _signed(words, rows, ~is_punctuation(tokens.units))
        self._ids, self._hashes = ids[: self._offsets[-1]], tokens.hashes
        self._rare, self._sketches = _rare_words(words), signatures.astype(np.uint8)
        self._bands = []
        for band in range(_BANDS):
            _band_keys(signatures, band, keys)
            index, present = Index(len(rows)), np.zeros(1 << _FILTER_BITS, np.bool_)
            present[keys >> _FILTER_SHIFT] = True
            holders = index.add(keys)[1]
            self._bands.append((present, index.slots, holders))

    def first_alike(self, words: Counts) -> Ids:
        """Returns, for each row, the first indexed text that it is a near copy of, or their count.

        A word is rare unless these rows or the indexed texts show otherwise, which errs to safety.
        """
        tokens, known = words.terms.tokens, len(self._sketches)
        numbers, counted = (
            Index.of(tokens.hashes).add(self._hashes)[0],
            ~is_punctuation(tokens.units),
        )
        rare = np.append(_rare_words(words), np.ones(len(numbers), np.bool_))
        rare[numbers] &= self._rare
        own, marks = numbers[self._ids], np.full(len(rare), -1, np.int32)
        firsts = np.full(len(tokens), known, np.int32)
        for start in range(0, len(firsts), _BLOCK_ROWS):
            rows = np.arange(start, min(start + _BLOCK_ROWS, len(firsts)))
            offsets, ids, signatures = _signed(words, rows, counted)
            texts = (
                np.append(self._offsets, len(own) + offsets[1:]),
                np.append(own, ids),
                rare,
                marks,
            )
            sketches = np.concatenate([self._sketches, signatures.astype(np.uint8)])
            keys = np.empty(len(rows), np.uint64)
            for band, buckets in enumerate(self._bands):
                _band_keys(signatures, band, keys)
                _match(keys, buckets, sketches, texts, firsts[start:])
        return firsts


def _rare_words(words: Counts) -> Bools:
    fingerprints = words.terms.tokens.fingerprints
    return term_totals(words, Index(len(fingerprints)).add(fingerprints)[1]) <= _RARE_ROWS


def _signed(words: Counts, rows: Offsets, counted: Bools) -> tuple[Offsets, Ids, Array]:
    """Returns the `counted` words of the rows, as offsets and ids, and their MinHash signatures."""
    size = np.sum(words.offsets[rows + 1] - words.offsets[rows])
    offsets, ids = np.zeros(len(rows) + 1, np.int64), np.empty(size + 1, np.int32)
    signatures = np.full((len(rows), _SIGNATURE), 0xFFFFFFFF, np.uint32)
    mixers = np.random.default_rng(0).integers(1 << 31, size=_SIGNATURE, dtype=np.uint32) * 2 + 1
    hashes = words.terms.tokens.hashes
    _sign(words.offsets, words.ids, rows, counted, hashes, mixers, offsets, ids, signatures)
    return offsets, ids, signatures


def copy_keys(tokens: Tokens) -> Hashes:
    """A form that is filled in very often is no copy: new texts will follow it too."""
    keys, firsts = text_keys(tokens)[1], Index(len(tokens)).add(tokens.fingerprints)[1]
    numbers, distinct = Index(len(keys)).add(keys)[0], len(firsts)
    is_common = np.bincount(numbers[firsts]) > min(_largest_group(distinct), distinct // 20)
    return np.where(is_common[numbers], tokens.fingerprints, keys)


def _largest_group(rows: int) -> int:
    return max(min(64, rows // 5), rows // 100, _SMALL_GROUP)


@kernel
def _sign(
    bounds: Offsets,
    words: Ids,
    rows: Offsets,
    counted: Bools,
    hashes: Hashes,
    mixers: Array,
    offsets: Offsets,
    ids: Ids,
    signatures: Array,
) -> None:
    """Writes each row's words without punctuation, and their least value under each mixer."""
    total = 0
    for place in range(len(rows)):
        for at in range(bounds[rows[place]], bounds[rows[place] + 1]):
            if counted[words[at]]:
                ids[total] = words[at]
                total += 1
                value = np.uint32(hashes[words[at]])
                for mixer in range(len(mixers)):
                    mixed = np.uint32(value * mixers[mixer])
                    signatures[place, mixer] = min(signatures[place, mixer], mixed)
        offsets[place + 1] = total


@kernel
def _band_keys(signatures: Array, band: int, keys: Hashes) -> None:
    for row in range(len(keys)):
        state = np.uint64(0)
        for at in range(band * _BAND, (band + 1) * _BAND):
            state = absorb(state, np.int64(signatures[row, at]))
        keys[row] = finish(state)


@subroutine
def _overlap(texts: Scalar, left: Scalar, right: Scalar) -> tuple[Scalar, Scalar]:
    """Returns the Jaccard index of two rows, and the share of their common words that are rare."""
    offsets, ids, rare, marks = texts
    for at in range(offsets[left], offsets[left + 1]):
        marks[ids[at]] = left
    shared = shared_rare = 0
    for at in range(offsets[right], offsets[right + 1]):
        if marks[ids[at]] == left:
            shared += 1
            shared_rare += rare[ids[at]]
    union = offsets[left + 1] - offsets[left] + offsets[right + 1] - offsets[right] - shared
    return shared / max(union, 1), shared_rare / max(shared, 1)


@subroutine
def _likeness(texts: Scalar, sketches: Array, left: Scalar, right: Scalar) -> Scalar:
    """Returns the Jaccard index of two rows that are alike or related, and else 0."""
    agree = np.uint8(0)
    for at in range(sketches.shape[1]):
        agree = np.uint8(agree + (sketches[left, at] == sketches[right, at]))
    if agree <= _SIGNATURE // 3:
        return 0.0
    jaccard, rare = _overlap(texts, left, right)
    return jaccard * (jaccard >= ALIKE or (jaccard >= RELATED and rare >= _RARE_SHARE))


@kernel
def _match(keys: Hashes, buckets: Scalar, sketches: Array, texts: Scalar, firsts: Ids) -> None:
    """Compares each row with the first indexed text in its bucket. Those texts precede the rows."""
    present, slots, holders = buckets  # a small filter spares most rows the look-up
    known = len(sketches) - len(keys)
    for row in range(len(keys)):
        bucket = number_of(slots, keys[row]) if present[keys[row] >> _FILTER_SHIFT] else -1
        if bucket >= 0:
            other = holders[bucket]
            if other < firsts[row] and _likeness(texts, sketches, other, known + row):
                firsts[row] = other


@subroutine
def _root(parents: Ids, row: Scalar) -> Scalar:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = np.int64(parents[row])
    return row


@subroutine
def _join(
    texts: Scalar, parents: Ids, sizes: Ids, left: Scalar, right: Scalar, largest: Scalar
) -> None:
    """A group outgrows `largest` only around one text, so that a chain cannot swallow the data."""
    left, right = _root(parents, left), _root(parents, right)
    if sizes[left] < sizes[right]:
        left, right = right, left
    size = sizes[left] + sizes[right]
    if left != right and (size <= largest or _overlap(texts, left, right)[0] >= 2 * ALIKE - 1):
        parents[right], sizes[left] = left, size


@kernel
def _link_alike(
    buckets: Ids,
    chains: Ids,
    sketches: Array,
    texts: Scalar,
    parents: Ids,
    sizes: Ids,
    largest: int,
    partners: Ids,
    likeness: Floats,
) -> None:
    """Joins the rows that are alike, and notes each row's closest related one.

    `chains` holds each row's forerunner in its bucket, then each bucket's latest row.
    """
    for row in range(len(buckets)):
        other = np.int64(chains[len(buckets) + buckets[row]])
        chains[row], chains[len(buckets) + buckets[row]] = other, row
        for _ in range(_LOOK_BACK):
            if other < 0:
                break
            if _root(parents, row) != _root(parents, other):
                jaccard = _likeness(texts, sketches, row, other)
                if jaccard >= ALIKE:
                    _join(texts, parents, sizes, row, other, largest)
                elif jaccard:
                    for one, another in (row, other), (other, row):
                        if jaccard > likeness[one]:
                            likeness[one], partners[one] = jaccard, another
            other = np.int64(chains[other])


@kernel
def _link(
    lefts: Offsets, rights: Offsets, texts: Scalar, parents: Ids, sizes: Ids, largest: int
) -> None:
    """Leaves every row pointing at its group's root."""
    for pair in range(len(lefts)):
        _join(texts, parents, sizes, lefts[pair], rights[pair], largest)
    for row in range(len(parents)):
        parents[row] = _root(parents, row)
