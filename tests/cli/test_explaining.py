import json
import re
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest
from support import TICKETS, topical, write_csv

import sortal
from sortal.diagnosis.explain.label_terms import telling_terms


@pytest.fixture
def files(cli, model_file):
    shutil.copy(TICKETS, "tickets.csv")
    shutil.copy(model_file, "model.csv")  # a name that a table could have


def test_explain_marks_words_and_its_parts_add_up(cli, model_file):
    text = "My invoice \x1b[31m[bold]is\u202e wrong"
    out = cli("explain", model_file, text).out
    assert out.startswith("Predicted billing")
    assert "[+invoice+]" in out
    assert "\x1b" not in out
    assert "\u202e" not in out
    lead = float(re.search(r" by (\d+\.\d+)", out)[1])
    parts = re.findall(r"(?m)^ +([-+]\d+\.\d\d)  ", out)
    assert sum(map(float, parts)) == pytest.approx(lead, abs=0.06)
    as_json = cli("explain", model_file, "-", "--json", stdin=f"{text}\n").out
    assert json.loads(as_json) == sortal.load(model_file).explain(text).to_dict()


@pytest.mark.parametrize(("no_colour", "mark"), [("", "\x1b[1;32minvoice\x1b[0m"), ("1", "[+inv")])
def test_a_terminal_gets_colour_if_it_wants_it(cli, model_file, monkeypatch, no_colour, mark):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_colour)
    out = cli("explain", model_file, "\x1b[2J my invoice").out
    assert mark in out
    assert "\x1b[2J" not in out


def test_explain_without_a_text_lists_each_labels_terms(cli, model_file):
    assert re.search(r"(?m)^billing .*invoice", cli("explain", model_file).out)
    labels = json.loads(cli("explain", model_file, "--top", 3, "--json").out)["labels"]
    assert [one["label"] for one in labels] == sortal.load(model_file).labels
    assert {len(one["terms"]) for one in labels} == {3}


def test_explain_takes_extra_columns(cli):
    texts, labels = topical(100, 2, signal=0)
    write_csv(Path("d.csv"), text=texts, label=labels, team=labels, size=range(100))
    cli("train", "d.csv", "--label=label", "--extra=team", "--extra=size", "--effort=quick")
    out = cli("explain", "d.sortal", "hello", "--extra", "team=L01").out
    assert out.startswith("Predicted L01")
    assert "team = L01" in out
    assert "size = (missing)" in out
    refusal = cli("explain", "d.sortal", "hello", "--extra", "teem=L01")
    assert refusal.status == 2
    assert "team, size" in refusal.err


def test_predict_adds_a_column_of_words(cli, model_file):
    out = cli("predict", model_file, "--explain", stdin="Invoice\n\n").out
    assert pl.read_csv(out.encode())["explanation"].to_list() == ["Invoice", None]


def test_train_and_evaluate_write_errors_and_reports(cli, files):
    trained = cli("train", "tickets.csv", "--errors", "e.csv", "--report", "t.html", "--json")
    errors, lines = pl.read_csv("e.csv"), TICKETS.read_text(encoding="utf-8").splitlines()
    summary = json.loads(trained.out)
    assert len(errors) == round(summary["rows"] * (1 - summary["estimate"]["value"]))
    assert all(lines[row["line"] - 1].endswith(row["label"]) for row in errors.to_dicts())

    write_csv(Path("new.csv"), text=["my invoice", "my invoice"], label=["billing", "unseen"])
    scored = cli("evaluate", "tickets.sortal", "new.csv", "--errors=e.jsonl", "--report=e.html")
    assert scored.status == 0
    (error,) = pl.read_ndjson("e.jsonl").to_dicts()
    assert (error["line"], error["misled_by"].split(", ")[0]) == (3, "invoice")
    assert "<svg" in Path("t.html").read_text(encoding="utf-8")
    assert "unseen" in Path("e.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", [["compare", "--recipe=tfidf:svm"], ["audit"]])
def test_compare_and_audit_write_reports(cli, command):
    assert cli(*command, TICKETS, "--report", "page.html").status == 0
    assert Path("page.html").read_text(encoding="utf-8").lower().startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate model.csv tickets.csv --errors tickets.csv", "also an input"),
        ("evaluate model.csv tickets.csv --errors model.csv", "also an input"),
        ("evaluate model.csv . --errors tickets.csv", "would overwrite"),
        ("evaluate model.csv tickets.csv --errors e.doc", "Cannot tell a format"),
        ("evaluate model.csv tickets.csv --report r.pdf", "with .html"),
        ("train tickets.csv -o m.csv --errors m.csv", "would overwrite"),
        ("train tickets.csv --test model.csv --errors model.csv", "also an input"),
        ("train tickets.csv --errors nowhere/e.csv", "no folder"),
        ("train tickets.csv --effort quick --errors e.csv", "quick takes no --errors"),
        ("compare tickets.csv -o m.html --report m.html", "would overwrite"),
        ("audit tickets.csv --report tickets.csv", "also an input"),
    ],
)
def test_a_bad_output_is_refused_before_the_work(cli, files, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = cli(*arguments.split())
    assert status == 2
    assert message in err
    assert "Read " not in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_model_is_kept_when_no_row_could_be_held_out(tmp_path, caplog):
    model = sortal.train(["same", "same"], ["a", "b"], errors=tmp_path / "e.csv")
    assert model.labels == ["a", "b"]
    assert "too few, or too alike" in caplog.text


def test_keywords_write_files_and_results_draw_themselves(tmp_path):
    texts, labels = topical(60, 2, signal=0.2)
    labels = [f"<i>{label}" for label in labels]
    names = [tmp_path / name for name in ("e.csv", "t.html", "e.html", "c.html", "a.html")]
    model = sortal.train(texts, labels, recipe="tfidf:svm", errors=names[0], report=names[1])
    results = [
        model,
        model.explain(),
        model.explain("<i>text"),
        model.evaluate(texts, labels, report=names[2]),
        sortal.compare(texts, labels, recipe="tfidf:svm", report=names[3]),
        sortal.audit(texts, labels, report=names[4]),
    ]
    assert all(name.stat().st_size for name in names)
    for result in results:
        assert "<div" in result._repr_html_()
        assert "<i>L" not in result._repr_html_()


def test_a_label_s_telling_words_hold_no_punctuation():
    texts, labels = topical(300)
    marks = {"L00": "? ;", "L01": "£ 🙂"}
    texts = [f"{text} {marks.get(label, '')}" for text, label in zip(texts, labels, strict=True)]
    model = sortal.train(texts, labels, recipe="standard:svm")
    listed = {term.text for own in telling_terms(model.fitted, 30) for term in own.terms}
    assert listed & set("?;£🙂") == set("£🙂")
