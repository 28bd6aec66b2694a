"""An export answers as Python does, in Node and in wasmtime."""

import datetime

import pytest
from export.hosts import (
    EXPORTED,
    FIXTURES,
    REFUSED,
    TOP,
    Wasmtime,
    assert_like_python,
    generated_rows,
    in_node,
)
from support import topical

import sortal

PREDICT = f"return given.map((rows) => model.predict(rows, {{ top: {TOP} }}))"


@pytest.mark.parametrize("name", EXPORTED)
def test_node_answers_as_python_does(name, exported):
    model, folder = exported(name)
    lists = generated_rows(name)
    for rows, answers in zip(lists, in_node(folder, PREDICT, lists), strict=True):
        assert_like_python(model, rows, answers)


@pytest.mark.parametrize("name", [name for name in EXPORTED if "format1" not in name])
def test_wasmtime_answers_as_python_does(name, exported):
    model, folder = exported(name)
    host = Wasmtime(folder)
    for rows in generated_rows(name, count=60):
        assert_like_python(model, rows, host.predict(rows))


@pytest.mark.parametrize("name", sorted(FIXTURES.keys() - EXPORTED))
def test_other_models_are_refused_with_the_reason_and_a_way_on(name, tmp_path):
    with pytest.raises(sortal.SortalError, match=REFUSED[FIXTURES[name].stem]) as refusal:
        sortal.load(FIXTURES[name]).export(tmp_path / "out")
    assert "student" in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_the_rows_reach_cut_paths_and_both_kinds_of_answer(exported):
    model, _ = exported("format2-taxonomy")
    columns = model.predict_columns(generated_rows("format2-taxonomy")[0])
    assert set(columns["predicted"]) - set(model.labels)
    assert set(columns["accepted"].tolist()) == {True, False}


def test_a_date_is_its_day_number(tmp_path):
    texts, labels = topical(120, 2, signal=0.05)
    start = datetime.datetime(2024, 1, 1)
    days = [start + datetime.timedelta(n % 5 + 3 * (own == "L01")) for n, own in enumerate(labels)]
    model = sortal.train({"text": texts, "day": days, "label": labels}, extra="day", effort="quick")
    model.export(tmp_path)
    rows = [{"text": texts[0], "day": start + datetime.timedelta(hours=9 * n)} for n in range(20)]
    code = f"""
        const rows = given.map((row) => ({{ ...row, day: new Date(row.day) }}));
        return model.predict(rows, {{ top: {TOP} }});
    """
    answers = in_node(tmp_path, code, [row | {"day": f"{row['day'].isoformat()}Z"} for row in rows])
    assert_like_python(model, rows, answers)
    assert len({answer["confidence"] for answer in answers}) > 10


def test_labels_keep_their_type_unless_javascript_would_round_them(tmp_path):
    texts, labels = topical(60)
    ids = {"L00": 7, "L01": 2**53 - 1, "L02": 2**53 + 1}
    sortal.train(texts, [ids[own] for own in labels], effort="quick").export(tmp_path)
    assert in_node(tmp_path, "return model.labels") == [7, 2**53 - 1, str(2**53 + 1)]
    assert "type Label = number | string;" in (tmp_path / "index.d.ts").read_text()
