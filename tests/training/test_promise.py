"""The threshold, the off-topic check and the confidence, on the data that once broke each."""

from dataclasses import replace

import numpy as np
import pytest
from support import held_out, made_up_words, topical

import sortal
from sortal.model.decisions import DecisionRule
from sortal.model.promises import Promise
from sortal.task import SINGLE_LABEL
from sortal.training.promise import fit_promise, lowest_threshold, with_thresholds


def ranked(right):
    """Rows from the surest to the least sure."""
    rows = held_out(np.zeros(len(right), np.int32))
    logits, confidence = np.empty((len(right), 0)), np.linspace(1, 0.5, len(right))
    return rows.with_predictions(logits, 1 - right.astype(np.int32), confidence)


def test_a_few_confident_errors_do_not_end_the_search():
    right = np.arange(330) < 282
    right[[2, 9, 17, 25, 33, 41, 150, 200, 250]] = False
    held = ranked(right)
    taken = held.confidence >= lowest_threshold(0.9, held)
    assert taken.sum() >= 282 and held.right[taken].mean() > 0.9


@pytest.mark.parametrize("rows", [300, 2000])
def test_a_precision_that_is_not_there_is_promised_one_time_in_twenty_at_most(rows):
    random = np.random.default_rng(0)
    found = [lowest_threshold(0.95, ranked(random.random(rows) < 0.95)) for _ in range(600)]
    assert 5 <= sum(threshold is not None for threshold in found) <= 36  # 30, and some for chance


def test_the_highest_precision_that_is_named_can_be_had_and_no_higher():
    held = ranked(np.random.default_rng(0).random(400) < np.linspace(0.93, 0.6, 400))
    best = fit_promise(0.99, held).reachable
    assert 0.7 < best < 0.95
    assert fit_promise(best, held).threshold and not fit_promise(best + 0.01, held).threshold


def test_the_advice_on_a_promise_that_fails_can_be_followed(tickets):
    summary = sortal.train(*tickets, accept_precision=0.999).summary()
    advised = float(summary.split("--accept-precision ")[1].split(",")[0])
    assert sortal.train(*tickets, accept_precision=advised).threshold is not None


def test_a_label_for_which_the_promise_is_empty_is_named():
    rows = topical(1500, 2, signal=0.03, shares=[0.98, 0.02])
    model = sortal.train(*rows, recipe="tfidf:svm", accept_precision=0.95, metric="macro_f1")
    assert model.fitted.promise.share > 0.9
    assert [own["label"] for own in model.to_dict()["promise"]["shortfalls"]] == ["L01"]
    assert "is lower for L01" in model.summary()
    assert "is lower for" not in sortal.train(*topical(600), accept_precision=0.9).summary()


@pytest.mark.parametrize("familiar", [0, 1], ids=["one unknown word", "mostly unknown words"])
def test_a_few_odd_training_rows_do_not_switch_the_off_topic_check_off(familiar):
    (texts, labels), odd = topical(300), made_up_words(100, seed=7)
    telling = topical(1, signal=1, length=2)[0][0].split()[0]
    for row in range(8):
        texts[row] = " ".join([telling] * familiar + [*odd[10 * row :][: 1 + 9 * familiar]])
    model = sortal.train(texts, labels, accept_precision=0.9)
    strange = model.classify(" ".join([telling] * 3 + [*odd[90:95]]))
    assert strange.confidence >= model.threshold and not strange.accepted
    assert model.predict_columns(topical(200, seed=1)[0])["accepted"].mean() > 0.9


@pytest.mark.parametrize("recipe", [None, "subwords:svm", "chars:svm", "punctuation:mlp,epochs=2"])
def test_a_text_with_no_known_word_is_not_accepted(tickets, recipe):
    model = sortal.train([f"{text} 。 …" for text in tickets[0]], tickets[1], recipe=recipe)
    texts = [".", "?!", "。…", "zxqv jjkw", "ingest erthing", "my parcel zxqv"]
    assert model.predict_columns(texts)["accepted"].tolist() == [False] * 5 + [True]
    assert [model.classify(text).accepted for text in texts] == [False] * 5 + [True]


def label_sets(rows, seed, bare=False):
    (texts, first), (more, second) = (topical(rows, 8, signal=0.15, seed=seed + n) for n in (0, 50))
    sets = [
        [a, b] if row % 3 == 0 else [a]
        for row, (a, b) in enumerate(zip(first, second, strict=True))
    ]
    texts[::3] = map("{} {}".format, texts[::3], more[::3])
    if bare:
        texts[1::5], sets[1::5] = (
            topical(rows, signal=0, seed=seed)[0][1::5],
            [[]] * len(sets[1::5]),
        )
    return texts, sets


@pytest.mark.parametrize("bare", [False, True])
def test_a_multi_label_confidence_is_the_chance_that_the_whole_answer_is_right(bare):
    model, (texts, sets) = sortal.train(*label_sets(900, 0, bare)), label_sets(3000, 1, bare)
    found = model.predict_columns(texts)
    right = np.array([set(a) == set(b) for a, b in zip(found["predicted"], sets, strict=True)])
    empty = np.array([not own for own in found["predicted"]])
    assert empty.any() == bare
    for part in ~empty, found["confidence"] > np.median(found["confidence"]), *[empty] * bare:
        assert found["confidence"][part].mean() == pytest.approx(right[part].mean(), abs=0.08)


def test_near_copies_that_fall_short_raise_the_threshold():
    new, edited = ranked(np.arange(2000) % 100 > 0), ranked(np.arange(300) % 5 < 3)
    edited = replace(edited, confidence=np.full(300, 0.6), duplicates=np.full(300, 5000))
    rule, none = DecisionRule(SINGLE_LABEL, np.zeros(2), Promise(0.95)), new.take(new.rows[:0])
    alone, mixed = (
        with_thresholds(rule, new, new.rows < 0, none, 0, own).promise for own in (None, edited)
    )
    assert alone.threshold == 0.5 and 0.6 < mixed.threshold < 0.62
