"""The estimate and the promise, against rows that training never saw."""

import numpy as np
import pytest
from support import made_up_words, topical, weights_of

import sortal


def test_random_labels_are_estimated_near_chance():
    estimates = []
    for seed in range(6):
        labels = np.random.default_rng(seed).permutation(200) % 2
        estimates.append(sortal.train(topical(200, seed=seed + 100)[0], labels).estimate)
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(0.5, abs=0.04)
    assert sum(estimate.low <= 0.5 for estimate in estimates) >= 5


def test_repeated_rows_neither_raise_the_estimate_nor_narrow_it():
    texts, labels = topical(200, signal=0.1)
    edited = [form.format(text) for form in ("{}", "{}!", "re {}", "{} thanks") for text in texts]
    plain, repeated = (
        sortal.train(texts, labels).estimate,
        sortal.train(edited, labels * 4).estimate,
    )
    assert repeated.value == pytest.approx(plain.value, abs=0.06)
    assert repeated.high - repeated.low > 0.8 * (plain.high - plain.low)


def test_intervals_cover_the_truth_and_promises_are_kept():
    new = topical(4000, signal=0.14, seed=99)
    covered, kept, shares, miscalibration = 0, 0, [], []
    for seed in range(8):
        model = sortal.train(*topical(400, signal=0.14, seed=seed), accept_precision=0.9)
        truth, estimate = model.evaluate(*new), model.estimate
        covered += estimate.low <= truth.accuracy <= estimate.high
        kept += truth.accepted.precision is not None and truth.accepted.precision >= 0.9
        shares.append(truth.accepted.share)
        miscalibration.append(truth.calibration_error)
        assert estimate.high - estimate.low < 0.15
        assert truth.accuracy < 0.9  # or the promise would cost nothing
    assert covered >= 7
    assert kept >= 7
    assert np.mean(shares) > 0.25
    assert np.mean(miscalibration) < 0.05


@pytest.mark.parametrize(("rows", "signal"), [(200, 0), (12, 1)], ids=["noise", "few rows"])
def test_a_promise_that_cannot_be_kept_accepts_nothing(rows, signal):
    texts, labels = topical(rows, signal=signal)
    model = sortal.train(texts, labels, accept_precision=0.95)
    assert model.threshold is None
    assert not model.predict_columns(texts)["accepted"].any()
    assert "accepts nothing" in model.summary()


def test_off_topic_text_is_declined_however_confident():
    texts, labels = topical(300)
    model = sortal.train(texts, labels, accept_precision=0.9)
    telling = topical(1, signal=1, length=6)[0][0]
    own, strange = map(model.classify, [telling, " ".join([telling, *made_up_words(30, 5)])])
    assert own.accepted
    assert strange.confidence >= model.threshold
    assert not strange.accepted


def test_a_group_cannot_give_its_label_away():
    names = made_up_words(40, seed=3)
    texts = [f"{names[row % 40]} {text}" for row, text in enumerate(topical(320, signal=0)[0])]
    columns = {"text": texts, "label": [0, 1] * 160, "who": [*names] * 8}
    assert sortal.train(columns, text="text").estimate.value > 0.9
    grouped = sortal.train(columns, text="text", group="who").estimate
    assert grouped.split == "groups"
    assert grouped.value < 0.7


def test_dates_show_a_drift_that_random_folds_hide():
    texts, labels = topical(200)
    texts[190:] = topical(10, signal=0, seed=1)[0]
    columns = {"text": texts[::-1], "label": labels[::-1], "day": [*range(200)][::-1]}
    model = sortal.train(columns, date="day")
    assert (model.estimate.split, model.estimate.rows) == ("newest", 60)
    assert 0.75 < model.estimate.value < 0.95
    assert "newest" in model.summary()


def test_test_rows_take_no_part_and_their_overlap_is_scored_apart():
    (texts, labels), (new, new_labels) = topical(150), topical(30, seed=1)
    wrong = [{"L00": "L01"}.get(label, "L00") for label in labels[:10]]
    test = new + texts[:5] + [f"{text} thanks" for text in texts[5:10]], new_labels + wrong
    model = sortal.train(texts, labels, test=test)
    assert weights_of(model) == weights_of(sortal.train(texts, labels))
    assert model.test.accuracy == model.evaluate(*test).accuracy
    assert (model.test.overlap.rows, model.test.overlap.accuracy) == (10, 0)
    assert model.test.overlap.accuracy_on_the_rest == model.evaluate(new, new_labels).accuracy


def test_quick_makes_no_estimate_and_says_so(quick_model):
    assert quick_model.estimate is None
    assert "uncalibrated" in quick_model.summary()


def test_the_baseline_is_the_commonest_labels_share(auto_model, tickets):
    labels = tickets[1]
    commonest = max(map(labels.count, set(labels))) / len(labels)
    assert auto_model.to_dict()["baseline"] == pytest.approx(commonest)
    assert auto_model.estimate.low > 2 * commonest


@pytest.mark.parametrize("rows", [2, 5, 8, 12])
def test_a_handful_of_rows_are_learned_though_held_out_ones_show_no_skill(rows):
    texts = [" ".join(words) for words in made_up_words(4 * rows).reshape(rows, 4)]
    labels = [("many", "few", "many")[row % 3] for row in range(rows)]
    assert sortal.train(texts, labels).predict(texts) == labels
