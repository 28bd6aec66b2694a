"""Counts character n-grams inside words, expanding each distinct word once."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Ids, Offsets, Scalar, Tallies, chunks
from sortal.runtime.kernels import kernel
from sortal.runtime.threads import parallel_map
from sortal.tables.texts import Texts
from sortal.text.ngrams import MOST_REPEATS, Counts, count_ngrams
from sortal.text.tokens import characters_of

_CHUNK_ENTRIES = 1 << 16


def count_in_words(words: Texts, shortest: int, longest: int) -> Counts:
    """Returns the counts of character n-grams, with a row for each word."""
    return count_ngrams(characters_of(words), shortest, longest)


def count_in_texts(words: Counts, shortest: int, longest: int, *, once: bool) -> Counts:
    """Expands unigram counts to character n-grams. With `once`, a repeated word counts once."""
    # Single words are numbered in the order first seen, as their tokens are.
    grams = count_in_words(words.terms.tokens.units, shortest, longest)
    grams_of_word = np.diff(grams.offsets)
    repeats = np.ones_like(words.counts) if once else words.counts

    def expand(rows: tuple[int, int]) -> tuple[Offsets, Ids, Tallies]:
        bounds = words.offsets[rows[0] : rows[1] + 1]
        room = grams_of_word[words.ids[bounds[0] : bounds[-1]]].sum() + 1
        sizes = np.empty(len(bounds) - 1, np.int64)
        ids, counts = np.empty(room, np.int32), np.zeros(room, np.uint16)
        entry_of = np.zeros(len(grams.terms), np.int32)
        inner = grams.offsets, grams.ids, grams.counts
        total = _expand(bounds, words.ids, repeats, *inner, entry_of, sizes, ids, counts)
        return sizes, ids[:total], counts[:total]

    pieces = parallel_map(expand, chunks(words.offsets, _CHUNK_ENTRIES))
    sizes, ids, counts = map(np.concatenate, zip(*pieces, strict=True))
    return Counts(np.append(0, sizes.cumsum()), ids, counts, grams.terms)


@kernel
def _expand(
    bounds: Offsets,
    words: Ids,
    repeats: Tallies,
    gram_offsets: Offsets,
    gram_ids: Ids,
    gram_counts: Tallies,
    entry_of: Ids,
    sizes: Offsets,
    ids: Ids,
    counts: Tallies,
) -> Scalar:
    total = np.int64(0)
    for row in range(len(sizes)):
        first = total
        for word in range(bounds[row], bounds[row + 1]):
            times = np.int64(repeats[word])
            start, end = gram_offsets[words[word]], gram_offsets[words[word] + 1]
            for at in range(np.uint64(start), np.uint64(end)):
                gram = np.uint32(gram_ids[at])
                earlier = entry_of[gram] - 1
                new = earlier < first
                entry = np.uint64(earlier + new * (total - earlier))
                entry_of[gram] = np.int64(entry) + 1
                ids[entry] = gram
                counts[entry] = min(counts[entry] + times * gram_counts[at], MOST_REPEATS)
                total += new
        sizes[row] = total - first
    return total
