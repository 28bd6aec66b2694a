"""Files and calls as other tools and hurried people make them."""

import datetime
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sortal
from sortal.errors import SortalError
from sortal.tables.dataset import Schema
from sortal.tables.formats.source import Source
from sortal.tables.loading import Reading, load_inputs, load_labelled, load_rows, load_training
from sortal.tables.output.streaming import rewrite
from sortal.task import SINGLE_LABEL

POLISH = "Nie mogę się zalogować, hasło jest błędne. Proszę o źle naliczoną płatność"
CZECH = "Nemůžu se přihlásit, špatné heslo. Prosím o vrácení peněz za zboží"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, encoding) for text in (POLISH, CZECH) for encoding in ("iso8859-2", "cp1250")),
        ("Не могу войти в систему. Верните деньги за заказ", "iso8859-5"),
        ("Je n’ai pas reçu ma commande à 5 €", "cp1252"),
    ],
)
def test_latin_2_is_told_from_its_windows_cousin(save, text, encoding):
    path = save(f"text;label\n{text};a\n".encode(encoding))
    assert load_rows(path).rows() == [(text, "a")]


@pytest.mark.parametrize("blank", ["\n", "\r\n", " \n"])
@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.csv", ["text,label", "p q,a", "r s,b"]),
        ("a.csv", ["text,label", '"p q,a', "r s,b"]),
        ("a.jsonl", ["", '{"text": "p q", "label": "a"}', '{"text": "r s", "label": "b"}']),
        ("a.txt", ["", "__label__a p q", "__label__b r s"]),
    ],
)
def test_blank_lines_are_passed_over_in_runs(save, monkeypatch, name, lines, blank):
    reads, read = [], Source.read_line_bytes
    monkeypatch.setattr(Source, "read_line_bytes", lambda *args: reads.append(1) or read(*args))
    header, first, second = lines
    path = save(f"{blank * 1000}{header}\n{first}\n{blank * 100_000}{second}\n", name)
    dataset = load_training(path)
    assert dataset.origins.lines.tolist() == [1002, 101_003]
    assert dataset.targets.labels == ("a", "b")
    assert len(reads) < 1000


def test_a_long_blank_start_is_not_called_empty(save):
    with pytest.raises(SortalError, match="Delete the blank lines"):
        load_rows(save("\n" * 70_000 + "text,label\np q,a\n"))


def test_old_mac_line_ends_around_a_cell_with_a_line_feed(save):
    assert load_rows(save('text,label\r"p\nq",a\rr s,b\r')).rows() == [("p\nq", "a"), ("r s", "b")]


def test_a_stray_return_in_the_first_line_ends_no_line(save):
    assert load_rows(save("p\rq\nr s\nt u\n", "a.txt")).height == 3


def test_extra_columns_do_not_hide_an_empty_text_column(save):
    with pytest.raises(SortalError, match="no text in the column 'text'"):
        load_training(save("text,label,size\n,a,1\n,b,2\n"), reading=Reading(extra=("size",)))


@pytest.mark.parametrize("write", [str, json.dumps, lambda labels: str(np.array(labels))])
@pytest.mark.parametrize("names", [["a, b", "it's é"], [1, 20]])
def test_lists_saved_as_text_are_lists(save, write, names):
    cells = [write(names), write(names[:1]), write([]), ""]
    path = save(pd.DataFrame({"text": list("pqrs"), "label": cells}).to_csv(index=False))
    targets = load_training(path).targets
    assert targets.labels == tuple(map(str, names))
    assert targets.values.tolist() == [[True, True], [True, False], [False, False]]


def test_a_list_may_be_corrected_by_hand(save):
    path = save("text,label\np q,['a']\nq r,['b']\nr s,a|b\n")
    targets = load_training(path, reading=Reading(label_separator="|")).targets
    assert targets.values.tolist() == [[True, False], [False, True], [True, True]]


def test_a_label_in_brackets_is_no_list(save):
    dataset = load_training(save("text,label\np q,[urgent]\nr s,[1]\n"))
    assert dataset.targets.labels == ("[1]", "[urgent]")


def test_whole_numbers_meet_however_they_are_written(save):
    def codes(known, *data):
        return load_labelled(
            *data, Reading(), Schema(), known, SINGLE_LABEL
        ).targets.values.tolist()

    path = save("text,label\np q,1.0\nq r,2\nr s,1\ns t,01\n")
    assert codes(("1", "2.0"), path, None) == [0, 1, 0, 2]
    assert codes(("1", "1.0", "2"), path, None) == [1, 2, 0, 3]
    assert codes(("1", "2"), ["p", "q"], [2.0, 1.0]) == [1, 0]
    assert codes(("false", "true"), ["p", "q"], [True, False]) == [1, 0]
    assert (
        load_training(path).cautions[0].message
        == "Kept apart, though only a final .0 differs: '1.0'"
    )


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_nested_fields(tmp_path, rows, pairs, name):
    path = tmp_path / name
    frame = pl.DataFrame([{"data": {"Text": t}, "meta": {"a": {"to": to}}} for t, to in rows])
    (frame.write_ndjson if name == "a.jsonl" else frame.write_parquet)(path)
    with pytest.raises(SortalError, match=r"holds objects.* --text data\.Text"):
        load_training(path)
    dataset = load_training(path, reading=Reading(text=("data.text",), label=("meta.a.to",)))
    assert pairs(dataset) == rows
    assert list(load_inputs(path, dataset.schema).texts) == [text for text, _ in rows]
    with pytest.raises(SortalError, match=r"no column 'data\.txt'"):
        load_training(path, reading=Reading(text=("data.txt",)))


@pytest.mark.parametrize("columns", [["text", "label"], None])
@pytest.mark.parametrize("orient", ["split", "table", "columns"])
def test_json_as_pandas_orients_it(save, rows, pairs, orient, columns):
    frame = pd.DataFrame(rows, columns=columns)
    assert pairs(load_training(save(frame.to_json(orient=orient), "a.json"))) == rows


def test_json_with_a_row_under_each_number(save, rows, pairs):
    content = pd.DataFrame(rows, columns=["text", "label"]).to_json(orient="index")
    assert pairs(load_training(save(content, "a.json"))) == rows


def test_excel_days_have_no_time(tmp_path):
    days = [datetime.date(2024, 1, day) for day in (1, 2)]
    pl.DataFrame({"text": ["p q", "r s"], "label": days}).write_excel(tmp_path / "a.xlsx")
    assert load_training(tmp_path / "a.xlsx").targets.labels == ("2024-01-01", "2024-01-02")


def test_a_far_off_cell_is_seen_whatever_the_order_of_its_attributes(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        book.writestr("xl/worksheets/sheet1.xml", "<c t='n' r='XFD1048576'><v>1</v></c>")
    with pytest.raises(SortalError, match="stray cells"):
        load_rows(tmp_path / "a.xlsx")


def test_a_web_page_named_as_a_workbook(save):
    with pytest.raises(SortalError, match="web page"):
        load_rows(save("<table><tr><td>text</td></tr></table>", "a.xls"))


def test_typed_lines_say_which_columns_they_lack(stdin, capsys):
    stdin(b"win now\n")
    notices, schema = [], Schema(("text",), categories=("sender",))
    rewrite([], None, schema, Reading(), lambda inputs: {}, "m", notify=notices.append)
    assert notices == ["Taken as missing: sender. To give them, pass a table."]


def test_swapped_arguments_are_not_scored():
    texts = [f"text {number}" for number in range(20)]
    with pytest.raises(SortalError, match="texts first"):
        load_labelled(["a", "b"] * 10, texts, Reading(), Schema(), ("a", "b"), SINGLE_LABEL)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seed": "1"}, "seed= takes a whole number"),
        ({"threads": 1.5}, "threads= takes a whole number"),
        ({"accept_precision": "0.9"}, "accept_precision= takes a number"),
        ({"balance": "no"}, "balance= takes True or False"),
        ({"group": np.arange(12)}, "group= takes the name of a column"),
        ({"label_separator": 1}, "label_separator= takes a string"),
        ({"test": 0.2}, "not a share"),
        ({"labels": "label"}, "pass label='label'"),
    ],
)
def test_slips_in_keywords(rows, keywords, message):
    with pytest.raises(SortalError, match=message):
        sortal.train(pd.DataFrame(rows, columns=["text", "label"]), **keywords)


def test_pairs_in_lists(rows):
    texts, labels = zip(*rows, strict=True)
    assert sortal.train(texts, labels, effort="quick", test=[texts, labels]).test.rows == 12
    with pytest.raises(SortalError, match="two arguments"):
        sortal.train(rows)
