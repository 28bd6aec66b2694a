import numpy as np
import pytest
from support import topical, weights_of

import sortal
from sortal import SortalError

EFFORTS = pytest.mark.parametrize("effort", ["quick", "auto"])
UNEQUAL = {"signal": 0.12, "shares": [0.86, 0.07, 0.07]}


@pytest.mark.parametrize(
    ("effort", "rows", "labels"), [("quick", 6000, 3), ("quick", 2000, 40), ("auto", 300, 9)]
)
def test_weights_do_not_depend_on_the_thread_count(effort, rows, labels):
    data = topical(rows, labels, signal=0.2)
    one, several = (sortal.train(*data, effort=effort, threads=threads) for threads in (1, 3))
    assert weights_of(one) == weights_of(several)
    assert one.estimate == several.estimate
    assert np.array_equal(
        one.predict_proba(data[0], threads=1), one.predict_proba(data[0], threads=5)
    )


def test_the_seed_changes_the_folds():
    data = topical(100, signal=0.2)
    assert weights_of(sortal.train(*data, seed=1)) != weights_of(sortal.train(*data, seed=2))


@EFFORTS
def test_heavier_rows_win(effort):
    texts, labels = topical(100, 2)
    opposite = ["L01" if label == "L00" else "L00" for label in labels]
    for weights, winners in ([9, 1], labels), ([0, 0.001], opposite):
        columns = {"text": texts * 2, "label": labels + opposite, "w": np.repeat(weights, 100)}
        assert sortal.train(columns, weight="w", effort=effort).predict(texts) == winners


@pytest.mark.parametrize("unit", [1000, 1e-50])
def test_the_unit_of_the_weights_does_not_matter(unit):
    (texts, labels), weights = topical(90), np.array([1, 2, 4] * 30)

    def chances(weights):
        columns = {"text": texts, "label": labels, "w": weights}
        return sortal.train(columns, weight="w", effort="quick").predict_proba(texts)

    assert chances(weights * unit) == pytest.approx(chances(weights), abs=1e-3)


@EFFORTS
def test_balance_does_not_favour_a_label_that_weighs_nothing(effort):
    texts, labels = topical(150, signal=0.2)
    columns = {"text": texts, "label": labels, "w": [float(label != "L00") for label in labels]}
    model = sortal.train(columns, weight="w", balance=True, effort=effort)
    assert model.predict(texts).count("L00") < labels.count("L00") / 2


@pytest.mark.parametrize(
    ("effort", "option"),
    [
        ("quick", {"balance": True}),
        ("auto", {"balance": True, "metric": "macro_recall"}),
        ("auto", {"metric": "macro_recall"}),
    ],
    ids=str,
)
def test_rare_labels_can_be_favoured(effort, option):
    data, new = topical(600, **UNEQUAL), topical(3000, seed=1, **UNEQUAL)
    plain, favoured = (sortal.train(*data, effort=effort, **given) for given in ({}, option))
    assert favoured.evaluate(*new).macro_recall > plain.evaluate(*new).macro_recall + 0.03


def test_the_estimate_is_of_the_metric_asked_for():
    model = sortal.train(*topical(600, **UNEQUAL), metric="macro-F1")
    truth = model.evaluate(*topical(3000, seed=1, **UNEQUAL))
    assert model.estimate.metric == "macro_f1"
    assert model.estimate.low <= truth.macro_f1 <= model.estimate.high < truth.accuracy


@pytest.mark.parametrize("options", [{"effort": "quick"}, {"accept_precision": 0.8}], ids=str)
def test_max_size_bounds_the_file_and_keeps_the_telling_words(options, tmp_path):
    data, path = topical(500, length=20), tmp_path / "model.sortal"
    sortal.train(*data, **options).save(path)
    limit = min(path.stat().st_size * 2 // 3, 15_000)
    sortal.train(*data, max_size=limit, **options).save(path)
    assert path.stat().st_size <= limit
    assert sortal.load(path).evaluate(*topical(500, length=20, seed=1)).accuracy > 0.97


def test_a_time_limit_cuts_the_search_but_leaves_a_measured_model():
    data = topical(200)
    model = sortal.train(*data, time_limit=1e-6)
    assert len(model.run.tried) < len(sortal.train(*data).run.tried)
    assert model.estimate.value > 0.8
    assert "time limit" in model.summary()


@EFFORTS
def test_extra_columns_are_learned_from(effort, tmp_path):
    random = np.random.default_rng(0)
    sender, size = random.choice(["shop", "bank", None], 300), random.lognormal(0, 3, 300)
    labels = np.where(sender == "bank", "money", np.where(size > 1, "large", "small"))
    columns = {"text": topical(300, signal=0)[0], "label": labels, "sender": sender, "size": size}
    sortal.train(columns, extra=["sender", "size"], effort=effort).save(tmp_path / "model.sortal")
    model = sortal.load(tmp_path / "model.sortal")
    new = {"text": ["?"] * 3, "sender": ["BANK", "shop", None], "size": [None, 1e12, 0.01]}
    assert model.predict(new) == ["money", "large", "small"]
    assert model.classify({"text": "?", "sender": "unseen", "size": 500}).predicted == "large"


def test_several_text_columns_are_all_read_and_remembered():
    (texts, labels), noise = topical(100, signal=1), topical(100, signal=0)[0]
    columns = {"subject": texts[:50] + noise[:50], "body": noise[50:] + texts[50:], "q": labels}
    model = sortal.train(columns, text=["subject", "body"], label="q", effort="quick")
    new, expected = topical(20, signal=1, seed=1)
    assert model.predict({"body": new, "id": [*range(20)], "subject": [""] * 20}) == expected
    assert model.predict({"body": [None] * 20, "subject": new}) == expected


@EFFORTS
@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (["good", "bad"], ["a", "b"]),
        (["same"] * 10, ["a", "b"] * 5),
        (["\u200d", "\u00ad", "'"] * 2, ["a", "b"] * 3),
        (topical(20)[0], ["a"] * 19 + ["b"]),
        (topical(20)[0], [["a"]] * 18 + [["a", "b"], ["a"]]),
    ],
    ids=["two rows", "one text", "no tokens", "a label of one row", "a label on every row"],
)
def test_hopeless_data_still_gives_a_sound_model(effort, texts, labels, tmp_path):
    model = sortal.train(texts, labels, effort=effort)
    model.save(tmp_path / "model.sortal")
    assert np.isfinite(sortal.load(tmp_path / "model.sortal").predict_proba([*texts, ""])).all()
    assert "nan" not in model.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "hard"}, "'hard'"),
        ({"metric": "auc"}, "'auc'"),
        ({"accept_precision": 95}, "such as 0.95"),
        ({"accept_precision": 0.9, "effort": "quick"}, "holds no rows out"),
        ({"time_limit": 0}, "above 0"),
        ({"max_size": "big"}, "like 1MB"),
        ({"max_size": 100, "effort": "quick"}, "100 bytes"),
        ({"threads": 0}, "1 or more"),
        ({"seed": -1}, "0 or more"),
        ({"weight": "w"}, "plain list"),
    ],
    ids=str,
)
def test_impossible_options_are_explained(options, message):
    with pytest.raises(SortalError, match=message):
        sortal.train(*topical(30), **options)
