from dataclasses import replace

import numpy as np
import pytest
from support import held_out, topical

import sortal
from sortal.diagnosis import curves
from sortal.model.recipe import Recipe

RECIPE = "tfidf:svm"


def outcomes_of(confidence, right, weights=None, units=None):
    rows = held_out(np.zeros(len(right), np.int32), weights, units)
    return rows.with_predictions(None, 1 - np.array(right, np.int32), np.array(confidence, float))


def curve_of(texts, labels, metric="accuracy"):
    return curves.learning_curve(sortal.train(texts, labels, recipe=RECIPE).run, metric)


def test_calibration_gives_each_bins_confidence_and_share_right():
    outcomes = outcomes_of([0.52, 0.58, 0.92, 0.94, 0.98, 1.0], [0, 1, 1, 1, 0, 1])
    bins = curves.calibration(outcomes)
    assert [(b.rows, round(b.confidence, 6), b.right) for b in bins] == [
        (2, 0.55, 0.5),
        (4, 0.96, 0.75),
    ]
    assert (bins[1].low, bins[1].high) == pytest.approx((0.3006, 0.9544), abs=1e-4)  # Wilson's


def test_copies_do_not_narrow_an_interval():
    right = np.arange(40) % 4 > 0
    [once] = curves.calibration(outcomes_of([0.8] * 40, right))
    [copied] = curves.calibration(
        outcomes_of([0.8] * 200, np.tile(right, 5), units=np.arange(200) % 40)
    )
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_acceptance_never_cuts_between_equal_confidences():
    cuts = curves.acceptance(outcomes_of([0.6, 0.9, 0.8, 0.8], [0, 1, 1, 0]))
    assert [(c.confidence, c.share, c.precision) for c in cuts] == [
        (0.9, 0.25, 1),
        (0.8, 0.75, 2 / 3),
        (0.6, 1, 0.5),
    ]


def test_curves_follow_the_rows_weights():
    outcomes = outcomes_of([0.99, 0.98, 0.95], [0, 1, 0], np.array([0, 3, 1], np.float32))
    assert [(c.share, c.precision) for c in curves.acceptance(outcomes)] == [(0.75, 1), (1, 0.75)]
    assert [b.right for b in curves.calibration(outcomes)] == [0.75]


def test_a_safe_cut_needs_enough_distinct_texts():
    outcomes = outcomes_of(np.linspace(1, 0.5, 400), np.arange(400) < 300)
    cut = curves.safe_cut(outcomes, 0.95)
    assert 0.75 <= cut.share < 300 / 0.95 / 400 and cut.precision > 0.95
    assert curves.safe_cut(replace(outcomes, duplicates=np.arange(400) // 10), 0.95) is None


def test_the_learning_curve_rises_only_while_rows_are_scarce():
    scarce = curve_of(*topical(600, 12, signal=0.2))
    assert scarce.rows == pytest.approx((540 / 8, 540 / 4, 540 / 2, 540), abs=3)
    assert sorted(scarce.scores) == list(scarce.scores)
    assert scarce.gain > 0.05 and scarce.p_value < 0.01
    plenty = curve_of(*topical(600, 2, signal=0.9))
    assert plenty.gain == 0 and plenty.p_value == 1


def test_copies_neither_leak_into_the_curve_nor_are_split_by_it(monkeypatch):
    texts, labels = topical(160, 4, signal=0)
    run, fitted, fit = sortal.train(texts * 4, labels * 4, recipe=RECIPE).run, [], Recipe.fit

    def noting_fit(recipe, examples):
        fitted.append(examples.rows.indices)
        return fit(recipe, examples)

    monkeypatch.setattr(Recipe, "fit", noting_fit)
    assert max(curves.learning_curve(run, "accuracy").scores) < 0.4
    assert {count for rows in fitted for count in np.bincount(rows % 160)} == {0, 4}


def test_a_multi_label_curve_rises():
    first, ones = topical(400, 5, signal=0.3)
    second, others = topical(400, 5, signal=0.3, seed=1)
    texts = list(map(" ".join, zip(first, second, strict=True)))
    curve = curve_of(
        texts, [sorted({*pair}) for pair in zip(ones, others, strict=True)], "micro_f1"
    )
    assert curve.scores[0] + 0.1 < curve.scores[-1] and curve.scores[-1] > 0.7


def test_no_curve_without_held_out_rows_or_with_a_row_a_label(auto_model):
    assert curves.learning_curve(replace(auto_model.run, held_out=None), "accuracy") is None
    assert curve_of(topical(12)[0], list("aabbccddeeff")) is None
