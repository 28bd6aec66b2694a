import enum
import json
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import accuracy_score, f1_score
from support import SHARED, TICKETS, needs_shared, topical, weights_of

import sortal
from sortal import SortalError

TEXTS, LABELS = topical(60, signal=0.8)
COLUMNS = {
    "tuple": tuple,
    "iterator": iter,
    "numpy": np.array,
    "numpy objects": lambda values: np.array(values, object),
    "pandas": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "pandas categories": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "sliced arrow": lambda values: pa.array(["skipped", *values])[1:],
    "chunked arrow": lambda values: pa.chunked_array([values[:7], values[7:]]),
}
FRAMES = {
    "dict": dict,
    "records": lambda columns: pl.DataFrame(columns).to_dicts(),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
}
CASES = json.loads((SHARED / "cases/cases.json").read_bytes()) if SHARED.is_dir() else []


@pytest.fixture(scope="module")
def from_lists():
    return sortal.train(TEXTS, LABELS, effort="quick")


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_kind_of_column_gives_the_same_model(kind, from_lists):
    column = COLUMNS[kind]
    model = sortal.train(column(TEXTS), column(LABELS), effort="quick")
    assert weights_of(model) == weights_of(from_lists)
    assert model.predict(column(TEXTS)) == LABELS
    assert model.evaluate(column(TEXTS), column(LABELS)).accuracy == 1


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_model(kind, from_lists):
    frame = FRAMES[kind]({"queue": LABELS, "body": TEXTS})
    model = sortal.train(frame, text="body", label="queue", effort="quick")
    assert weights_of(model) == weights_of(from_lists)
    assert model.predict(frame) == model.predict(TEXTS) == LABELS
    assert model.evaluate(frame).accuracy == 1


@pytest.mark.parametrize(
    "names",
    [[10, -3, 2**70], [True, False, False], [0.5, 1.0, 2.0], ["007", "7", "NA"], ["a", "A", 1]],
    ids=str,
)
def test_labels_keep_their_type_through_a_file(names, tmp_path):
    labels = [names[int(label[1:])] for label in LABELS]
    sortal.train(TEXTS, labels, effort="quick").save(tmp_path / "model.sortal")
    model = sortal.load(tmp_path / "model.sortal")
    assert list(map(repr, model.predict(TEXTS))) == list(map(repr, labels))
    assert repr(model.classify(TEXTS[0]).predicted) == repr(labels[0])
    assert model.evaluate(TEXTS, labels).accuracy == 1


def test_numpy_labels_can_be_saved_and_enums_come_back_as_enums(tmp_path):
    codes = np.array([int(label[1:]) for label in LABELS], np.int16)
    sortal.train(TEXTS, codes, effort="quick").save(tmp_path / "model.sortal")
    assert sortal.load(tmp_path / "model.sortal").predict(TEXTS) == codes.tolist()
    queues = list(map(enum.Enum("Queue", "L00 L01 L02").__getitem__, LABELS))
    assert sortal.train(TEXTS, queues, effort="quick").predict(TEXTS) == queues


def test_missing_texts_and_no_texts_are_predicted(from_lists):
    assert from_lists.predict_columns([None, TEXTS[0]])["accepted"].tolist() == [False, True]
    assert from_lists.predict([]) == []
    assert from_lists.predict_proba([]).shape == (0, 3)
    assert from_lists.predict_columns([], top=2)["predicted_2"] == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((["a", "b"], ["x"]), "2 texts but 1 label"),
        ((["a", "b"], ["x", "x"]), "only label"),
        (([], []), "no rows"),
        (("one text", ["x"]), "(?i)list"),
        ((["first text", "second text"],), "without labels"),
        (("absent.csv",), "absent.csv"),
    ],
)
def test_bad_training_data_is_explained(data, message):
    with pytest.raises(SortalError, match=message):
        sortal.train(*data)


def test_a_lone_text_and_a_list_are_not_mixed_up(from_lists):
    with pytest.raises(SortalError, match=r"(?i)list"):
        from_lists.predict("one text")
    with pytest.raises(SortalError, match="use predict"):
        from_lists.classify(["a", "b"])
    with pytest.raises(TypeError, match="txet"):
        from_lists.predict(TEXTS, txet="body")


def test_runners_up_follow_the_probabilities(quick_model, tickets):
    texts = tickets[0][:30]
    columns, chances = quick_model.predict_columns(texts, top=99), quick_model.predict_proba(texts)
    assert len(columns) == 3 + 2 * 5
    for rank, best in enumerate(np.argsort(-chances).T[1:], 2):
        assert columns[f"predicted_{rank}"] == [quick_model.labels[label] for label in best]
        assert columns[f"confidence_{rank}"] == pytest.approx(chances[np.arange(30), best])


def test_evaluation_counts_an_unknown_label_as_an_error(from_lists):
    texts, labels = topical(200, signal=0.1, seed=1)
    labels[:5] = ["new"] * 5
    scores, predicted = from_lists.evaluate(texts, labels), from_lists.predict(texts)
    assert scores.accuracy == pytest.approx(accuracy_score(labels, predicted))
    assert scores.macro_f1 == pytest.approx(f1_score(labels, predicted, average="macro"))
    assert scores.unknown_labels == ("new",)
    assert "never seen" in repr(scores)


def test_threads_can_share_a_model_from_its_first_use(model_file, auto_model, tickets):
    model, texts = sortal.load(model_file), tickets[0] * 10
    with ThreadPoolExecutor(8) as pool:
        batches = list(pool.map(model.predict_proba, [texts] * 8))
        singles = list(pool.map(model.classify, tickets[0]))
    assert all(np.array_equal(batch, auto_model.predict_proba(texts)) for batch in batches)
    assert singles == list(map(auto_model.classify, tickets[0]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_predict_and_train(auto_model, tickets):
    texts = tickets[0] * 20
    expected = auto_model.predict(texts, threads=2)

    def work():
        assert auto_model.predict(texts, threads=2) == expected
        assert sortal.train(TEXTS, LABELS, threads=2).predict(TEXTS) == LABELS

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_training_leaves_the_global_random_state_alone():
    before = np.random.get_state()[1].tolist()
    sortal.train(TICKETS, effort="quick")
    assert np.random.get_state()[1].tolist() == before


@needs_shared
@pytest.mark.parametrize("effort", ["quick", "auto"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_awkward_files(case, effort):
    path = SHARED / "cases" / case["file"]
    if case["expect"] == "refuses":
        with pytest.raises(SortalError, match=case["message_names"]):
            sortal.train(path, effort=effort)
        return
    model = sortal.train(path, effort=effort)
    assert (model.to_dict()["rows"], model.labels) == (case["rows"], case["labels"])
    for probe in case["probe"]:
        assert model.classify(probe["text"]).predicted in (probe["label"], [probe["label"]])


def test_runners_up_and_explanations_are_the_same_in_batches(quick_model, monkeypatch):
    texts = ["my card is lost", "", "refund the fee", "app crashes", "where is it"]
    whole = quick_model.predict_columns(texts, top=3, explain=True)
    monkeypatch.setattr("sortal.model.fitted._CELLS_A_BATCH", 2 * len(quick_model.labels))
    batched = quick_model.predict_columns(texts, top=3, explain=True)
    assert {k: list(v) for k, v in batched.items()} == {k: list(v) for k, v in whole.items()}


@pytest.mark.parametrize(
    ("method", "keywords", "message"),
    [
        ("predict", {"threads": "2"}, "threads= takes a whole number, not '2'"),
        ("predict_columns", {"top": None}, "top= takes a whole number"),
        ("predict_columns", {"explain": "no"}, "explain= takes True or False"),
        ("evaluate", {"header": "no"}, "header= takes True or False"),
        ("update", {"drop_promise": "no"}, "drop_promise= takes True or False"),
        ("update", {"seed": None}, "seed= takes a whole number"),
    ],
)
def test_a_keyword_of_the_wrong_type_is_named(model_file, method, keywords, message):
    with pytest.raises(sortal.SortalError, match=message):
        getattr(sortal.load(model_file), method)(TICKETS, **keywords)
