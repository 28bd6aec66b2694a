import numpy as np
import pytest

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
