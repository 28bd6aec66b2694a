import datetime
import json
from email.message import EmailMessage
from pathlib import Path

import msgspec
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from sortal.errors import SortalError
from sortal.tables.loading import Reading, load_rows, load_training

SHARED = Path(__file__).parents[3] / "shared"


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d/m/yy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                    sheet.write_row(number, 0, row)
        return tmp_path / "a.xlsx"

    return workbook


@pytest.mark.parametrize("name", ["a.json", "a"])
@pytest.mark.parametrize(
    "dump",
    [
        lambda frame: frame.to_json(),
        lambda frame: frame.to_json(orient="records", indent=2),
        lambda frame: frame.to_json(orient="records", lines=True),
        lambda frame: json.dumps(frame.to_dict("list")),
        lambda frame: json.dumps({"count": 12, "rows": frame.to_dict("records")}, indent=1),
    ],
)
def test_json_layouts(rows, save, pairs, dump, name):
    content = dump(pd.DataFrame(rows, columns=["text", "label"]))
    assert pairs(load_training(save("\ufeff" + content, name))) == rows


def test_json_labels_are_text_whatever_their_type(save, pairs):
    labels = ["7", '"007"', "true", "1.5", '"NA"', "1" + "0" * 20]
    content = "\n\n".join(f'{{"text": "cut \\ud83d", "label": {label}}}' for label in labels)
    dataset = load_training(save(content, "a.jsonl"))
    assert pairs(dataset) == [("cut ?", label.strip('"')) for label in labels]
    assert dataset.origins.lines.tolist() == [1, 3, 5, 7, 9, 11]


def test_json_label_may_be_a_list_in_some_rows(save):
    content = '{"text": "a", "label": "x"}\n{"text": "b", "label": ["X", 2]}\n'
    targets = load_training(save(content, "a.jsonl")).targets
    assert targets.labels == ("2", "X")
    assert targets.values.tolist() == [[False, True], [True, True]]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ('{"text": "a"}\n{"text": }\n', "a.jsonl", "line 2: it is not valid JSON"),
        ('{"text": "a"}\n5\n', "a.jsonl", "line 2: each row must be an object"),
        ('{"a": ' + "[" * 150 + "]" * 150 + "}", "a.jsonl", "nested over the limit"),
        ("\xa0\n", "a.jsonl", "no rows"),
        ("[" * 100_000, "a.json", "nested over the limit"),
        ("PAR1 and no more", "a.parquet", "damaged"),
        (b"PK\x03\x04 and no more", "a.xlsx", "not a workbook"),
    ],
    ids=range(7),
)
def test_damaged_files(save, content, name, message):
    with pytest.raises(SortalError, match=message):
        load_training(save(content, name))


def test_parquet_labels_are_text(tmp_path, pairs):
    pl.DataFrame({"text": ["a", "b"], "label": [1.0, 2.5]}).write_parquet(tmp_path / "a[1].parquet")
    assert pairs(load_training(tmp_path / "a[1].parquet")) == [("a", "1"), ("b", "2.5")]


def test_fasttext(save, pairs):
    single = load_training(save("__label__a one, two\n\nthree __label__b\nbare\n", "a.txt"))
    assert pairs(single) == [("one, two", "a"), ("three", "b")]
    assert single.cautions[0].message == "Left out 1: 1 without a label (line 4)"
    multi = load_training(save("__label__a __label__b one\n__label__b\ttwo\n", "a.txt"))
    assert multi.targets.values.tolist() == [[True, True], [False, True]]


def test_excel_keeps_types_and_row_numbers(workbook, capfd):
    day = datetime.datetime(2024, 3, 1, 12)
    body = [[None, 1, day, None, "a b", 7], [None, 2, day, None, "c d", "NA"]]
    path = workbook(S=[[], [None, "Export"], [None, "id", "day", None, "text", "label"], *body])
    assert load_rows(path).rows() == [(1, day, None, "a b", "7"), (2, day, None, "c d", "NA")]
    assert load_training(path).origins.lines.tolist() == [4, 5]
    assert not capfd.readouterr().err


def test_a_time_of_day_in_excel_gains_no_date(workbook):
    path = workbook(S=[["text", "at"], ["a b", datetime.time(9)], ["c d", datetime.time(17, 30)]])
    assert load_rows(path)["at"].to_list() == [datetime.time(9), datetime.time(17, 30)]


def test_excel_sheets(workbook, rows, pairs):
    table = [("text", "label"), *rows]
    assert pairs(load_training(workbook(Notes=[["Read me"]], Empty=[], Data=table))) == rows
    path = workbook(May=table[:5], June=table)
    assert pairs(load_training(path, reading=Reading(sheet="june"))) == rows
    with pytest.raises(SortalError, match="--sheet May or --sheet June"):
        load_training(path)
    with pytest.raises(SortalError, match="no sheet 'July'"):
        load_training(path, reading=Reading(sheet="July"))


def test_excel_with_a_far_off_cell(workbook):
    with pytest.raises(SortalError, match="stray cells"):
        load_training(workbook(S={0: ["text", "label"], 1_000_000: [None] * 16_000 + ["x"]}))


def test_folder_of_texts(save, tmp_path, pairs):
    save("first", "a/1.txt")
    save("déjà vu".encode("utf-16"), "b/inner/2.txt")
    save(b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "b/photo.png")
    save("hidden", "b/.DS_Store")
    dataset = load_training(tmp_path)
    assert pairs(dataset) == [("first", "a"), ("déjà vu", "b")]
    assert dataset.cautions[0].message == f"Left out 1: 1 without text ({tmp_path / 'b/photo.png'})"


def test_folder_of_mail(save, tmp_path, pairs):
    message = EmailMessage()
    message["Subject"], message["From"] = "Reçu", "Ann <Ann@Example.org>"
    message.set_content("payé", charset="latin-1")
    message.add_attachment(b"1", maintype="image", subtype="png", filename="a.png")
    save(message.as_bytes(), "a/1.eml")
    html = "<style>p {}</style><p>R&amp;<b>D</b></p><p>café</p>"
    save(f"Subject: Hi\nContent-Type: text/html\n\n{html}", "b/2.eml")
    dataset = load_training(tmp_path, reading=Reading(extra=("sender", "attachments")))
    assert pairs(dataset) == [("Reçu\npayé\n", "a"), ("Hi\nR&D café", "b")]
    assert list(dataset.inputs.categories["sender"]) == ["ann@example.org", ""]
    assert dataset.inputs.numbers["attachments"].tolist() == [1, 0]


def test_several_files(save, pairs):
    first = save("text,label\na,1\n,1\n", "a.csv")
    second = save('{"Label": 2, "Text": "b", "more": [1]}\n', "b.jsonl")
    dataset = load_training([first, second])
    assert pairs(dataset) == [("a", "1"), ("b", "2")]
    assert dataset.origins.rows.tolist() == [0, 2]
    assert dataset.cautions[0].message == f"Left out 1: 1 without text ({first} line 3)"
    with pytest.raises(SortalError, match=r"no column 'text' in .*c\.csv"):
        load_training([first, save("body,label\nc,2\n", "c.csv")])
    with pytest.raises(SortalError, match="no file"):
        load_training([first, "absent.csv"])


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
def test_awkward_files():
    for case in json.loads((SHARED / "cases/cases.json").read_text(encoding="utf-8")):
        path = SHARED / "cases" / case["file"]
        if case["expect"] == "refuses":
            with pytest.raises(SortalError, match=case["message_names"]):
                load_training(path)
        else:
            dataset = load_training(path)
            assert (len(dataset), list(dataset.targets.labels)) == (case["rows"], case["labels"])


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
@pytest.mark.parametrize(("name", "count"), [("SMSSpamCollection", 5_574), ("spam.csv", 5_572)])
def test_sms_files_are_whole(name, count):
    dataset = load_training(SHARED / "data/sms" / name)
    assert (len(dataset), dataset.targets.labels) == (count, ("ham", "spam"))


VALUES = ['"a"', '"\\"\\\\u"', '"\\ud83d"', '"\\ud83d\\ude00"', '"\t"', '"7"', "7", "1.5", "1e999"]
VALUES += [str(2**63), "true", "null", "NaN", "[]", '["a", "b"]', '["a" "b"]', "[1]", "{}", "01"]
VALUES += [str(10**30 + 1), str(-(2**63) - 1), "-0", "-0.0", "1E2", "1e-999", "0.1" + "3" * 30]


@pytest.mark.parametrize("usual", ['"a"', "7", "1.5", "true", '["a"]'])
def test_both_json_parsers_agree(save, monkeypatch, usual):
    def outcome(late):
        lines = [f'{{"text": "a", "x": {value}}}\n' for value in [usual, late]]
        try:
            return repr(load_rows(save("".join(lines), "a.jsonl"))["x"].to_list())
        except SortalError as error:
            return str(error)

    fast, refusing = list(map(outcome, VALUES)), msgspec.json.Decoder(None)
    monkeypatch.setattr(msgspec.json, "Decoder", lambda kind: refusing)
    assert list(map(outcome, VALUES)) == fast


def test_a_folder_of_splits_is_pointed_out(save, tmp_path):
    for name in ("train/a", "train/b", "test/a"):
        save("some text", f"{name}/1.txt")
    assert load_training(tmp_path).cautions[0].message.endswith(f"pass {tmp_path / 'train'}")


ALTERNATIVES = "Content-Type: multipart/alternative; boundary=x\n\n"


@pytest.mark.parametrize(
    ("before", "rest"),
    [
        ("\ufeff", "\ncafé"),
        ("\r\n", "Content-Type: text/plain; charset=unknown-8bit\n\ncafé"),
        ("", f"{ALTERNATIVES}café"),
        ("", f"{ALTERNATIVES}--x\n\n \n--x\nContent-Type: text/html\n\n<p>café</p>\n--x--"),
    ],
    ids=["byte-order mark", "blank first line", "no parts", "blank plain part"],
)
def test_untidy_mail(save, before, rest):
    path = save(f"{before}From: Lee, Ann <ann@example.org>\nSubject: Hi\n{rest}", "a.eml")
    assert load_rows(path).row(0)[1:4] == ("Hi", "café", "ann@example.org")
