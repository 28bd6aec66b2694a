"""A promise for one label or for each, from the flag to every door."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import held_out, made_up_words, only, topical, write_csv

import sortal
from sortal.errors import SortalError
from sortal.model import file
from sortal.model.decisions import DecisionRule
from sortal.model.promises import LabelPromises, Promise
from sortal.task import SINGLE_LABEL
from sortal.training.label_promises import for_new_texts
from sortal.training.promise import with_thresholds

RECIPE = "tfidf:svm"
SHARES = [0.55, 0.3, 0.135, 0.015]


def skewed(rows, seed=0):
    return topical(rows, 4, signal=0.11, shares=SHARES, seed=seed)


def train(rows, asked, **options):
    return sortal.train(*rows, recipe=RECIPE, accept_precision=asked, **options)


def by_label(model):
    return {own["label"]: own for own in model.to_dict()["promise"]["labels"]}


def kinds(result):
    return {caution.kind for caution in result.cautions}


@pytest.fixture(scope="module")
def each():
    return train(skewed(2500), {"each": 0.9})


@pytest.fixture(scope="module")
def new():
    return skewed(6000, seed=1)


def test_each_label_keeps_its_promise_and_a_rare_one_is_named(each, new):
    scores, promised = each.evaluate(*new), by_label(each)
    *common, rare = scores.label_promises
    for own in common:
        assert 0.9 <= own.precision < 0.985
        assert own.recall == pytest.approx(promised[own.label]["recall"], abs=0.08)
    assert rare.accepted == 0 and promised["L03"]["threshold"] is None
    assert f"L03 (has {promised['L03']['rows']} rows, needs at least 29)" in each.summary()
    assert "label_not_accepted" in kinds(each) and "below_promise" not in kinds(scores)
    assert each.threshold is None and scores.promised_precision is None


def test_a_saved_model_gives_the_same_answers_one_by_one_and_by_its_thresholds(each, new, tmp_path):
    each.save(tmp_path / "m")
    model, texts = sortal.load(tmp_path / "m"), new[0][:400]
    found, promised = each.predict_columns(texts), by_label(model)
    assert [model.classify(text).accepted for text in texts] == found["accepted"].tolist()
    passes = found["confidence"] >= [promised[own]["threshold"] or 2 for own in found["predicted"]]
    assert not (found["accepted"] & ~passes).any() and (found["accepted"] == passes).mean() > 0.97
    assert model.summary().count("recall, at a threshold of") == 3


def test_labels_without_a_promise_are_accepted_unless_a_pooled_one_covers_them(new):
    alone, both = (train(skewed(2500), asked) for asked in ({"L01": 0.97}, [0.9, {"L01": 0.97}]))
    for model in alone, both:
        (own,) = model.evaluate(*new).label_promises
        assert own.precision >= 0.97 and own.recall > 0.1
    found = alone.predict_columns(new[0])
    assert found["accepted"][np.array(found["predicted"]) != "L01"].mean() > 0.97
    assert "Other labels have no promise" in alone.summary()
    assert alone.evaluate(*new).accepted.precision < 0.9 <= both.evaluate(*new).accepted.precision


def test_evaluate_and_the_report_name_a_label_that_falls_short(each, new, tmp_path):
    scores = each.evaluate(new[0][:900], [own.replace("L02", "L00") for own in new[1][:900]])
    (caution,) = (own for own in scores.cautions if own.kind == "below_promise")
    assert "L02 (0 right of" in caution.message and "L00" not in caution.message
    scores.save_report(tmp_path / "scores.html")
    assert "fell short on the test texts" in (tmp_path / "scores.html").read_text()
    each.save_report(tmp_path / "model.html")
    assert "90% precision for each label" in (tmp_path / "model.html").read_text()


@pytest.mark.parametrize("more", [[], ["--memory", "1GB"]], ids=["memory", "shards"])
def test_the_flag_repeats_and_a_label_may_hold_an_equals_sign(cli, tmp_path, more):
    texts, labels = topical(3000, signal=0.3)
    data = write_csv(tmp_path / "d.csv", text=texts, label=[f"x={own[-1]}" for own in labels])
    asked = [f"--accept-precision={own}" for own in ("0.8", "each=0.85", "x=1=0.9")]
    done = cli("train", data, "--recipe", RECIPE, "--json", *asked, *more)
    promise = json.loads(done[1])["promise"]
    assert promise["precision"] == 0.8 and all(own["threshold"] for own in promise["labels"])
    precisions = {own["label"]: own["precision"] for own in promise["labels"]}
    assert precisions == {"x=0": 0.85, "x=1": 0.9, "x=2": 0.85}


def test_training_fails_if_no_promised_label_can_be_shown(cli, tmp_path):
    texts, labels = topical(200)
    data = write_csv(tmp_path / "d.csv", text=texts, label=labels)
    assert cli("train", data, "--recipe", RECIPE, "--accept-precision", "L01=0.8")[0] == 0
    status, said, complaint = cli("train", data, "--accept-precision", "L01=0.99")
    assert status == 1 and "needs at least 299; can reach 9" in said and "Not saved" in complaint


@pytest.mark.parametrize("asked", [{0: 0.8}, {np.int64(0): np.float32(0.8)}, ["0=0.8"]])
def test_a_label_may_be_a_number(asked):
    texts, labels = topical(200)
    (own,) = by_label(train((texts, [int(own[-1]) for own in labels]), asked)).values()
    assert (own["label"], own["precision"]) == (0, 0.8)


@pytest.mark.parametrize(
    ("asked", "options", "message"),
    [
        ({"L1": 0.9}, {}, "'L01'"),
        ({"L01": 99}, {}, "between 0 and 1"),
        ({"L01": "high"}, {}, "takes a number"),
        ({}, {}, "takes a number"),
        (["L01"], {}, "fraud=0.99"),
        ({"each": 0.9}, {"level_separator": "0"}, "taxonomy"),
    ],
)
def test_slips_are_refused_before_the_work(asked, options, message, monkeypatch):
    monkeypatch.delattr("sortal.training.trainer.train")
    with pytest.raises(SortalError, match=message):
        train(topical(60), asked, **options)


def test_a_label_among_several_is_right_as_often_as_promised():
    def rows(count, seed):
        (a, first), (b, second) = (topical(count, signal=0.14, seed=seed + n) for n in (0, 50))
        sets = [sorted({*own}) for own in zip(first, second, strict=True)]
        return list(map("{} {}".format, a, b)), sets

    model, (texts, sets) = train(rows(1500, 0), {"L01": 0.95}), rows(4000, 1)
    found = model.predict_columns(texts)
    given, has = (np.array(["L01" in own for own in part]) for part in (found["predicted"], sets))
    (own,) = model.evaluate(texts, sets).label_promises
    assert has[given].mean() < 0.95 <= has[given & found["accepted"]].mean() == own.precision
    assert own.recall > 0.2 and found["accepted"][~given].mean() > 0.97
    assert [model.classify(t).accepted for t in texts[:99]] == found["accepted"][:99].tolist()


def test_repeats_have_thresholds_by_label():
    def lines(rows, seed):
        random, shops = np.random.default_rng(seed), made_up_words(90, seed=3)
        own = random.integers(90, size=rows)
        slips = random.random(rows) < np.where(own % 3, 0.01, 0.2)
        texts = [f"CARD {shops[at]} ref {random.integers(10**8)}" for at in own]
        return texts, [f"c{label}" for label in (own + slips) % 3]

    model = train(lines(2400, 0), {"each": 0.95})
    noisy, *clean = model.evaluate(*lines(2000, 1)).label_promises
    assert noisy.accepted == 0 and all(own.accepted > 500 and not own.falls_short for own in clean)


def test_repeats_too_few_to_test_are_accepted_as_new_texts():
    texts, labels = topical(600)
    model = train((texts + texts[:20] * 5, labels + labels[:20] * 5), {"each": 0.97})
    assert model.predict_columns(texts[:20])["accepted"].mean() > 0.8


def test_an_update_sets_the_thresholds_again_and_promises_a_new_label():
    model = train(only(topical(600, 4), "L00", "L01", "L02"), {"each": 0.8, "L01": 0.9})
    more = topical(400, 4, seed=1)
    with pytest.raises(SortalError, match="80% precision for each label and 90% precision for L01"):
        model.update(*more)
    with pytest.raises(SortalError, match="cannot show the promise for 'L01' at"):
        model.update(*more, holdout=topical(90, 4, seed=2))
    model.update(*more, holdout=topical(600, 4, seed=2))
    assert by_label(model)["L03"]["precision"] == 0.8
    assert all(own.recall > 0.8 for own in model.evaluate(*topical(400, 4, seed=3)).label_promises)
    assert "for L01 is dropped" in model.update(*topical(9, 4, seed=4), drop_promise=True).summary


def ranked(right, confidence=None):
    """Rows that were all given label 0, from the surest to the least sure."""
    rows, count = held_out(1 - right.astype(np.int32)), len(right)
    confidence = np.linspace(1, 0.5, count) if confidence is None else confidence
    return rows.with_predictions(np.empty((count, 0)), np.zeros(count, np.int32), confidence)


def test_near_copies_that_fall_short_raise_their_labels_threshold():
    new, edited = ranked(np.arange(2000) % 100 > 0), ranked(np.arange(300) % 5 < 3)
    edited = replace(edited, confidence=np.full(300, 0.6), duplicates=np.full(300, 5000))
    asked = Promise(None, labels=LabelPromises.asking(np.array([0.95, 0]), None))
    rule, none = DecisionRule(SINGLE_LABEL, np.zeros(2), asked), new.take(new.rows[:0])
    alone, mixed = (
        with_thresholds(rule, new, new.rows < 0, none, 0, own).promise.labels.thresholds
        for own in (None, edited)
    )
    assert alone.tolist() == [0.5, 0] and 0.6 < mixed[0] < 0.62


def test_a_file_with_thresholds_for_other_labels_is_refused(each, tmp_path):
    fitted, fewer = each.fitted, LabelPromises.asking(np.full(2, 0.9), None)
    rule = replace(fitted.rule, promise=replace(fitted.promise, labels=fewer))
    (tmp_path / "m").write_bytes(file.to_bytes(replace(fitted, rule=rule)))
    with pytest.raises(SortalError, match="damaged"):
        sortal.load(tmp_path / "m")


@pytest.mark.parametrize("several", [False, True])
def test_a_label_tree_promises_its_common_labels_and_declines_the_rest(several):
    texts, labels = topical(2400, 600, signal=0.7, shares=[0.1] * 2 + [0.8 / 598] * 598)
    answers = [[own] for own in labels] if several else labels
    if several:
        texts[0], answers[0] = f"{texts[0]} {texts[1]}", sorted({labels[0], labels[1]})
    model = sortal.train(texts, answers, accept_precision={"each": 0.9})
    assert model.fitted.task.shortlisted and model.fitted.task.exclusive != several
    found = model.predict_columns(texts[:200])
    given = np.array(found["predicted"], object)[found["accepted"]]
    assert set(np.hstack(given)) == {"L00", "L01"}
    assert [model.classify(t).accepted for t in texts[:200]] == found["accepted"].tolist()


def test_a_label_with_few_rows_is_shown_by_its_surest_ones_at_the_usual_risk():
    def threshold(right):
        asked = LabelPromises.asking(np.array([0.95, 0]), None)
        return for_new_texts(asked, ranked(right)).thresholds[0]

    assert threshold(np.arange(100) < 70) == pytest.approx(np.linspace(1, 0.5, 100)[69])
    assert threshold(np.arange(100) < 58) > 1
    random = np.random.default_rng(0)
    assert 10 <= sum(threshold(random.random(100) < 0.95) <= 1 for _ in range(600)) <= 40
