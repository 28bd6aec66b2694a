"""Inputs that could be misread without a word: headers, lists of labels, quotes and numbers."""

import csv
import io
import json
from dataclasses import replace

import pytest

import sortal
from sortal.api.serving.served import Served
from sortal.errors import SortalError
from sortal.tables import shards
from sortal.tables.counting import ShardCounts
from sortal.tables.dataset import Schema
from sortal.tables.formats.files import read_files
from sortal.tables.loading import Reading, load_inputs, load_labelled, load_training
from sortal.task import MULTI_LABEL, SINGLE_LABEL

MODEL = Schema(("text",), ("spam",))
TEXTS = [f"where is my parcel number {n} today" for n in range(40)]


def written(rows, **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize("word", ["Question", "text"])
@pytest.mark.parametrize("place", [1, 24])
@pytest.mark.parametrize("header", [[], [("Ticket", "Details")]])
def test_a_text_that_is_a_usual_heading_hides_no_rows(save, word, place, header):
    texts = [*TEXTS[:place], word, *TEXTS[place:]]
    path = save(written([*header, *((f"T-{n}", text) for n, text in enumerate(texts))]))
    assert read_files([path], Reading(), MODEL).frame[:, 1].to_list() == texts


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("a.txt", ["Question", *TEXTS]),
        ("a.txt", ["Question, where is my parcel now", *TEXTS]),
        ("a.csv", [f"{n},{text}" for n, text in enumerate(["Question", *TEXTS])]),
        ("a.csv", [f"{text},spam" for text in ["Question", *TEXTS]]),
        ("a.csv", [*(f"{n},{text}" for n, text in enumerate(TEXTS[:9])), "label,text", "9,p q"]),
    ],
)
def test_prediction_keeps_a_row_that_could_be_data(save, name, rows):
    path = save("\n".join(rows), name)
    assert read_files([path], Reading(), MODEL).frame.height == len(rows)


@pytest.mark.parametrize(("text", "label"), [("text", ()), ("message", ()), ("sms", ("spam",))])
def test_a_heading_may_be_a_label_too(save, text, label):
    path = save(written([(text, "spam"), *zip(TEXTS, ["spam", "ham"] * 20, strict=True)]))
    dataset = load_training(path, reading=Reading(label=label))
    assert (len(dataset), dataset.schema.label) == (40, ("spam",))
    assert (
        len(load_inputs(read_files([path], Reading(), dataset.schema).frame, dataset.schema)) == 40
    )


def answers(save, cells, **options):
    path = save(written([("text", "label"), *zip(TEXTS, cells, strict=False)]))
    return load_training(path, reading=Reading(**options)).targets.answers()


@pytest.mark.parametrize("kind", [int, float, bool])
def test_lists_of_0_and_1_have_a_place_for_each_label(save, kind):
    lists = [list(map(kind, row)) for row in [(1, 0, 1), (0, 1, 0), (0, 0, 0)]]
    assert load_training(TEXTS[:4], [*lists, None]).targets.answers() == [[0, 2], [1], []]
    content = json.dumps([{"text": "p q", "label": row} for row in lists])
    named = [["0", "2"], ["1"], []]
    assert load_training(save(content, "a.json")).targets.answers() == named
    assert answers(save, map(str, lists)) == named


def test_lists_of_the_labels_0_and_1_stay_so():
    assert load_training(TEXTS[:2], [[0, 1], [1]]).targets.answers() == [[0, 1], [1]]
    one = load_labelled(["p"], [[0, 1]], Reading(), Schema(), (0, 1, 2), MULTI_LABEL)
    assert one.targets.answers() == [[0, 1]]
    many = load_labelled(TEXTS, [[0, 1]] * 40, Reading(), Schema(), (0, 1), MULTI_LABEL)
    assert many.targets.answers() == [[1]] * 40


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a#b", "b", "", "C##b", "C#"], [["a", "b"], ["b"], ["C#", "b"], ["C#"]]),
        (["a#b", "a", "a#c"], [["a", "b"], ["a"], ["a", "c"]]),
        (["[a, b c]", "[a]", "[]", ""], [["a", "b c"], ["a"], []]),
        (["{'choices': ['a', 'b']}", "a"], [["a", "b"], ["a"]]),
        (['[{"taxonomy": [["a", "b"]]}]', '[{"rating": 4}]'], ["a > b", "4"]),
        (["__label__a __label__b", "__label__a", ""], [["a", "b"], ["a"]]),
        (["C#", "C", "F#", "#a", "a"], None),
        (["FOOD#PRICE", "FOOD#TASTE", "SERVICE#SPEED", "FOOD"], None),
        (["bug", "bug#1", "bug#2"], None),
    ],
)
def test_labels_joined_in_a_cell(save, cells, expected):
    assert answers(save, cells) == (expected or cells)


def test_a_model_whose_labels_kept_fasttexts_prefix_meets_them(save):
    known, path = ("__label__a", "__label__b"), save("text,label\np q,__label__b\n")
    dataset = load_labelled(path, None, Reading(), Schema(), known, SINGLE_LABEL)
    assert (dataset.targets.labels, dataset.targets.answers()) == (known, ["__label__b"])


def test_a_mostly_blank_sheet_is_refused(save):
    with pytest.raises(SortalError, match=r"3 of 5 rows have an empty label cell.*write \[\]"):
        answers(save, ["a;b", "a", "", "", ""], label_separator=";")
    reading = Reading(label_separator=";")
    table = read_files([save("text,label\np,a;b\nq,\nr,\n")], reading)
    with pytest.raises(SortalError, match="2 of 3 rows"):
        ShardCounts.take(table, reading, Schema())[0].finish(Schema(), flat=True)
    assert len(answers(save, ["a;b", "a", "[]", "[]", ""], label_separator=";")) == 5


def test_labels_that_differ_only_in_type_get_a_notice():
    [caution] = load_training(TEXTS[:3], [0, "0", 1]).cautions
    assert caution.message == "Kept apart, though only the type differs: 0 and '0'"


def test_another_quote_mark(save, monkeypatch):
    rows = [(f'it\'s; "{n}"\nand more', "ab"[n % 2]) for n in range(40)]
    path = save(written([("text", "label"), *rows], delimiter=";", quotechar="'"))
    with pytest.raises(SortalError, match="--quote"):
        load_training(save("text;label\n'p; q';a\nr s;b\n", "b.csv"))
    reading = Reading(quote="'")
    assert read_files([path], reading).frame.rows() == rows
    monkeypatch.setattr(shards, "SHARD_BYTES", 100)
    parts = shards.map_shards(map, lambda _, t: t.frame.rows(), shards.shards_of(path, reading))
    assert [row for part in parts for row in part] == rows
    plain = save('text,label\n"p q",a\n')
    assert read_files([plain], Reading(quote="none")).frame.rows() == [('"p q"', "a")]
    with pytest.raises(SortalError, match="takes one mark"):
        read_files([plain], Reading(quote="single"))


def schema_of(cells):
    columns = {"text": TEXTS[:2], "label": ["a", "b"], "x": cells}
    return load_training(columns, reading=Reading(extra=("x",))).schema


def numbers(schema, cells, **options):
    columns = {"text": TEXTS[: len(cells)], "x": cells}
    return load_inputs(columns, schema, Reading(**options)).numbers["x"].tolist()


@pytest.mark.parametrize(
    ("trained", "cells", "values"),
    [
        (["1,5", "2"], ["1.875", "1,875", "12.5", 1.875], [1875, 1.875, 12.5, 1.875]),
        (["1.5", "2"], ["1.875", "1,875", "12,50", 1.875], [1.875, 1875, 12.5, 1.875]),
        ([1.5, 2.0], ["1.875", "12,50"], [1.875, 12.5]),
        (["31/01/2024"] * 2, ["01/02/2024", "01/31/2024", "45000"], [45323, 45322, 45000]),
        (["01/31/2024"] * 2, ["01/02/2024", "31/01/2024"], [45293, 45322]),
        ([45000, 45001], ["2024-01-31", "45000"], [45322, 45000]),
    ],
)
def test_a_cell_is_read_by_itself_and_the_model_alone(trained, cells, values):
    schema = schema_of(trained)
    assert numbers(schema, cells) == [numbers(schema, [cell])[0] for cell in cells] == values


def test_what_the_model_cannot_settle_is_refused_whatever_is_beside_it():
    for trained, cells, message in [
        ([1.5, 2.0], ["1,875", "12,50"], "--decimal-comma"),
        (["2024-01-31"] * 2, ["01/02/2024", "31/01/2024"], "--day-first"),
        (["5 kg", "6"], ["7 g"], "another unit than 'kg'"),
        (["5", "6"], ["2024-01-31"], "not a number"),
    ]:
        with pytest.raises(SortalError, match=message):
            numbers(schema_of(trained), cells)
    assert numbers(schema_of(["1,5", "2"]), ["1.875"], decimal_comma=False) == [1.875]


def test_only_an_ambiguous_cell_among_others_of_another_notation_gets_a_notice(caplog):
    schema = schema_of(["31/01/2024"] * 2)
    numbers(schema, ["01/02/2024", "30/01/2024", ""])
    numbers(schema, ["01/30/2024", "01/01/2024", ""])
    assert not caplog.messages
    numbers(schema, ["01/02/2024", "01/30/2024"])
    assert caplog.messages[0].endswith("pass --month-first")


def test_a_model_without_notations_reads_the_column_as_a_whole():
    older = replace(schema_of(["1.5", "2"]), notations=(), units=())
    assert numbers(older, ["1.875", "12,50", 1.875]) == [1875, 12.5, 1.875]


def test_a_typed_number_stays_one_beside_a_file_of_text(save):
    paths = [save('text,x\np,"12,50"\n'), save('{"text": "q", "x": 1.875}', "a.jsonl")]
    frame = read_files(paths, Reading()).frame
    assert load_inputs(frame, schema_of(["1,5", "2"])).numbers["x"].tolist() == [12.5, 1.875]


def test_a_saved_and_served_model_remembers_the_notation(tmp_path):
    columns = {"text": TEXTS, "label": ["low", "high"] * 20, "x": ["1,5", "2.000,5"] * 20}
    sortal.train(columns, extra="x", effort="quick").save(tmp_path / "m.sortal")
    served = Served(sortal.load(tmp_path / "m.sortal").fitted)
    rows = [{"text": "where is my parcel", "x": x} for x in (1.875, "12,50", "1.875")]
    alone = [served.predict([row]).predicted[0] for row in rows]
    assert list(served.predict(rows).predicted) == alone == ["low", "low", "high"]
