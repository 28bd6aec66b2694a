"""Costs, ratings and caps on false alarms, through every door."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import cohen_kappa_score, mean_absolute_error
from support import topical, write_csv

import sortal
from sortal import SortalError
from sortal.estimators import TextClassifier
from sortal.model.costs import FalseAlarmCap
from sortal.tables.dataset import Targets
from sortal.task import SINGLE_LABEL
from sortal.training.blending.false_alarms import staked_shifts
from sortal.training.held_out import HeldOut

SHARES = [0.6, 0.36, 0.04]
TRAIN = topical(1500, signal=0.12, shares=SHARES)
FRESH = topical(4000, signal=0.12, shares=SHARES, seed=1)
LABELS = ["L00", "L01", "L02"]
TABLE = np.array([[0, 1, 2], [6, 0, 1], [20, 3, 0]])
AS_DICT = {a: dict(zip(LABELS, row, strict=True)) for a, row in zip(LABELS, TABLE, strict=True)}


def train(*data, **options):
    return sortal.train(*data or TRAIN, recipe="tfidf:svm", **options)


def numbers(labels):
    return np.searchsorted(LABELS, labels)


@pytest.fixture(scope="module")
def plain():
    return train()


@pytest.mark.parametrize(
    ("options", "table"),
    [({"cost": {"L02": 15}}, [[0, 1, 1], [1, 0, 1], [15, 15, 0]]), ({"costs": AS_DICT}, TABLE)],
)
def test_the_answer_has_the_least_expected_cost(plain, options, table, tmp_path):
    train(**options).save(tmp_path / "m.sortal")
    model, table = sortal.load(tmp_path / "m.sortal"), np.array(table)
    chances, predicted = model.predict_proba(FRESH[0]), numbers(model.predict(FRESH[0]))
    assert np.array_equal(predicted, (chances @ table).argmin(axis=1))
    np.testing.assert_allclose(chances, plain.predict_proba(FRESH[0]), atol=1e-6)
    odd = np.flatnonzero(predicted != chances.argmax(axis=1))[:20]
    alone = [model.classify(FRESH[0][row]) for row in odd]
    assert len(odd) and [own.predicted for own in alone] == [LABELS[at] for at in predicted[odd]]
    np.testing.assert_allclose(
        [own.confidence for own in alone], chances[odd, predicted[odd]], 1e-4
    )

    cost, expected = table[numbers(FRESH[1]), predicted].mean(), model.estimate.cost
    assert cost < table[numbers(FRESH[1]), numbers(plain.predict(FRESH[0]))].mean()
    assert model.evaluate(*FRESH).stakes.cost == pytest.approx(cost)
    assert expected.low < cost < expected.high < expected.guessing
    assert "Expect a cost per text of" in repr(model)


@pytest.mark.parametrize(
    "content",
    [
        ",L00,L01,L02\nL00,0,1,2\nL01,6,0,1\nL02,20,3,0\n",
        "\ufefftrue;L02;L00\r\nL02;;20,0\r\nL00;2,0;0\r\nL01;1;6\r\n",
        "L00,L02,true,\n0,2,L00,\n,,,\n6,1,L01,\n,,,\n20,0,L02,\n",
    ],
)
def test_a_table_is_read_as_people_save_it(tmp_path, content):
    (path := tmp_path / "costs.csv").write_text(content, "utf-8")
    found = train(*topical(60), costs=path).fitted.rule.stakes.values
    assert np.array_equal(found[:, [0, 2]], TABLE[:, [0, 2]])


@pytest.mark.parametrize("rows", ["", "L00,0,\n", "L00,0,#REF!\n", "L00,0,inf\n"])
def test_a_gap_in_a_table_is_not_taken_for_a_cost(tmp_path, rows):
    (path := tmp_path / "costs.csv").write_text(f"true,L00,L01\n{rows}")
    with pytest.raises(SortalError):
        train(*topical(60), costs=path)


def test_ratings_get_the_median_and_are_scored_by_distance():
    def rated(rows, seed):
        texts, labels = topical(rows, 5, signal=0.12, seed=seed)
        return texts, [f"{[1, 2, 3, 9, 10][int(own[1:])]} stars" for own in labels]

    model, (texts, truth) = train(*rated(600, 0), ordered=True), rated(1000, 1)
    stars = {label: int(label.split()[0]) for label in model.labels}
    found, due = ([stars[own] for own in each] for each in (model.predict(texts), truth))
    scores = model.evaluate(texts, truth).stakes
    assert scores.mean_absolute_error == pytest.approx(mean_absolute_error(due, found))
    kappa = cohen_kappa_score(due, found, labels=range(1, 11), weights="quadratic")
    assert scores.kappa == pytest.approx(kappa)
    order, rising = np.argsort(list(stars.values())), np.sort(list(stars.values()))
    medians = (model.predict_proba(texts)[:, order].cumsum(axis=1) < 0.5).sum(axis=1)
    assert found == rising[medians].tolist()
    assert "mean absolute error" in repr(model)


def test_with_several_labels_a_cost_lowers_that_labels_threshold():
    several = [[own][: own != "L00"] for own in TRAIN[1]]
    model = train(TRAIN[0], several, cost={"L02": 9})
    chances, predicted = model.predict_proba(FRESH[0]), model.predict(FRESH[0])
    assert np.array_equal([["L01" in own, "L02" in own] for own in predicted], chances > [0.5, 0.1])
    truth = [[own][: own != "L00"] for own in FRESH[1]]
    costs = [
        sum(9 if own == "L02" else 1 for own in {*due} - {*given}) + len({*given} - {*due})
        for due, given in zip(truth, predicted, strict=True)
    ]
    assert model.evaluate(FRESH[0], truth).stakes.cost == pytest.approx(np.mean(costs))


def test_a_recurring_text_gets_its_costly_label_though_that_is_the_rarer():
    texts, labels = TRAIN[0] + ["card declined"] * 40, TRAIN[1] + ["L00"] * 28 + ["L02"] * 12
    assert train(texts, labels).predict(["card declined"]) == ["L00"]
    model = train(texts, labels, cost={"L02": 10})
    assert model.fitted.rule.repeats and model.predict(["card declined"]) == ["L02"]


def test_the_cap_holds_95_times_in_100_and_gives_away_little():
    random, rates = np.random.default_rng(0), []
    alone, targets = np.arange(600, dtype=np.int32), Targets((0, 1), np.zeros(600, np.int32))
    held = HeldOut(alone, targets, np.ones(600), alone, alone)
    for _ in range(400):
        logits = random.normal(size=(600, 1)).astype(np.float32)
        cap, shifts = FalseAlarmCap(1, 0.02), np.zeros(2, np.float32)
        rates.append(norm.cdf(staked_shifts(cap, SINGLE_LABEL, shifts, logits, held)[1]))
    assert 0.93 < np.mean(np.array(rates) <= 0.02) < 0.99 and np.mean(rates) > 0.01
    copies = replace(held, duplicates=alone // 4)  # say less, so the shift is more careful
    fewer = staked_shifts(cap, SINGLE_LABEL, shifts, np.repeat(logits[:150], 4, axis=0), copies)
    assert fewer[1] == pytest.approx(-logits[:150].max(), abs=1e-3)


@pytest.mark.parametrize("door", ["memory", "shards", "several", "estimator"])
def test_a_cap_through_each_door(plain, door, tmp_path):
    options = {"positive": "L02", "max_fpr": 0.1, "recipe": "tfidf:svm"}
    if door == "shards":
        write_csv(path := tmp_path / "rows.csv", text=TRAIN[0], label=TRAIN[1])
        model = sortal.train(path, memory="1GB", **options)
    elif door == "estimator":
        model = TextClassifier(**options).fit(*TRAIN).model_
    else:
        labels = [[own] for own in TRAIN[1]] if door == "several" else TRAIN[1]
        model = sortal.train(TRAIN[0], labels, **options)
    due = np.array(FRESH[1]) == "L02"
    given, before = (np.array(["L02" in a for a in m.predict(FRESH[0])]) for m in (model, plain))
    assert 0.04 < given[~due].mean() <= 0.1 and given[due].mean() > before[due].mean()
    assert not {"no_skill", "neglected_label"} & {own.kind for own in model.cautions}
    assert model.estimate.found.low < given[due].mean() < model.estimate.found.high


def test_an_update_keeps_costs_and_says_that_a_cap_is_stale():
    model = train(cost={"L02": 15})
    model.update(["brand new words"] * 5, ["L03"] * 5)
    np.testing.assert_allclose(np.exp(model.fitted.rule.shifts), [1, 1, 15, 1], 1e-5)
    with pytest.raises(SortalError, match="table of costs lacks"):
        train(costs=AS_DICT).update(["brand new words"], ["L03"])
    capped = train(positive="L02", max_fpr=0.05)
    capped.update(*topical(300, signal=0.12, seed=3))
    assert "above_cap" in [own.kind for own in capped.cautions]
    capped.update(*topical(300, signal=0.12, seed=4), holdout=topical(1500, signal=0.12, seed=5))
    assert 0.02 < capped.evaluate(*FRESH).stakes.false_positive_rate < 0.057  # with sampling error


def test_a_rare_label_leads_the_output(plain, tmp_path):
    plain.save_report(tmp_path / "page.html")
    assert re.search(r"<h1[^>]*>Expect \d+% recall", (tmp_path / "page.html").read_text())
    lines = plain.summary().splitlines()
    first = next(line for line in lines if line.startswith("Expect"))
    assert re.match(r"Expect \d+% recall .* precision for L02", first)
    assert repr(plain.evaluate(*FRESH)).startswith("For L02 (")
    assert train(*topical(300)).estimate.found is None


def test_balance_leans_only_as_far_as_macro_f1_gains():
    rows, fresh = (topical(3000, 2, signal=0.08, shares=[0.97, 0.03], seed=own) for own in (0, 1))
    model = train(*rows, balance=True)
    rule = replace(model.fitted.rule, shifts=np.log([1, 97 / 3], dtype=np.float32))
    all_the_way = sortal.Model(replace(model.fitted, rule=rule))
    assert model.evaluate(*fresh).macro_f1 > all_the_way.evaluate(*fresh).macro_f1 + 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": ["L2=3"]}, "Did you mean .L02"),
        ({"cost": ["L02"]}, "LABEL=N"),
        ({"cost": ["L02=much"]}, "LABEL=N"),
        ({"cost": ["=3"]}, "LABEL=N"),
        ({"cost": {"L02": -1}}, "number from 0 up"),
        ({"cost": {"L02": 2}, "balance": True}, "Keep one"),
        ({"costs": {"L00": {"L00": 5}}}, "not cheaper"),
        ({"positive": "L02"}, "go together"),
        ({"positive": "L02", "max_fpr": 0.001}, "takes 2,995 distinct"),
        ({"ordered": True}, "each hold one number"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(SortalError, match=message):
        train(*topical(90), **options)
