"""Gates fail on training rows, and not on traffic that recurs."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import only, topical, write_csv

import sortal
from sortal.model.sketch import TextSketch

EVERY_GATE = dict.fromkeys(
    ["min_accuracy", "min_macro_f1", "min_micro_f1", "min_accept_precision"], 0.0
)
ROWS, NEW = topical(400), topical(400, seed=1)
HALF = ROWS[0][:100] + NEW[0][:100], ROWS[1][:100] + NEW[1][:100]


def fails(model, rows):
    scores = model.evaluate(*rows)
    flagged = "training_rows" in [caution["kind"] for caution in scores.to_dict()["cautions"]]
    assert len(scores.failed_gates(**EVERY_GATE)) == 4 * flagged and not scores.failed_gates()
    return flagged


@pytest.mark.parametrize(
    "options",
    [{"effort": "quick"}, {}, {"effort": "quick", "memory": "1GB"}, {"max_size": "20kB"}],
    ids=["quick", "auto", "shards", "small"],
)
def test_training_rows_fail_every_gate(options, tmp_path):
    data = write_csv(tmp_path / "rows.csv", text=ROWS[0], label=ROWS[1])
    trained = sortal.train(data, test=HALF, **options)
    assert trained.test.failed_gates(min_accuracy=0)
    trained.save(tmp_path / "m.sortal")
    model = sortal.load(tmp_path / "m.sortal")
    assert [fails(model, rows) for rows in (ROWS, HALF, NEW)] == [True, True, False]


def test_an_updates_rows_are_training_rows_too():
    model, later = sortal.train(*ROWS, effort="quick"), topical(100, seed=2)
    assert not fails(model, later)
    model.update(*later)
    assert [fails(model, rows) for rows in (later, HALF, NEW)] == [True, True, False]
    with pytest.raises(sortal.SortalError, match="was trained on"):
        model.update(*topical(10, seed=3), holdout=HALF)


def test_a_model_without_a_sketch_goes_by_its_words():
    texts = [f"{text} own{number}" for number, text in enumerate(ROWS[0])]
    model = sortal.Model(replace(sortal.train(texts, ROWS[1], effort="quick").fitted, sketch=None))
    model.update(*topical(10, seed=3))
    assert model.fitted.sketch is None and fails(model, (texts, ROWS[1])) and not fails(model, NEW)


def hashed(numbers):
    return np.asarray(numbers, np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def queries(rows, seed):
    return hashed(np.random.default_rng(seed).zipf(1.2, rows))


@pytest.mark.parametrize(("trained", "tested"), [(2_000, 4_000), (20_000, 2_000), (400_000, 5_000)])
def test_recurring_queries_are_told_from_training_rows(trained, tested):
    for seed in range(3):
        rows, new = queries(trained, seed), queries(tested, seed + 10)
        sketch, half = TextSketch.of(rows), np.append(rows[: tested // 2], new[: tested // 2])
        assert sketch.finds_training_rows(half) and sketch.finds_training_rows(np.tile(rows, 2))
        assert not sketch.finds_training_rows(new)
        assert not TextSketch.of(np.unique(rows)).finds_training_rows(new)  # copies were removed


def test_texts_that_became_common_are_no_leak():
    new = np.append(np.repeat(np.arange(5), 100), np.arange(1_000, 1_500))
    assert not TextSketch.of(hashed(np.arange(1_000))).finds_training_rows(hashed(new))


def test_sketches_add_up_exactly():
    rows = queries(5_000, 0)
    whole, parts = (
        TextSketch.of(rows, 300),
        TextSketch.of(rows[:900], 300) + TextSketch.of(rows[900:]),
    )
    assert len(whole.keys) == 300
    np.testing.assert_equal(vars(parts), vars(whole))


def test_the_command_fails_on_training_rows(cli):
    write_csv(Path("rows.csv"), text=ROWS[0], label=ROWS[1])
    cli("train", "rows.csv", "--effort=quick")
    done = cli("evaluate", "rows.sortal", "rows.csv", "--min-accuracy=0.5", "--json")
    assert done.status == 1 and "kept out of training" in done.err
    assert "training_rows" in [caution["kind"] for caution in json.loads(done.out)["cautions"]]


def test_an_empty_promise_fails_and_spares_one_that_works(cli):
    write_csv(Path("rows.csv"), text=ROWS[0], label=ROWS[1])
    train, path = ("train", "rows.csv", "--recipe=tfidf:svm"), Path("rows.sortal")
    for _ in "no file", "a file whose promise is empty too":
        done = cli(*train, "--accept-precision=0.9999")
        assert done.status == 1 and "Saved" in done.out and path.exists()
    assert cli(*train, "--accept-precision=0.8").status == 0
    working = path.read_bytes()
    done = cli(*train, "--accept-precision=0.9999", "-o", path)
    assert (done.status, path.read_bytes()) == (1, working)
    assert "It can reach" in done.out and "Saved" not in done.out and "with -o" in done.err


def test_a_labels_recall_is_a_gate(cli):
    model = sortal.train(ROWS[0][:20], ROWS[1][:20], effort="quick")
    texts, labels = only(NEW, "L00", "L01")
    scores = model.evaluate(texts, labels)
    recall = scores.per_label[0].recall
    assert 0 < recall < 1 and recall != scores.per_label[0].precision
    assert not scores.failed_gates(min_recall={"L00": recall, "l01": 0})
    [low, *absent] = scores.failed_gates(min_recall={"L00": recall + 1e-6, "L02": 0, "slip": 0})
    assert "'L00'" in low and ["no row has" in own for own in absent] == [True, True]
    assert sortal.train(*ROWS, effort="quick").evaluate(*ROWS).failed_gates(min_recall={"L00": 0})

    model.save("m.sortal")
    evaluate = "evaluate", "m.sortal", write_csv(Path("rows.csv"), text=texts, label=labels)
    for minimums, status in [
        (["L00=0.1", "L01=0.1"], 0),
        (["L00=1", "L01=0.1", "L00=0.1"], 1),
        *(([slip], 2) for slip in ("0.9", "L00", "L00=90", "L00=nan")),
    ]:
        assert cli(*evaluate, *(f"--min-recall={own}" for own in minimums)).status == status
