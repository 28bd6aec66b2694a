import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sortal.errors import SortalError
from sortal.tables import limits
from sortal.tables.dataset import Schema
from sortal.tables.loading import Reading, load_inputs, load_labelled, load_training
from sortal.tables.texts import Texts
from sortal.task import SINGLE_LABEL

COLUMNS = [
    list,
    tuple,
    iter,
    np.array,
    lambda values: np.array(values, object).reshape(-1, 1),
    pd.Series,
    lambda values: pd.Series(values, dtype=object),
    lambda values: pd.Series(values, dtype="category"),
    lambda values: pd.Series(values).array,
    pd.Index,
    pl.Series,
    lambda values: pa.array([values[0], *values])[1:],
    lambda values: pa.chunked_array([values[:1], values[1:]]),
]
FRAMES = [
    dict,
    pd.DataFrame,
    pl.DataFrame,
    pl.LazyFrame,
    pa.table,
    lambda columns: pl.DataFrame(columns).to_dicts(),
    lambda columns: pd.DataFrame(columns).to_records(index=False),
]


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("labels", [["b", "B", "b"], [7, -1, 7], [True, False, True]])
def test_labels_keep_their_type_in_any_container(column, labels, pairs):
    texts = ["né", "two words", "三"]
    dataset = load_training(column(texts), column(labels))
    assert pairs(dataset) == list(zip(texts, labels, strict=True))
    assert dataset.targets.labels == (labels[1], labels[0])
    assert type(dataset.targets.labels[0]) is type(labels[0])


@pytest.mark.parametrize("frame", FRAMES)
def test_frames(frame, pairs):
    columns = {"id": [1, 2, 3], "Text": ["a b", None, "c d"], "Label": [1, 2, 3]}
    dataset = load_training(frame(columns))
    assert pairs(dataset) == [("a b", 1), ("c d", 3)]
    assert dataset.origins.rows.tolist() == [0, 2]
    assert list(load_inputs(frame(columns), dataset.schema).texts) == ["a b", "", "c d"]


def test_frame_with_separate_labels(pairs):
    frame = {"subject": ["a", "b"], "body": ["c", None]}
    dataset = load_training(frame, ["x", "y"], Reading(text=("subject", "body")))
    assert pairs(dataset) == [("a\nc", "x"), ("b\n", "y")]


def test_unusable_rows_are_counted(pairs):
    texts = ["a", " \u3000", np.nan, "d", "e", "f", "g"]
    dataset = load_training(texts, ["x", "only", "x", pd.NA, float("nan"), " ", "y"])
    assert pairs(dataset) == [("a", "x"), ("g", "y")]
    assert dataset.targets.labels == ("x", "y")
    assert tuple(caution.message for caution in dataset.cautions) == (
        "Left out 5: 3 without a label, 2 without text (rows 1, 2, 3, 4, 5, counting from 0)",
    )


@pytest.mark.parametrize(
    ("labels", "reading"),
    [
        ([["b", "a"], [], None, ("b",)], Reading()),
        ([{"a", "b"}, set(), None, "b"], Reading()),
        (pl.Series([["b", "a"], [], None, ["b"]]), Reading()),
        (["b; a", "", None, "b"], Reading(label_separator=";")),
        (pd.DataFrame({"a": [1, 0, None, 0], "b": [True, False, None, True]}), Reading()),
    ],
)
def test_multi_label(labels, reading):
    dataset = load_training(["p", "q", "r", "s"], labels, reading)
    assert dataset.targets.labels == ("a", "b")
    assert dataset.targets.values.tolist() == [[True, True], [False, False], [False, True]]
    assert list(dataset.inputs.texts) == ["p", "q", "s"]


def test_indicator_matrix():
    targets = load_training(["p", "q"], np.array([[1, 0, 1], [0, 1, 0]])).targets
    assert targets.labels == (0, 1, 2)
    assert targets.values.tolist() == [[True, False, True], [False, True, False]]


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        ("one text", ["a"], "single string 'one text'"),
        (["a", "b"], "xy", "single string 'xy'"),
        (["a", "b"], ["x"], "2 texts but 1 label"),
        ([], [], "no rows"),
        (["a", "b"], ["x", "x"], "only label is 'x'"),
        (["a", 5], ["x", "y"], "row 1.*int"),
        (pl.Series([1, 2]), ["x", "y"], "must be strings"),
        (["a", "b"], [{"x": 1}, {"y": 2}], "A label must be"),
        ({"a", "b"}, ["x", "y"], "got a set"),
        (["some text", "more text"], None, "without labels"),
        ([""] * 2, ["x", "y"], "no usable rows"),
        (["a"] * 30, range(30), "Nearly all labels are distinct"),
        ({"text": ["a"], "label": ["x", "y"]}, None, "differ in length"),
    ],
)
def test_refusals(data, labels, message):
    with pytest.raises(SortalError, match=message):
        load_training(data, labels)


def test_text_limit(monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 10)
    with pytest.raises(SortalError, match=r"over the limit.*row 1"):
        load_inputs(["short", "much too long"], Schema())


def test_prediction_keeps_every_row_and_supplies_missing_extras():
    inputs = load_inputs(["a", None, np.nan], Schema(categories=("who",), numbers=("size",)))
    assert list(inputs.texts) == ["a", "", ""]
    assert list(inputs.categories["who"]) == [""] * 3
    assert np.isnan(inputs.numbers["size"]).all()
    assert len(load_inputs([], Schema())) == 0
    with pytest.raises(SortalError, match="Put it in a list"):
        load_inputs("a", Schema())


def test_new_labels_follow_the_known():
    dataset = load_labelled(
        ["p", "q", "r"], ["a", 7, "Z"], Reading(), Schema(), ("z", "7"), SINGLE_LABEL
    )
    assert dataset.targets.labels == ("z", "7", "Z", "a")
    assert dataset.targets.values.tolist() == [3, 1, 2]
    with pytest.raises(SortalError, match="one label"):
        load_labelled(["p"], [["a", "b"]], Reading(), Schema(), ("a", "b"), SINGLE_LABEL)


def test_lists_do_not_import_frame_libraries():
    code = (
        "import sys; from sortal.tables.loading import *; load_training(['a', 'b'], [0, 1]);"
        "assert not {'polars', 'pandas', 'chardet'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_pandas_and_refuses_to_hang_in_polars():
    frame = pd.DataFrame({"subject": ["a", None], "text": ["b", "c"], "label": [0, 1]})
    load_training(frame)
    if not (child := os.fork()):
        status = 1
        try:
            signal.alarm(10)
            assert list(load_inputs(frame, Schema(("subject", "text"))).texts) == ["a\nb", "\nc"]
            assert len(load_training(frame["text"], frame["text"])) == 2
            with pytest.raises(SortalError, match="forked"):
                load_training(frame)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.none() | st.text() | st.text(" \t\n\x1c\x85\xa0\u1680\u2003\u205f\u3000あ")))
def test_texts_agree_with_python(cells):
    strings = [cell or "" for cell in cells]
    columns = (cells, pl.Series(cells, dtype=pl.String), pa.array(["x", *cells])[1:])
    for texts in (load_inputs(column, Schema()).texts for column in columns):
        assert list(texts) == strings
        assert texts.blank().tolist() == [not text.strip() for text in strings]
        assert list(texts.take(np.arange(len(strings))[::-1])) == strings[::-1]


@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 5, 6, 7, 8], [8, 1, 1, 4], [3, 4, 5, 6], [2], []])
@pytest.mark.parametrize("repeats", [1, 50])
def test_taking_rows_of_texts(rows, repeats):
    strings = ["é" * (row % 3) * repeats + "x" * (row % 4) for row in range(9)]
    taken = Texts.from_strings(["before", *strings]).slice(1, 10).take(np.array(rows, np.int64))
    assert list(taken) == [strings[row] for row in rows]
