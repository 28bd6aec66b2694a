"""`evaluate --against` fails a worse model, and only that."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import targets_of, topical, write_csv

import sortal
from sortal.diagnosis.against.labels import worse_labels
from sortal.diagnosis.against.pair import Pair
from sortal.model.sketch import TextSketch
from sortal.tables.texts import Texts
from sortal.text.preparation import Preparation

ROWS, TEST = topical(600, 4, signal=0.2), topical(600, 4, signal=0.2, seed=1)
FEW = ROWS[0][:60], ROWS[1][:60]


def quick(*data, **options):
    return sortal.train(*data, effort="quick", **options)


@pytest.fixture(scope="module")
def good():
    return quick(*ROWS)


@pytest.fixture(scope="module")
def poor():
    return quick(*FEW)


def kinds(evaluation):
    return [caution.kind for caution in evaluation.cautions]


def test_a_worse_model_fails_and_a_better_one_passes(good, poor):
    down, up = poor.evaluate(*TEST, against=good), good.evaluate(*TEST, against=poor)
    found = down.against
    assert (found.value, found.old_value) == (down.accuracy, up.accuracy)
    assert found.low < found.difference == down.accuracy - up.accuracy < found.high < 0
    assert (up.against.low, up.against.high) == pytest.approx((-found.high, -found.low))
    assert found.worse and up.against.better and not up.against.worse
    assert "is worse" in down.failed_gates()[0] and not up.failed_gates(max_drop=0)
    assert found.worse_labels and not up.against.worse_labels and not down.cautions

    new, old, truth = map(np.array, (poor.predict(TEST[0]), good.predict(TEST[0]), TEST[1]))
    counts = new != old, (new == truth) & (old != truth), (new != truth) & (old == truth)
    changed = found.changed
    assert [changed.rows, changed.fixed, changed.broken] == list(map(np.sum, counts))
    for own in changed.broken_examples:
        assert (own.text, own.label, own.old, own.new) == (
            TEST[0][own.row],
            truth[own.row],
            truth[own.row],
            new[own.row],
        )
    assert pickle.loads(pickle.dumps(down)).against == found
    assert json.loads(json.dumps(down.to_dict()))["against"] == down.to_dict()["against"]


def test_the_same_model_passes_but_is_not_proved_equal(good):
    same = good.evaluate(*TEST, against=good)
    assert not same.failed_gates(max_drop=0) and "No answer changed" in repr(same)
    assert (same.against.p_value, same.against.low) == (1, pytest.approx(-3 / 600))
    assert good.evaluate(*TEST).to_dict()["against"] is None


def test_copies_of_a_text_are_one_piece_of_evidence(good, poor):
    new, old = poor.predict(TEST[0]), good.predict(TEST[0])
    broken = next(row for row, label in enumerate(TEST[1]) if new[row] != old[row] == label)
    rows = [row for row in range(600) if new[row] == old[row]] + [broken] * 40
    found = poor.evaluate(*([part[row] for row in rows] for part in TEST), against=good)
    assert found.against.changed.broken == 40 and len(found.against.changed.broken_examples) == 1
    assert found.against.high > 0 and not found.against.worse_labels and not found.failed_gates()
    assert "more than the allowed 0.01" in found.failed_gates(max_drop=0.01)[0]
    assert not found.failed_gates(max_drop=0.5)


def test_flukes_among_many_labels_are_not_listed():
    random, alarms, rows = np.random.default_rng(0), 0, np.arange(6_000)
    truth = targets_of(range(60), (rows % 60).astype(np.int32))

    def guesses():
        return np.where(random.random(6_000) < 0.8, truth.values, random.integers(60, size=6_000))

    for _ in range(10):
        pair = Pair(rows, truth, guesses(), guesses(), np.ones(6_000), rows)
        alarms += bool(worse_labels(pair))
    assert alarms <= 1
    lost = np.where((pair.old == 7) & (rows < 4_000), rows // 60 % 60, pair.old)
    assert [own.label for own in worse_labels(replace(pair, new=lost))] == [7]


def test_labels_are_matched_by_name_in_any_order_or_type(good):
    numbers = {"L00": 2, "L01": 10, "L02": 1, "L03": 30}  # as strings they sort otherwise
    new, old = (quick(ROWS[0], [kind(numbers[n]) for n in ROWS[1]]) for kind in (int, str))
    found = new.evaluate(TEST[0], [numbers[n] for n in TEST[1]], against=old).against
    assert found.changed.rows <= 5 and not found.added_labels + found.dropped_labels
    with pytest.raises(sortal.SortalError, match="no label in common"):
        good.evaluate(*TEST, against=new)


def test_a_label_that_one_model_lacks(good):
    renamed = quick(ROWS[0], [label.replace("L03", "A") for label in ROWS[1]])
    down = renamed.evaluate(*TEST, against=good).against
    assert (down.added_labels, down.dropped_labels) == (("A",), ("L03",))
    assert down.worse and (down.worse_labels[0].label, down.worse_labels[0].f1) == ("L03", 0)
    up = good.evaluate(*TEST, against=renamed).against
    assert up.old_value == down.value and up.changed.fixed_examples[0].old == "A"


def test_each_model_reads_its_own_columns(cli):
    def table(name, texts, labels):
        notes = topical(len(texts), signal=0, seed=len(name))[0]
        return write_csv(Path(name), body=texts, note=notes, plan=labels, label=labels)

    old = quick(table("train.csv", *ROWS), text="note", extra="plan")
    old.save("old.sortal")
    quick("train.csv", text="body").save("new.sortal")
    test = table("a.csv", ["", *TEST[0][1:]], TEST[1])  # the new model leaves out the first row
    found = sortal.load("new.sortal").evaluate(test, against="old.sortal").against
    assert found.rows == 599 and found.old_value == pytest.approx(old.evaluate(test).accuracy, 0.01)
    assert found.old_value > 0.9
    piped = cli("evaluate", "new.sortal", "-", "--against=old.sortal", stdin=test.read_text())
    assert piped.status == 2 and "read twice" in piped.err
    write_csv(test, body=TEST[0], label=TEST[1])
    assert (
        "The old model cannot read"
        in cli("evaluate", "new.sortal", test, "--against=old.sortal").err
    )


def test_rows_that_only_the_old_model_learned_are_left_out(good):
    old = quick(ROWS[0] + TEST[0][:300], ROWS[1] + TEST[1][:300])
    found = good.evaluate(*TEST, against=old)
    assert (found.against.rows, found.against.left_out, kinds(found)) == (
        300,
        300,
        ["learned_by_one"],
    )
    assert "(old model 300, new model 0)" in found.cautions[0].message
    assert found.against.value == good.evaluate(TEST[0][300:], TEST[1][300:]).accuracy
    assert not found.failed_gates(min_accuracy=0.5)


@pytest.mark.parametrize("sample", [None, 200, 16_000])
def test_an_old_model_that_learned_every_row_fails_the_new_one_aloud(good, sample):
    texts = [f"{text} own{number}" for number, text in enumerate(TEST[0])]
    prints = Preparation().tokens(Texts.from_strings(texts)).fingerprints
    sketch = sample and TextSketch.of(prints, sample)
    old = sortal.Model(replace(quick(texts, TEST[1]).fitted, sketch=sketch))
    found = good.evaluate(texts, TEST[1], against=old)
    assert kinds(found) == ["learned_by_one"] and not found.against.left_out
    assert "the old model learned from many" in found.failed_gates()[0]


def test_a_new_model_cannot_pass_on_rows_that_it_learned(good, poor):
    assert "cannot be shown" in good.evaluate(*ROWS, against=poor).failed_gates()[0]
    few = FEW[0][:12], FEW[1][:12]
    assert "cannot be shown" in good.evaluate(*few, against=quick(*TEST)).failed_gates()[0]
    leaky = quick(FEW[0] + TEST[0][:40], FEW[1] + TEST[1][:40])  # too few to raise `training_rows`
    assert leaky.evaluate(*TEST, against=poor).against.left_out == 40


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("trees", ["", "new", "old", "new old"])
def test_several_labels_and_label_trees(several, trees, monkeypatch):
    def rows(texts, labels):
        return texts, [
            [n, "odd"] if n in ("L01", "L03") else [n] for n in labels
        ] if several else labels

    def trained(side, data):
        monkeypatch.setattr("sortal.tables.assembly.MANY_LABELS", 3 if side in trees else 500)
        return quick(*rows(*data))

    new, old = trained("new", FEW), trained("old", ROWS)
    assert new.fitted.task.shortlisted == ("new" in trees)
    found = new.evaluate(*rows(*TEST), against=old)
    metric = "micro_f1" if several else "accuracy"
    assert (found.against.metric, found.against.value) == (metric, found.score(metric))
    assert found.against.old_value == old.evaluate(*rows(*TEST)).score(metric)
    assert found.against.worse and found.against.worse_labels and "wrong now" in repr(found)


def test_a_single_label_model_against_one_with_several(poor):
    old = quick(ROWS[0], [[label, "all"][: 1 + (row == 0)] for row, label in enumerate(ROWS[1])])
    assert poor.evaluate(*TEST, against=old).against.worse


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ({"metric": "macro_f1"}, "macro_f1"),
        ({"metric": "roc_auc"}, "roc_auc"),
        ({"metric": "average_precision"}, "average_precision"),
        ({"cost": {"L00": 5}}, "cost"),
    ],
)
def test_it_compares_in_what_the_new_model_aims_at(options, metric):
    new, old = (sortal.train(*rows, recipe="tfidf:svm", **options) for rows in (FEW, ROWS))
    down, up = new.evaluate(*TEST, against=old), old.evaluate(*TEST, against=new)
    assert down.against.metric == metric and down.against.drop > 0 > up.against.drop
    assert down.against.worse and up.against.better and down.against.old_value == up.against.value
    own = down.stakes.cost if metric == "cost" else down.score(metric)
    assert down.against.value == pytest.approx(own)


def test_the_command(cli, good, poor):
    good.save("good.sortal")
    poor.save("poor.sortal")
    write_csv(Path("rows.csv"), text=[f"\x1b[2J\u202e{text}" for text in TEST[0]], label=TEST[1])
    down = cli("evaluate", "poor.sortal", "rows.csv", "--against=good.sortal", "--report=a.html")
    assert down.status == 1 and "worse than the old" in down.err and "Labels that got" in down.out
    assert r"\x1b[2J" in down.out and not {"\x1b", "\u202e"} & set(down.out)
    assert "Against the old model: worse" in Path("a.html").read_text("utf-8")
    assert "Against the old model: worse" in poor.evaluate(*TEST, against=good)._repr_html_()
    up = cli(
        "evaluate", "good.sortal", "rows.csv", "--against=poor.sortal", "--max-drop=0", "--json"
    )
    assert up.status == 0 and json.loads(up.out)["against"]["better"]
    for slip, words in [
        (["--max-drop=0.01"], "--against"),
        (["--against=poor.sortal", "--max-drop=2"], "one point"),
        (["--against=rows.csv"], "not a sortal model"),
    ]:
        done = cli("evaluate", "good.sortal", "rows.csv", *slip)
        assert done.status == 2 and words in done.err
    with pytest.raises(sortal.SortalError, match="takes a Model"):
        good.evaluate(*TEST, against=3)
