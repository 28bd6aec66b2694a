"""ROC AUC and average precision, against scikit-learn and against their own definitions."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score
from support import held_out, targets_of

from sortal import areas as module
from sortal.areas import Areas
from sortal.errors import SortalError
from sortal.metrics import AREAS, baseline
from sortal.tables.dataset import Targets
from sortal.task.many import task_for
from sortal.task.shortlists import LISTED, shortlist, spread_out
from sortal.training.estimate import estimate

PEERS = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
KINDS = ["binary", "several", "multi-label", "one of many", "some of many"]
ROWS = 200


def made_up(kind):
    """Returns labels, logits with many ties, and rows by labels of marks and of probabilities."""
    random, many = np.random.default_rng(0), "many" in kind
    task = task_for(kind not in ("multi-label", "some of many"), many)
    count = 2 if kind == "binary" else 40 if many else 4
    marks = np.eye(count, dtype=bool)[random.integers(count, size=ROWS)]
    marks |= (random.random(marks.shape) < 0.1) & (not task.exclusive)
    truth = Targets(tuple(range(count)), task.values_of(*np.nonzero(marks), ROWS, count), task)
    logits = np.round(marks + random.normal(size=marks.shape)).astype(np.float32)
    if not many:
        logits = np.diff(logits) if kind == "binary" else logits
        return truth, logits, marks, task.probabilities(logits)
    labels = np.argsort(-logits, axis=1)[:, :LISTED].astype(np.int32)
    labels[::3, 5:] = -1
    logits = shortlist(labels, np.take_along_axis(logits, labels, axis=1))
    chances = task.probabilities(logits)
    rest = (1 - chances.sum(axis=1)) / (count - (labels >= 0).sum(axis=1))
    return truth, logits, marks, spread_out(labels, chances, count, rest[:, None] * task.exclusive)


@pytest.fixture(params=[1 << 18, 64, 8], ids=["one block", "blocks", "blocks not kept"])
def blocks(request, monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_CELLS", request.param)


@pytest.mark.parametrize("metric", AREAS)
@pytest.mark.parametrize("kind", KINDS)
def test_areas_equal_scikit_learns_with_ties_and_weights(kind, metric, blocks):
    truth, logits, marks, chances = made_up(kind)
    weights = np.random.default_rng(1).choice([0, 0.3, 1, 7], ROWS, p=[0.05, 0.3, 0.35, 0.3])
    found, kept = Areas(truth, logits, weights), weights @ marks > 0
    expected = PEERS[metric](marks[:, kept], chances[:, kept], average=None, sample_weight=weights)
    assert found.per_label(metric)[kept] == pytest.approx(expected, abs=1e-12)
    assert found.score(metric) == pytest.approx(
        expected[1] if kind == "binary" else expected.mean()
    )


@pytest.mark.parametrize("metric", AREAS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_rows_pull_is_the_derivative_by_its_weight(kind, metric):
    truth, logits, *_ = made_up(kind)
    weights = np.random.default_rng(1).uniform(0.5, 2, ROWS)
    area = Areas(truth, logits, weights).area(metric)
    nudged = (weights * (1 + 1e-6 * (np.arange(ROWS) == row)) for row in range(20))
    slopes = [(Areas(truth, logits, own).score(metric) - area.value) / 1e-6 for own in nudged]
    assert area.pulls[:20] == pytest.approx(slopes, abs=1e-7)
    assert area.parts.sum() == pytest.approx(area.value)


def test_a_curve_equals_scikit_learns():
    truth, logits, marks, chances = made_up("several")
    precision, recall, cuts = precision_recall_curve(marks[:, 2], chances[:, 2])
    curve = Areas(truth, logits).curve(2)
    places = np.searchsorted(cuts, curve.thresholds)
    assert curve.precision == pytest.approx(precision[places]) and curve.recall[-1] == 1
    assert curve.recall == pytest.approx(recall[places])


def test_raw_scores_are_ranked_by_their_lead_whatever_their_scale():
    truth, logits, marks, _ = made_up("several")
    rivals = [np.delete(logits, label, axis=1).max(axis=1) for label in range(4)]
    expected = roc_auc_score(marks, logits - np.column_stack(rivals))
    assert Areas(truth, logits * 1024, raw=True).score("roc_auc") == pytest.approx(expected)


@pytest.mark.parametrize("metric", AREAS)
@pytest.mark.parametrize("kind", KINDS[:3])
def test_the_baseline_is_the_score_of_one_answer_for_all(kind, metric):
    truth, logits, *_ = made_up(kind)
    weights = np.random.default_rng(1).uniform(0.5, 2, ROWS)
    blind = Areas(truth, 0 * logits, weights)
    expected = pytest.approx(blind.score(metric))
    assert baseline(metric, truth.totals(weights)) == expected == blind.baseline(metric)


def test_of_two_labels_the_second_is_positive_unless_the_first_is_far_rarer():
    truths = (targets_of("ab", (np.arange(100) >= n).astype(np.int32)) for n in (5, 45, 95))
    assert [Areas(own, np.zeros((100, 1), np.float32)).positive for own in truths] == [0, 1, 1]


def scored(random, rows, share, gap):
    truth = (random.random(rows) < share).astype(np.int32)
    logits = (gap * truth + random.normal(size=rows)).astype(np.float32)[:, None]
    return held_out(truth).with_predictions(logits, truth, np.ones(rows))


@pytest.mark.parametrize("metric", AREAS)
@pytest.mark.parametrize(("share", "gap"), [(0.5, 1), (0.03, 0), (0.03, 1.5), (0.03, 4)])
def test_the_interval_covers_the_truth_without_being_idle(metric, share, gap):
    random = np.random.default_rng(0)
    truth = scored(random, 300_000, share, gap).score(metric)
    found = [estimate(metric, scored(random, 400, share, gap)) for _ in range(200)]
    assert np.mean([own.low <= truth <= own.high for own in found]) >= 0.94
    if share == 0.5:
        spread = np.std([own.value for own in found])
        assert np.mean([own.high - own.low for own in found]) < 6 * spread


@pytest.mark.parametrize("metric", AREAS)
def test_copies_do_not_narrow_the_interval(metric):
    held = scored(np.random.default_rng(0), 400, 0.3, 1)
    copies = held.take(np.arange(400).repeat(5))
    once, often = estimate(metric, held), estimate(metric, copies)
    assert often.low == pytest.approx(once.low, abs=0.01)
    apart = estimate(metric, replace(copies, units=np.arange(2000, dtype=np.int32)))
    assert apart.low > once.low + 0.02


def test_rows_of_one_label_are_refused():
    with pytest.raises(SortalError, match="both with and without a label"):
        estimate("roc_auc", scored(np.random.default_rng(0), 50, 0, 1))
