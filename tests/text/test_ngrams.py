from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import corpus_of, topical

from sortal.features.corpus import Ngrams
from sortal.text.index import Index
from sortal.text.ngrams import MOST_REPEATS

WORDS = st.lists(st.text("abé", min_size=1, max_size=5), max_size=10)
SPANS = st.tuples(st.integers(1, 5), st.integers(1, 5)).map(sorted)


def counted(texts, unit, shortest, longest):
    """For each text, how often each tuple of units occurs."""
    counts = corpus_of(texts).counts(Ngrams(unit, shortest, longest))
    units = list(counts.terms.tokens.units)
    parts = counts.terms.parts(np.arange(len(counts.terms))).tolist()
    terms = [tuple(units[part] for part in row if part >= 0) for row in parts]
    assert len(set(terms)) == len(terms)
    rows = map(slice, counts.offsets, counts.offsets[1:])
    return [
        sorted(zip((terms[i] for i in counts.ids[row]), counts.counts[row].tolist(), strict=True))
        for row in rows
    ]


def slow_count(sequences, shortest, longest):
    grams = Counter(
        tuple(units[at : at + length])
        for units in sequences
        for length in range(shortest, longest + 1)
        for at in range(len(units) - length + 1)
    )
    return sorted(grams.items())


@given(st.lists(WORDS, min_size=1, max_size=4), SPANS)
def test_word_ngrams(rows, span):
    expected = [slow_count([words], *span) for words in rows]
    assert counted([" ".join(words) for words in rows], "words", *span) == expected


@pytest.mark.parametrize(("unit", "kept"), [("chars", list), ("subwords", set)])
@given(st.lists(WORDS, min_size=1, max_size=4), SPANS)
def test_character_ngrams_stay_inside_words(unit, kept, rows, span):
    expected = [slow_count([f" {word} " for word in kept(words)], *span) for words in rows]
    assert counted([" ".join(words) for words in rows], unit, *span) == expected


def test_counts_across_chunks():
    texts = topical(3000, length=30)[0]
    rows = counted(texts, "words", 1, 2)
    for row in range(0, 3000, 61):
        assert rows[row] == slow_count([texts[row].split()], 1, 2)


def test_a_count_stops_at_its_limit_and_does_not_wrap():
    assert counted(["a " * 70_000], "words", 1, 1) == [[(("a",), MOST_REPEATS)]]
    assert counted(["aa " * 40_000], "chars", 1, 1) == [[((c,), MOST_REPEATS) for c in " a"]]


def test_an_index_numbers_hashes_in_order_of_arrival_as_it_grows():
    random = np.random.default_rng(0)
    distinct = np.append(random.integers(1 << 64, size=20_000, dtype=np.uint64), np.uint64(0))
    keys, index, expected = random.choice(distinct[1000:], 100_000), Index(), {}
    numbers = np.concatenate([index.add(piece)[0] for piece in np.split(keys, 4)])
    assert numbers.tolist() == [expected.setdefault(key, len(expected)) for key in keys.tolist()]
    assert index.find(distinct).tolist() == [expected.get(key, -1) for key in distinct.tolist()]
