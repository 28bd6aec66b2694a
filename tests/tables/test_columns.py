import datetime

import numpy as np
import pandas as pd
import pytest

import sortal
from sortal.errors import SortalError
from sortal.tables.dataset import Schema
from sortal.tables.loading import Reading, load_inputs, load_labelled, load_training
from sortal.task import MULTI_LABEL, SINGLE_LABEL

PROSE = [f"my parcel number {n} has not come" for n in range(12)]
OTHER_PROSE = [f"we sent courier {n} out again" for n in range(12)]
CHINESE = [f"快递包裹{n}一直没派送" for n in range(12)]
LABELS = ["a", "b", "c"] * 4
DESCRIBED = [f"all that concerns {label}" for label in LABELS]
IDS = [f"TK-{n:04}" for n in range(12)]
DATES = ["3 March 2024 at 10:00 AM", "4 March 2024 at 11:00 AM"] * 6


@pytest.mark.parametrize(
    ("columns", "text", "label"),
    [
        ({"TEXT": PROSE, "title": OTHER_PROSE, "Label": LABELS, "topic": IDS}, "TEXT", "Label"),
        ({"ref": IDS, "when": DATES, "what": PROSE, "team": LABELS}, "what", "team"),
        ({"编号": IDS, "内容": CHINESE, "类别": LABELS}, "内容", "类别"),
        ({"description": DESCRIBED, "note": PROSE, "label": LABELS}, "note", "label"),
        ({"message": IDS, "note": PROSE, "same": ["x"] * 12, "team": LABELS}, "note", "team"),
        ({"what": PROSE, "team": DESCRIBED}, "what", "team"),
    ],
)
def test_columns_are_found(columns, text, label):
    assert load_training(columns).schema == Schema((text,), (label,))


@pytest.mark.parametrize(
    ("columns", "reading", "message"),
    [
        (
            {"subject": PROSE, "body": OTHER_PROSE, "label": LABELS},
            {},
            "--text subject --text body",
        ),
        ({"text": PROSE, "a b": LABELS, "c": [1, 2] * 6}, {}, "--label 'a b' or --label c"),
        ({"text": PROSE, "a": [1, 0] * 6, "b": [0, 1] * 6}, {}, "--label a --label b"),
        ({"id": IDS, "label": LABELS}, {}, "no text column"),
        ({"text": LABELS, "label": LABELS}, {}, "no text column"),
        ({"id": IDS, "text": PROSE}, {}, "no label column"),
        (
            {"text": PROSE, "label": LABELS},
            {"text": ("body",)},
            "no column 'body'.*'text', 'label'",
        ),
        (
            {"text": PROSE, "label": LABELS},
            {"text": ("label",), "label": ("label",)},
            "is the label",
        ),
        ({"text": PROSE, "a": LABELS, "b": LABELS}, {"label": ("a", "b")}, "0 or 1"),
        ({"text": PROSE, "label": LABELS, "w": [-1] * 12}, {"weight": "w"}, "negative"),
        ({"text": PROSE, "label": LABELS, "w": [0] * 12}, {"weight": "w"}, "Every weight is 0"),
    ],
)
def test_doubt_is_refused(columns, reading, message):
    with pytest.raises(SortalError, match=message):
        load_training(columns, reading=Reading(**reading))


def test_the_model_remembers_its_columns():
    columns = {"text": OTHER_PROSE, "Note": PROSE}
    assert list(load_inputs(columns, Schema(("note",))).texts) == PROSE
    assert list(load_inputs(columns, Schema(("gone",))).texts) == OTHER_PROSE
    moved = {"column_1": PROSE, "column_2": IDS}
    assert list(load_inputs(moved, Schema(("column_2",))).texts) == PROSE
    with pytest.raises(SortalError, match="no column 'body'"):
        load_inputs(columns, Schema(("note", "body")))


def test_file_labels_meet_the_models(save):
    def labels(cells, known, task=SINGLE_LABEL):
        path = save("text,label\n" + "".join(f"some text,{cell}\n" for cell in cells))
        targets = load_labelled(path, None, Reading(), Schema(), known, task).targets
        return targets.labels, targets.values.tolist()

    assert labels([" CAFE\u0301", "new", "New", "new"], ("café",)) == (
        ("café", "new"),
        [0, 1, 1, 1],
    )
    assert labels(["TRUE", "0"], (False, True)) == ((False, True), [1, 0])
    assert labels(["7", "007"], (7, 8)) == ((7, 8, "007"), [0, 2])
    assert labels(["a", "A"], ("A", "a")) == (("A", "a"), [1, 0])
    assert labels(["b|A", ""], ("a", "b"), MULTI_LABEL) == (
        ("a", "b"),
        [[True, True], [False, False]],
    )


def test_labels_that_look_like_a_slip_are_pointed_out(save):
    cautions = load_training(save("text,label\np q,a\nq r,b\nr s,a|b\ns t,a.\n")).cautions
    assert tuple(caution.message for caution in cautions) == (
        "Kept apart, though only a full stop differs: 'a.'",
        "Took 'a|b' as one label. If it is several, pass --label-separator '|'",
    )


def test_weights_groups_and_times(save):
    path = save(
        "text;label;w;who;day\na;x;0,5;k;13.01.2024\nb;y;2;;02.01.2024\nc;y;1;k;\n"
        "d;x;1;;01.02.2024\ne;x;3;k;02.01.2024\n;;sum;;Total\n"
    )
    dataset = load_training(path, reading=Reading(weight="W", group="who", date="day"))
    assert dataset.weights * 6.5 / 4 == pytest.approx([0.5, 2, 1, 3])
    assert dataset.groups.tolist() == [0, 1, 2, 0]
    assert dataset.times.tolist() == [1, 0, 2, 0]
    assert list(dataset.inputs.texts) == ["a", "b", "d", "e"]


def extra(cells, **reading):
    columns = {"text": PROSE[: len(cells)], "label": LABELS[: len(cells)], "x": cells}
    return load_training(columns, reading=Reading(extra=("x",), **reading)).inputs


@pytest.mark.parametrize(
    "cells",
    [
        [1234.5, -2, None],
        ["1,234.5", "-2", ""],
        ["1.234,5", "−2", "n/a"],
        ["1\xa0234,5 €", "-2 €", "#DIV/0!"],
        ["$1,234.50", "($2)", "-"],
        ["1.2345e3", "-２", "NaN"],
    ],
)
def test_number_spellings(cells):
    np.testing.assert_array_equal(extra(cells).numbers["x"], [1234.5, -2, np.nan])


@pytest.mark.parametrize(
    "cells",
    [
        [datetime.datetime(2024, 1, 31), datetime.datetime(2024, 2, 1, 18)],
        ["2024-01-31", "2024-02-01T19:00+01:00"],
        ["31/01/2024", "01/02/2024 18:00"],
        ["1/31/24", "2/1/24 6:00 PM"],
        ["2024/01/31", "2024/02/01 18:00"],
        ["31 Jan 2024", "Thu, 1 Feb 2024 13:00:00 EST"],
        ["45322", "45323.75"],
    ],
)
def test_date_spellings(cells):
    assert extra(cells).numbers["x"].tolist() == [45322, 45323.75]


def test_ambiguous_spellings_need_a_flag():
    with pytest.raises(SortalError, match=r"'01/02/2024'.*row 0.*--day-first"):
        extra(["01/02/2024", "03/03/2024"])
    assert extra(["01/02/2024", "03/03/2024"], day_first=False).numbers["x"][0] == 45293
    with pytest.raises(SortalError, match=r"'1,234'.*--decimal-comma"):
        extra(["5", "1,234"])
    assert extra(["5", "1,234"], decimal_comma=True).numbers["x"][1] == 1.234
    with pytest.raises(SortalError, match="another unit"):
        extra(["5 kg", "7 g"])
    with pytest.raises(SortalError, match=r"'about 5'.*row 11.*not a number"):
        extra(["5"] * 11 + ["about 5"])


def test_codes_and_words_are_categories():
    assert list(extra(["007", "12"]).categories["x"]) == ["007", "12"]
    for phones in ["+447700900012", "87121"], ["+1 202 555 0100", "+44 770 090 001"]:
        assert list(extra(phones).categories["x"]) == phones
    assert extra(["+5", "+1 200"]).numbers["x"].tolist() == [5, 1200]
    assert list(extra([" May", None, "NA"]).categories["x"]) == ["May", "", "NA"]


@pytest.mark.parametrize(
    "senders",
    [
        ["447700900003", "447700900004", "87121"],
        [447700900003, 2125550100],
        [*"123456789", "a@b.c"],
    ],
)
def test_senders_of_digits_are_categories(senders):
    assert list(extra(senders).categories["x"]) == list(map(str, senders))


def test_epoch_times_stay_numbers():
    assert extra([1_700_000_000, 1_700_000_000_000]).numbers["x"][0] == 1.7e9


def test_a_column_can_be_named_a_category():
    columns = {"text": list("abcdefghij"), "label": ["p", "q"] * 5, "x": [*"123456789", "PRIZE"]}
    with pytest.raises(SortalError, match="--extra x:category"):
        sortal.train(columns, extra="x", effort="quick")
    assert sortal.train(columns, extra="x:category", effort="quick").fitted.schema.categories == (
        "x",
    )


def test_whole_number_labels_are_not_taken_for_lists(save):
    path = save("text,label\na,0\nb,1\n")
    assert len(load_labelled(path, None, Reading(), Schema(), (0, 1), SINGLE_LABEL).cautions) == 0


def test_pandas_holds_lists_of_labels_as_arrays(tmp_path):
    tags = [["a", "b"], [], ["b"]] * 4
    frame = pd.DataFrame({"text": list("pqrstuvwxyzo"), "label": list(map(np.array, tags))})
    assert load_training(frame).targets.values.sum(axis=0).tolist() == [4, 8]
    sortal.audit(frame).save(tmp_path / "sheet.parquet")
    assert load_training(tmp_path / "sheet.parquet").targets.labels == ("a", "b")
