import numpy as np
import pytest

from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.training.updates.growth import Growth
from sortal.training.updates.rehearsal import TrainingStatistics


@pytest.mark.parametrize("labels", [2, 7])
def test_rehearsed_rows_hold_each_term_under_a_label_that_has_a_share_of_it(labels):
    random, terms = np.random.default_rng(0), np.arange(40)
    frequencies = np.where(terms % 5, 2 * terms, 0).astype(np.float32)
    past = TrainingStatistics(
        100, 4, np.full(labels, 1 / labels), frequencies, np.ones(40, np.float32)
    )
    counts = past.draw_counts(50, random)
    assert counts.tolist() == (frequencies // 2).tolist()

    shares = np.eye(labels, dtype=np.float32)[terms % labels]
    matrix, label_of_row = past.rehearse(50, counts, shares, random)
    rows = np.repeat(np.arange(len(matrix)), np.diff(matrix.offsets))
    assert label_of_row[rows].tolist() == (matrix.columns % labels).tolist()
    assert np.all(np.diff(rows * 40 + matrix.columns) > 0)  # in order, and none twice
    assert set(matrix.values) == {4}
    dealt = np.bincount(matrix.columns, minlength=40)
    assert np.all((0.6 * counts <= dealt) & (dealt <= counts))


def test_a_rare_label_gets_no_more_of_the_terms_than_its_rows_could_hold():
    counts, label_shares = np.full(200, 20), np.array([0.99, 0.01])
    past = TrainingStatistics(
        500, 4, label_shares, counts.astype(np.float32), np.ones(200, np.float32)
    )
    weights = np.random.default_rng(0).normal(size=(200, 1)).astype(np.float32)
    shares = past.term_shares(np.hstack([-weights, weights]), counts)
    assert shares.sum(axis=1) == pytest.approx(1)
    assert shares[:, 1].mean() < 0.02
    assert shares[weights[:, 0] > 0, 1].min() > shares[weights[:, 0] < 0, 1].max()


def test_the_means_count_the_repeats_of_common_terms():
    chances = 1 / np.arange(1, 201)
    words = np.random.default_rng(0).choice(200, (1000, 20), p=chances / chances.sum())
    texts = Texts.from_strings([" ".join(f"w{word}" for word in row) for row in words])
    rows = Corpus(Inputs(texts)).rows()
    featurizer = Features(tf="counts", idf=False, l2=False).fit(rows)
    matrix, same = featurizer.transform(rows), np.arange(featurizer.width)
    past = TrainingStatistics.of(Growth(featurizer, featurizer, same), np.array([500.0, 500.0]))
    assert past.means == pytest.approx(np.bincount(matrix.columns, matrix.values) / 1000, rel=0.15)
