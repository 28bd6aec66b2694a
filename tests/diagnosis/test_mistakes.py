import pickle

import numpy as np
import polars as pl
import pytest
from support import TICKETS, topical, write_csv

import sortal
from sortal import SortalError

COLOURS = ["red box", "blue box", "green box", "a box"] * 5, ["r", "b", "g", "g"] * 5


@pytest.fixture(scope="module")
def colours():
    return sortal.train(*COLOURS, effort="quick")


def test_mistakes_say_where_what_and_why(colours, tmp_path):
    texts = ["red", "", "two\nlines: Red red", "é blue box box", "red", "zzz blue"]
    path = write_csv(tmp_path / "new.csv", text=texts, label=["r", "r", "b", "r", "r", "unseen"])
    errors = colours.evaluate(path).errors
    by_line = {mistake.line: mistake for mistake in errors}
    assert {line: (m.row, m.label, m.predicted) for line, m in by_line.items()} == {
        4: (2, "b", "r"),
        6: (3, "r", "b"),
        8: (5, "unseen", "b"),
    }
    assert [m.confidence for m in errors] == sorted((m.confidence for m in errors), reverse=True)
    assert by_line[4].file == str(path)
    assert [word.text for word in by_line[4].words] == ["Red"]
    assert [(span.start, span.end) for span in by_line[4].spans] == [(11, 14), (15, 18)]
    assert (by_line[6].spans[0].start, by_line[6].spans[0].end) == (2, 6)
    assert by_line[8].words[0].text == "blue"


@pytest.mark.parametrize("label", ["g", "b"])
def test_words_are_weighed_against_the_right_label_not_the_runner_up(colours, label):
    (mistake,) = colours.evaluate(["red"], [label]).errors
    logs = dict(zip(colours.labels, np.log(colours.predict_proba(["red", ""])).T, strict=True))
    lead, bias = logs["r"] - logs[label]
    assert [(w.text, w.weight) for w in mistake.words] == [
        ("red", pytest.approx(lead - bias, 1e-4))
    ]


def test_a_multi_label_mistake_blames_its_surest_wrong_decision():
    texts = ["red box", "blue box", "red and blue box", "plain box"] * 5
    model = sortal.train(texts, [["r"], ["b"], ["r", "b"], []] * 5, effort="quick")
    errors = model.evaluate(["red, blue", "plain", "red"], [["b"], ["r"], ["r", "new"]]).errors
    blamed = {m.text: (m.label, m.predicted, [w.text for w in m.words[:1]]) for m in errors}
    assert blamed == {
        "red, blue": (["b"], ["b", "r"], ["red"]),
        "plain": (["r"], [], ["plain"]),
        "red": (["r", "new"], ["r"], []),
    }


def test_training_mistakes_are_explained_by_their_own_fold():
    texts, labels = topical(200, 2, signal=0.15)
    model = sortal.train(texts, labels, recipe="ngrams:svm")
    run, (member,) = model.run, model.fitted.members
    assert len(model.errors) == np.sum(run.held_out.predicted != run.dataset.targets.values) > 5
    for mistake in model.errors[:4]:
        (fold,) = (fold for fold in run.split.folds if mistake.row in fold.held)
        rest = [[column[row] for row in fold.train] for column in (texts, labels)]
        blind = sortal.train(*rest, recipe=member.recipe)
        expected = blind.explain(mistake.text).reasons[0]
        scale = model.fitted.blend[0] / blind.fitted.blend[0]
        sign = 1 if expected.label == mistake.predicted else -1
        weights = {word.text: sign * scale * word.weight for word in expected.words}
        assert mistake.words
        assert all(w.weight == pytest.approx(weights[w.text], rel=0.05) for w in mistake.words)


def test_errors_are_written_as_text(colours, tmp_path):
    path = tmp_path / "errors.csv"
    colours.evaluate(["=red()", "blue"], ["b", "b"], errors=path)
    (row,) = pl.read_csv(path).to_dicts()
    assert row.pop("confidence") == pytest.approx(colours.classify("red").confidence, abs=1e-6)
    assert row == {
        "file": None,
        "line": None,
        "row": 0,
        "text": "'=red()",
        "label": "b",
        "predicted": "r",
        "misled_by": "red",
    }


def test_a_workbook_takes_the_start_of_a_text_too_long_for_a_cell(colours, tmp_path):
    colours.evaluate(["red " * 10_000], ["b"], errors=tmp_path / "e.xlsx")
    assert pl.read_excel(tmp_path / "e.xlsx")["text"].item() == "red " * 4_000 + "…"


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "xlsx"])
def test_no_mistakes_still_give_a_file(colours, tmp_path, ending):
    colours.evaluate(["red"], ["r"], errors=tmp_path / f"none.{ending}")
    assert (tmp_path / f"none.{ending}").exists()


@pytest.mark.parametrize("name", ["errors", "patterns"])
def test_a_model_without_held_out_rows_says_why(quick_model, model_file, name):
    with pytest.raises(SortalError, match="effort quick holds none out"):
        getattr(quick_model, name)
    with pytest.raises(SortalError, match="keeps no training rows"):
        getattr(sortal.load(model_file), name)


def test_patterns_come_with_an_evaluation_and_a_new_model():
    texts, labels = topical(600, 2, signal=0.7)
    for row in range(0, 600, 12):
        texts[row], labels[row] = f"{texts[row][7:]} allegedly", ["L00", "L01"][row // 12 % 2]
    model = sortal.train(texts, labels, recipe="tfidf:logistic")
    evaluation = model.evaluate(texts, labels)
    assert "allegedly" in model.patterns[0].title
    assert "allegedly" in str(evaluation)
    assert all("allegedly" in texts[row] for row in evaluation.to_dict()["patterns"][0]["examples"])


def test_an_evaluation_gives_no_text_away(auto_model):
    evaluation = auto_model.evaluate(TICKETS)
    assert not {"outcomes", "threads"} & evaluation.to_dict().keys()
    assert len(pickle.dumps(evaluation)) < 5_000
    copy = pickle.loads(pickle.dumps(evaluation))
    assert copy == evaluation
    with pytest.raises(SortalError, match="not its rows"):
        _ = copy.errors


def test_the_report_reuses_the_mistakes_of_the_sheet(tmp_path, monkeypatch):
    model = sortal.train(*topical(200, 2, signal=0.15))
    sortal.Model(model.fitted, model.run).save_report(tmp_path / "alone.html")
    assert model.errors
    monkeypatch.delattr("sortal.diagnosis.explain.mistakes._explained")
    model.save_report(tmp_path / "after.html")
    assert (tmp_path / "after.html").read_text() == (tmp_path / "alone.html").read_text()
