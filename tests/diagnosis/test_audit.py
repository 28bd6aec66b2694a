import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import SHARED, TICKETS, needs_shared, topical, write_csv

import sortal
from sortal.diagnosis.audit import doubts
from sortal.diagnosis.audit.findings import RareLabel, Repeat, SeenBefore
from sortal.tables.loading import load_training

CHANGED = list(range(5, 600, 40))


def noisy(rows=600):
    texts, labels = topical(rows, 4, signal=0.6)
    for row in CHANGED:
        labels[row] = "L00" if labels[row] != "L00" else "L01"
    return texts, labels


def test_changed_labels_come_first_with_the_right_suggestion():
    found, truth = sortal.audit(*noisy()), topical(600, 4, signal=0.6)[1]
    assert len(found.doubtful) == 60
    assert sorted(doubt.row for doubt in found.doubtful[: len(CHANGED)]) == CHANGED
    assert sorted(doubt.row for doubt in found.flagged) == CHANGED
    assert all(doubt.predicted == truth[doubt.row] != doubt.label for doubt in found.flagged)
    chances = [doubt.label_probability for doubt in found.doubtful]
    assert chances == sorted(chances)
    assert found.agreement == pytest.approx(1 - len(CHANGED) / 600, abs=0.005)


@pytest.mark.parametrize("signal", [0.0, 0.15, 0.6])
def test_clean_data_raises_no_alarm_however_hard(signal):
    found = sortal.audit(*topical(1000, 4, signal=signal))
    assert len(found.flagged) <= 2
    assert found.duplicates == found.conflicts == found.shortcuts == found.rare_labels == ()


@pytest.mark.parametrize("signal", [0.4, 0.8])
def test_a_lone_wrong_label_in_a_small_file_is_flagged_and_listed_before_rare_labels(signal):
    texts, labels = topical(200, signal=signal)
    labels[5] = "L00" if labels[5] != "L00" else "L01"
    assert [doubt.row for doubt in sortal.audit(texts, labels).flagged] == [5]
    assert sortal.audit([*texts, "odd one"], [*labels, "alone"]).doubtful[0].row == 5


def test_a_small_file_without_signal_gets_no_flag_but_a_warning_and_rows_to_read():
    for seed in range(5):
        found = sortal.audit(*topical(200, 2, signal=0.03, seed=seed))
        assert found.flagged == ()
    verdict, warning, _, _, *rows = str(found).split("\n\n")[0].splitlines()
    assert verdict.startswith("None of the 200 rows") and "may miss wrong labels" in warning
    assert [int(row.split()[1]) for row in rows] == [doubt.row for doubt in found.disputed[:10]]


def test_every_row_is_scored_in_large_data(monkeypatch):
    monkeypatch.setattr("sortal.training.splitting.folds.SMALL_ROWS", 0)
    monkeypatch.setattr("sortal.training.splitting.folds._HUGE_ROWS", 0)
    monkeypatch.setattr(doubts, "_ONE_RECIPE_FROM_CELLS", 0)
    monkeypatch.setattr(doubts, "_CELLS", 128)
    assert sorted(doubt.row for doubt in sortal.audit(*noisy()).flagged) == CHANGED


def test_copies_of_a_wrong_label_do_not_vouch_for_each_other():
    texts, labels = noisy()
    found = sortal.audit(texts + [texts[5]] * 3, labels + [labels[5]] * 3)
    assert {5, 600, 601, 602} <= {doubt.row for doubt in found.flagged}


def test_repeats_rare_labels_and_overlap_count_the_rows_left_out():
    texts, labels = topical(200)
    texts[0], texts[50], texts[60] = " ", texts[10].upper(), texts[20] + " again"
    labels[10], labels[50], labels[60], labels[70] = "L00", "L01", labels[20], "odd"
    found = sortal.audit(texts, labels, test=["new", texts[30], "words"])
    assert found.conflicts == (Repeat((10, 50), ("L00", "L01"), True),)
    assert found.duplicates == (*found.conflicts, Repeat((20, 60), (labels[20],) * 2, False))
    assert found.rare_labels == (RareLabel("odd", 1, 1),)
    assert 70 not in {doubt.row for doubt in found.flagged}
    assert found.overlap == SeenBefore(3, (1,))
    assert found.text(70) == texts[70]
    sheet = dict(found.sheet().select("row", "finding").iter_rows())
    assert (sheet[0], sheet[70], sheet[60]) == ("left out", "rare label", "near duplicate 2")


@pytest.mark.parametrize(
    ("form", "kind", "text"),
    [
        ("X-Queue: Billing\n{}", "header", "X-Queue: Billing"),
        ("{}\n--\nThe Billing Team", "signature", "The Billing Team"),
        ("[BILLING] {}", "template", "[BILLING]"),
        ("{} zzz", "template", "zzz"),
        ("{0:.20} sent by the form on our site {0}", "template", "sent by the form on our site"),
    ],
)
def test_shortcuts(form, kind, text):
    texts, labels = topical(300)
    texts = [
        form.format(t) if label == "L01" else t for t, label in zip(texts, labels, strict=True)
    ]
    [found] = sortal.audit(texts, labels).shortcuts
    assert (found.kind, found.text, found.label) == (kind, text, "L01")
    assert (found.rows, found.precision, found.coverage) == (labels.count("L01"), 1, 1)


def test_a_signature_on_every_label_is_no_shortcut_but_a_telling_column_is():
    texts, labels = topical(300, shares=[0.96, 0.02, 0.02])
    assert sortal.audit([f"{text}\nKind regards" for text in texts], labels).shortcuts == ()
    texts, labels = topical(300)
    data = {"text": texts, "label": labels, "desk": ["a" if x == "L02" else "b" for x in labels]}
    [found] = sortal.audit(data, extra="desk").shortcuts
    assert (found.kind, found.text, found.label) == ("column", "desk = a", "L02")


def test_multi_label_rows(tmp_path):
    texts, labels = topical(600, 4, signal=0.6)
    texts = [text + " urgent now" * (row % 3 == 0) for row, text in enumerate(texts)]
    labels = [[label, "urgent"][: 1 + (row % 3 == 0)] for row, label in enumerate(labels)]
    truth, labels[6], labels[7] = labels[:], labels[6][:1], [*labels[7], "urgent"]
    found = sortal.audit(texts, labels)
    assert {d.row: d.predicted for d in found.doubtful[:2]} == {6: truth[6], 7: truth[7]}
    found.save(tmp_path / "sheet.jsonl")
    assert load_training(tmp_path / "sheet.jsonl").targets.values.sum() == 800


def test_too_few_rows_to_judge():
    found = sortal.audit(["same", "same"], [0, 1])
    assert (found.agreement, found.doubtful, len(found.conflicts)) == (None, (), 1)
    assert "too few" in str(found)
    assert found.sheet()["label"].to_list() == [0, 1]


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series])
def test_the_sheet_of_plain_columns(form):
    texts, labels = noisy()
    sheet = sortal.audit(form(texts), form(labels)).sheet()
    assert sheet.columns == [
        "text",
        "label",
        "predicted",
        "confidence",
        "flagged",
        "finding",
        "row",
    ]
    assert sorted(sheet["row"][: len(CHANGED)]) == CHANGED
    assert sheet.sort("row").select("text", "label").rows() == list(zip(texts, labels, strict=True))


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_from_standard_input_runs_nothing_and_trains_as_it_is(cli, tmp_path, name):
    texts, labels = noisy()
    texts[3] = "=cmd|' /C calc'!A0"
    source = write_csv(tmp_path / "in.csv", id=range(600), text=texts, label=labels)
    assert cli("audit", "-", "-o", name, stdin=source.read_text()).status == 0
    assert name.endswith("xlsx") or ",'=cmd" in (tmp_path / name).read_text()
    dataset = load_training(tmp_path / name)
    read = zip(dataset.inputs.texts, [f"L0{code}" for code in dataset.targets.values], strict=True)
    assert sorted(read) == sorted(zip(texts, labels, strict=True))
    again = sortal.audit(tmp_path / name).sheet()
    assert again.columns == ["id", "text", "label", *again.columns[-6:-1], "line"]


def test_the_users_own_columns_keep_their_names():
    texts, labels = noisy()
    sheet = sortal.audit({"text": texts, "label": labels, "Row": labels}).sheet()
    assert sheet.columns[2:5] == ["Row", "audit_predicted", "audit_confidence"]


def test_a_column_of_the_users_called_line_survives_two_audits(tmp_path):
    texts, labels = noisy()
    sheet = sortal.audit(write_csv(tmp_path / "in.csv", text=texts, line=labels)).sheet()
    assert sheet.columns[:3] == ["text", "line", "predicted"]
    assert (sheet["audit_line"] == sheet["row"] + 2).all()
    sheet.write_csv(tmp_path / "sheet.csv")
    assert sortal.audit(tmp_path / "sheet.csv").sheet().columns == sheet.columns


def test_the_command(cli, tmp_path):
    texts, labels = noisy()
    texts[5] += " \x1b[2J"
    write_csv(tmp_path / "in.csv", text=["\x1b[2J " + text for text in texts], label=labels)
    write_csv(tmp_path / "new.csv", text=["nothing like it", texts[9]])
    found = json.loads(cli("audit", "in.csv", "--test", "new.csv", "--json").out)
    assert found["doubtful"][0].keys() >= {"row", "label", "predicted", "flagged"}
    assert (found["flagged"], found["overlap"]) == (15, {"test_rows": 2, "rows": [1]})
    printed = cli("audit", "in.csv").out
    assert printed.startswith("15 of 600 rows have a likely wrong label.")
    assert "\x1b" not in printed
    assert printed.splitlines()[3].split()[:3] == [
        "*",
        "line",
        str(found["doubtful"][0]["row"] + 2),
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", TICKETS], "also an input"),
        (["-o", "sheet.doc"], "Cannot tell a format"),
        (["--test", "absent.csv"], "There is no file"),
        (["--seed", "-1"], "seed must be"),
    ],
)
def test_bad_usage(cli, flags, message):
    outcome = cli("audit", TICKETS, *flags)
    assert outcome.status == 2 and message in outcome.err


@needs_shared
def test_nine_in_ten_changed_labels_are_found_in_banking_queries():
    frame, random = (
        pl.read_parquet(SHARED / "data/banking77/train.parquet"),
        np.random.default_rng(7),
    )
    codes = np.unique(frame["label"].to_list(), return_inverse=True)[1]
    changed = random.permutation(len(codes))[:500]
    codes[changed] = (codes[changed] + random.integers(1, 77, 500)) % 77
    suspects = [doubt.row for doubt in sortal.audit(frame["text"], codes).doubtful[:500]]
    assert np.isin(suspects, changed).mean() >= 0.9


def test_added_columns_are_not_taken_for_oddly_named_ones(tmp_path):
    texts, labels = noisy()
    sortal.audit({"Wording": texts, "Queue": labels}).save(tmp_path / "sheet.csv")
    schema = load_training(tmp_path / "sheet.csv").schema
    assert (schema.text, schema.label) == (("Wording",), ("Queue",))
