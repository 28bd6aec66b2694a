"""Slips that would quietly spoil a model or a file."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import made_up_words, topical, write_csv

import sortal
from sortal.api.saving import editing


def with_rare_words(rows, seed=0):
    """As real texts have: each brings a word that no other holds."""
    texts, labels = topical(rows, seed=seed)
    own = made_up_words(rows, seed + 100)
    return [f"{text} {word}" for text, word in zip(texts, own, strict=True)], labels


@pytest.fixture
def tagger(cli):
    (texts, labels), (others, more) = topical(120), topical(120, seed=1)
    both = [f"{one} {other}" for one, other in zip(texts, others, strict=True)]
    write_csv(Path("tags.csv"), text=both, tags=list(map("{},{}".format, labels, more)))
    assert cli("train", "tags.csv", "--label-separator=,", "--effort=quick").status == 0
    return both


@pytest.fixture
def router(cli):
    for name, seed in ("rows", 0), ("check", 1), ("new", 2):
        texts, labels = with_rare_words(300, seed)
        write_csv(Path(f"{name}.csv"), text=texts, queue=labels)
    assert cli("train", "rows.csv", "--accept-precision=0.9").status == 0
    return Path("rows.sortal").read_bytes()


@pytest.mark.parametrize("joint", [",", "|", "; "])
def test_joined_labels_are_split_however_training_joined_them(cli, tagger, joint):
    cells = [f"L00{joint}L01", f"l02{joint}fresh", "[]", "L01"]
    write_csv(Path("fix.csv"), text=tagger[:4], tags=cells)
    assert cli("update", "tags.sortal", "fix.csv", "--corrections").status == 0
    expected = [["L00", "L01"], ["L02", "fresh"], [], ["L01"]]
    assert sortal.load("tags.sortal").predict(tagger[:4]) == expected


def test_a_partly_filled_sheet_is_refused_unless_it_says_none(cli, tagger):
    write_csv(Path("fix.csv"), text=tagger[:20], tags=["L00"] * 2 + [""] * 18)
    refused = cli("update", "tags.sortal", "fix.csv")
    assert (refused.status, "18 of 20 rows have an empty" in refused.err) == (2, True)
    write_csv(Path("fix.csv"), text=tagger[:20], tags=["L00"] * 2 + ["[]"] * 18)
    assert json.loads(cli("update", "tags.sortal", "fix.csv", "--json").out)["new_labels"] == []


def test_an_unrelated_column_is_not_taken_for_the_label(cli, router):
    write_csv(Path("status.csv"), text=topical(30)[0], status=["Open", "Closed"] * 15)
    update = "update", "rows.sortal", "status.csv", "--drop-promise"
    assert "--label status" in cli(*update).err
    assert Path("rows.sortal").read_bytes() == router
    assert "New labels: Closed, Open" in cli(*update, "--label=status").out


def test_the_holdout_may_keep_the_models_own_column(cli, router):
    texts, labels = topical(5, seed=3)
    write_csv(Path("fix.csv"), text=texts, right=labels, old=labels[::-1])
    done = cli("update", "rows.sortal", "fix.csv", "--label=right", "--holdout=check.csv", "--json")
    assert json.loads(done.out)["estimate"]["rows"] == 300


def test_a_holdout_that_cannot_keep_the_promise_changes_nothing(cli, router):
    texts, labels = topical(10, seed=3)
    write_csv(Path("few.csv"), text=texts, queue=labels)
    for holdout, cause in ("rows.csv", "was trained on"), ("few.csv", "would accept nothing"):
        refused = cli("update", "rows.sortal", "new.csv", "--holdout", holdout)
        assert (refused.status, cause in refused.err) == (2, True)
        assert Path("rows.sortal").read_bytes() == router


def test_evaluate_tells_training_rows_from_new_ones(cli, router):
    assert "learned from" in cli("evaluate", "rows.sortal", "rows.csv").err
    assert "learned from" not in cli("evaluate", "rows.sortal", "check.csv").err


def test_evaluate_says_when_the_promise_falls_short(cli, router):
    texts, labels = with_rare_words(300, 1)
    write_csv(Path("drifted.csv"), text=texts, queue=labels[:200] + labels[:100])
    assert "below the promised 90%" in cli("evaluate", "rows.sortal", "drifted.csv").out
    assert "below the promised" not in cli("evaluate", "rows.sortal", "check.csv").out


def test_a_model_replaces_only_a_model(cli, router):
    sheet = Path("check.csv").read_bytes()
    for command in ("train", "rows.csv"), ("update", "rows.sortal", "new.csv", "--drop-promise"):
        assert "is not a model" in cli(*command, "-o", "check.csv").err
        assert cli(*command, "-o", "model.bin").status == 0
    with pytest.raises(sortal.SortalError, match="is not a model"):
        sortal.load("rows.sortal").save("check.csv")
    assert Path("check.csv").read_bytes() == sheet


def test_train_points_out_a_journal_beside_the_model(cli, router):
    assert "feedback" not in cli("train", "rows.csv", "--effort=quick").err
    Path("rows.feedback.jsonl").touch()
    assert "rows.feedback.jsonl" in cli("train", "rows.csv", "--effort=quick").err


def test_explain_does_not_explain_a_files_name(cli, router):
    assert "- < check.csv" in cli("explain", "rows.sortal", "check.csv").err
    assert cli("explain", "rows.sortal", "long. " * 2000).status == 0


def test_a_numpy_precision_can_be_saved(tmp_path):
    sortal.train(*topical(100), accept_precision=np.float32(0.9)).save(tmp_path / "m.sortal")
    assert sortal.load(tmp_path / "m.sortal").to_dict()["promise"]["precision"] == 0.9


def test_audit_spares_a_sheet_that_was_corrected(cli, router):
    audit = "audit", "rows.csv", "-o", "sheet.csv"
    assert [cli(*audit).status, cli(*audit).status] == [0, 0]
    corrected = Path("sheet.csv").read_text().replace(",L00,", ",L01,", 1)
    Path("sheet.csv").write_text(corrected)
    assert "your corrections" in cli(*audit).err
    assert Path("sheet.csv").read_text() == corrected


def test_train_spares_a_model_that_was_updated_meanwhile(cli, router, monkeypatch):
    def train(*arguments, **options):
        with editing("rows.sortal") as model:
            model.update(["a new text"], ["L00"], drop_promise=True)
        return usual(*arguments, **options)

    usual = sortal.train
    monkeypatch.setattr(sortal, "train", train)
    assert "has learned from updates" in cli("train", "rows.csv", "--effort=quick").err
    assert sortal.load("rows.sortal").to_dict()["updates"] == 1


def test_train_says_when_later_rows_or_the_test_rows_do_clearly_worse():
    texts, labels = topical(1000)
    columns = {"text": texts, "label": labels, "day": list(range(1000))}
    steady = sortal.train(columns, date="day", test=topical(200, seed=1)).summary()
    assert "rows it scores" not in steady and "clearly below" not in steady
    columns["label"] = labels[:900] + labels[:100]
    test = topical(200, seed=1)[0], labels[:200]
    drifting = sortal.train(columns, date="day", test=test).summary()
    assert "newest 100 rows it scores" in drifting and "clearly below" in drifting
