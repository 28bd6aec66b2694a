"""Given the same tokens, features equal scikit-learn's."""

import itertools

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from support import corpus_of, dense, topical

from sortal import SortalError
from sortal.features.featurizer import Features
from sortal.features.matrix import Matrix
from sortal.tables.texts import Texts
from sortal.text.hashing import hash_ngrams, hash_whole
from sortal.text.preparation import Preparation

TRAIN, HELD = np.arange(200), np.arange(200, 292)


@pytest.fixture(scope="module")
def corpus(tickets):
    return corpus_of([*tickets[0][:290], "", "zzzz"])


def spaced(corpus, rows):
    tokens = corpus.tokens(Preparation())
    return [" ".join(tokens[row]) for row in rows]


def columns_of(vocabulary, terms, split=str.split):
    """Found by hash, since a vocabulary does not spell the terms of one text."""
    units, parts = {}, np.full((len(terms), 8), -1, np.int32)
    for row, term in zip(parts, terms, strict=True):
        own = [units.setdefault(unit, len(units)) for unit in split(term)]
        row[: len(own)] = own
    return vocabulary.index.find(hash_ngrams(hash_whole(Texts.from_strings(list(units))), parts))


def assert_same(corpus, features, peer, split=str.split):
    featurizer = features.fit(corpus.rows(TRAIN))
    peer.fit(spaced(corpus, TRAIN))
    columns = columns_of(featurizer.blocks[0].vocabulary, peer.get_feature_names_out(), split)
    assert sorted(columns) == list(range(featurizer.width))
    for rows in TRAIN, HELD:
        ours = dense(featurizer.transform(corpus.rows(rows)))[:, columns]
        assert np.abs(ours - peer.transform(spaced(corpus, rows)).toarray()).max() < 1e-5


@pytest.mark.parametrize(
    ("tf", "idf", "l2"),
    list(itertools.product(["binary", "counts", "sublinear"], [False, True], [False, True])),
)
def test_weightings(corpus, tf, idf, l2):
    peer = TfidfVectorizer(
        token_pattern=r"\S+",
        ngram_range=(1, 2),
        binary=tf == "binary",
        sublinear_tf=tf == "sublinear",
        use_idf=idf,
        norm="l2" if l2 else None,
    )
    assert_same(corpus, Features((1, 2), tf=tf, idf=idf, l2=l2), peer)


@pytest.mark.parametrize(("span", "min_df"), [((1, 1), 2), ((1, 3), 3), ((2, 2), 2)])
def test_min_df(corpus, span, min_df):
    peer = TfidfVectorizer(token_pattern=r"\S+", ngram_range=span, min_df=min_df)
    assert_same(corpus, Features(span, tf="counts", min_df=min_df, min_word_df=min_df), peer)


def test_single_words_have_a_min_df_of_their_own():
    rows = corpus_of(["a b c", "a b d"]).rows()
    vocabulary = Features((1, 2), min_df=2).fit(rows).blocks[0].vocabulary
    assert sorted(columns_of(vocabulary, ["a", "b", "c", "d", "a b"])) == list(range(5))
    assert len(vocabulary) == 5


@pytest.mark.parametrize("least", [3, 10])
def test_top_k(corpus, least):
    """K falls between two counts, since ties may be broken either way."""
    totals = CountVectorizer(token_pattern=r"\S+").fit_transform(spaced(corpus, TRAIN)).sum(axis=0)
    top = int((totals >= least).sum())
    peer = TfidfVectorizer(token_pattern=r"\S+", max_features=top)
    assert_same(corpus, Features(tf="counts", top_k=top), peer)


def test_character_ngrams(corpus):
    """No longer than three, where scikit-learn's rule for short words makes no difference."""
    peer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), sublinear_tf=True)
    assert_same(corpus, Features((), chars=(2, 3)), peer, list)


def test_blocks_stand_side_by_side(corpus):
    rows = corpus.rows(TRAIN)
    kinds = Features((1, 1)), Features((), chars=(2, 3)), Features((1, 1), chars=(2, 3))
    words, chars, both = (dense(kind.fit(rows).transform(rows)) for kind in kinds)
    assert np.array_equal(both, np.hstack([words, chars]))


@pytest.mark.parametrize("outputs", [1, 3, 4, 5, 16, 17, 40])
def test_product(outputs):
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(7, 9)), random.normal(size=(9, outputs))
    assert Matrix.from_dense(values) @ weights == pytest.approx(values @ weights, abs=1e-5)


@pytest.mark.parametrize(
    "wrong", [{"words": (2, 1)}, {"words": (1, 99)}, {"words": ()}, {"min_df": 0}, {"top_k": -1}]
)
def test_impossible_features_are_refused(wrong):
    with pytest.raises(SortalError):
        Features(**wrong)


@pytest.mark.parametrize("step", [1, -1])
def test_the_last_use_of_counts_gives_the_same_matrix_in_their_memory(step, monkeypatch):
    monkeypatch.setattr("sortal.features.weighting._CHUNK_ENTRIES", 500)
    corpus, indices = corpus_of(topical(400)[0]), np.arange(400)[::step].copy()
    featurizer = Features((1, 2), min_df=2).fit(corpus.rows())
    expected = dense(featurizer.transform(corpus.rows(indices)))
    ids = corpus.counts(featurizer.blocks[0].ngrams).ids
    with corpus.last_use():
        matrix = featurizer.transform(corpus.rows(indices))
    assert np.array_equal(dense(matrix), expected)
    assert np.shares_memory(matrix.columns, ids) == (step == 1)
    assert np.array_equal(dense(featurizer.transform(corpus.rows(indices))), expected)
