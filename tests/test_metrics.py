import numpy as np
import pytest
from sklearn import metrics as peer
from support import targets_of

from sortal import SortalError
from sortal.metrics import (
    METRICS,
    Confusion,
    Tally,
    baseline,
    calibration_error,
    confusions,
    label_scores,
    metric_named,
)

LABELS = tuple("abcdef")


def outcome(seed, multi_label):
    """One label is never predicted, one is never true, and one is neither."""
    random = np.random.default_rng(seed)
    if multi_label:
        truth, predicted = random.random((2, 50, 6)) < 0.3
        truth[:, 4:] = predicted[:, [0, 5]] = False
    else:
        truth, predicted = (random.integers(low, low + 4, 50, np.int32) for low in (0, 1))
    return targets_of(LABELS, truth), predicted


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("weights", [None, np.arange(50) % 4 + 0.5], ids=["plain", "weighted"])
def test_scores_equal_scikit_learns(seed, multi_label, weights):
    truth, predicted = outcome(seed, multi_label)
    expected = {"accuracy": peer.accuracy_score(truth.values, predicted, sample_weight=weights)}
    for average in "micro", "macro", "weighted":
        values = peer.precision_recall_fscore_support(
            truth.values, predicted, average=average, sample_weight=weights, zero_division=0
        )
        for measure, value in zip(["precision", "recall", "f1"], values, strict=False):
            expected[f"{average}_{measure}"] = value
    tally = Tally.of(truth, predicted, weights)
    assert [tally.score(m) for m in METRICS] == pytest.approx([expected[m] for m in METRICS])


@pytest.mark.parametrize("multi_label", [False, True])
def test_per_label_table_equals_scikit_learns(multi_label):
    truth, predicted = outcome(0, multi_label)
    rows = label_scores(Tally.of(truth, predicted), LABELS)
    expected = peer.precision_recall_fscore_support(truth.values, predicted, zero_division=0)
    assert [row.label for row in rows] == list(LABELS[: 5 + multi_label])
    ours = [(row.precision, row.recall, row.f1, row.support) for row in rows]
    assert np.array(ours) == pytest.approx(np.transpose(expected))


def test_confusions_are_the_matrix_off_its_diagonal_commonest_first():
    truth, predicted = outcome(0, False)
    cells, grid = confusions(truth, predicted), np.zeros((5, 5), int)
    for cell in cells:
        grid[LABELS.index(cell.label), LABELS.index(cell.predicted)] = cell.rows
    assert np.array_equal(grid, peer.confusion_matrix(truth.values, predicted) * (1 - np.eye(5)))
    assert [cell.rows for cell in cells] == sorted(grid[grid > 0], reverse=True)


def test_a_multi_label_confusion_is_a_missed_label_beside_a_wrong_one():
    truth = targets_of(LABELS[:3], np.array([[1, 1, 0], [1, 0, 0], [1, 0, 0]], bool))
    predicted = np.array([[0, 1, 1], [0, 0, 1], [1, 1, 0]], bool)
    assert confusions(truth, predicted) == (Confusion("a", "c", 2),)


def test_calibration_error_weighs_each_bin_by_its_rows():
    confidence, right = np.array([1.0, 0.96, 0.94, 0.5, 0]), np.array([1, 0, 1, 1, 0], bool)
    assert calibration_error(confidence, right) == pytest.approx((0.9 + 0.5) / 5)


def test_the_commonest_guess_follows_the_weights():
    targets = targets_of(LABELS, np.array([2, 2, 1], np.int32))
    assert baseline("accuracy", targets.totals()) == 2 / 3
    assert baseline("accuracy", targets.totals(np.array([1, 1, 5.0]))) == 5 / 7


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_baseline_is_the_score_of_the_commonest_guess(multi_label):
    truth = outcome(0, multi_label)[0]
    commonest = truth.support().argmax()
    guess = np.arange(len(LABELS)) == commonest if multi_label else commonest
    scores = Tally.of(truth, np.array([guess] * len(truth))).scores()
    assert {metric: baseline(metric, truth.totals()) for metric in scores} == pytest.approx(scores)


def test_metric_names():
    assert metric_named("Macro-F1", "accuracy") == "macro_f1"
    assert metric_named(None, "micro_f1") == "micro_f1"
    with pytest.raises(SortalError, match=r"'auc'.*macro_f1"):
        metric_named("auc", "accuracy")
