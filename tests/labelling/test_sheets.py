"""`sortal label --next` writes a sheet, and the same command reads it back."""

import json
import zipfile
from pathlib import Path

import pytest
import xlsxwriter

from sortal.tables.loading import load_rows, load_training

pytestmark = pytest.mark.usefixtures("coach")
COMMAND = "label", "inbox.csv", "--names", "names.txt", "-o"
HEADER = ["text", "label", "sortal_suggestion", "sortal_pick", "sortal_by"]


def fill_in(path, *labels, other_sheet=False):
    """Saves the rows last first, as a person who sorted them would."""
    cells = [list(row) for row in load_rows(path).rows()]
    for row, label in zip(cells, labels, strict=False):
        row[1] = label
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for place, row in enumerate([HEADER, *cells[::-1]]):
            sheet.write_row(place, 0, row)
        if other_sheet:
            book.add_worksheet().write(0, 0, "my notes")


def test_a_sheet_keeps_answers_and_unanswered_rows_and_gains_the_next(cli):
    first = cli(*COMMAND, "batch.xlsx", "--next", 3)
    assert "Added 3 rows to batch.xlsx.\nFill in its label column" in first.out
    assert load_rows("batch.xlsx").rows()[1:] == [
        ("text 1", None, "billing", "chosen", None),
        ("text 2", None, None, "random", None),
    ]
    fill_in("batch.xlsx", "Billing ", None, "lost parcel")
    second = cli(*COMMAND, "batch.xlsx", "--next", 2)
    assert "2 texts labelled, 1 drawn at random; 3 waiting for a label." in second.out
    assert (
        "To train: sortal train batch.xlsx --names names.txt --unlabelled inbox.csv" in second.out
    )
    assert load_rows("batch.xlsx")["text", "label", "sortal_by"].rows() == [
        ("text 2", "lost parcel", "person"),
        ("text 1", None, None),
        ("text 0", "billing", "person"),
        ("text 3", None, None),
        ("text 4", None, None),
    ]
    dataset = load_training("batch.xlsx")
    assert dataset.random.tolist() == [True, False]
    assert [caution.kind for caution in dataset.cautions] == ["rows_left_out"]
    last = json.loads(cli(*COMMAND, "batch.xlsx", "--next", 99, "--json").out)
    assert (last["added"], last["waiting"], last["answered"]) == (7, 10, 2)


def test_the_drop_down_holds_a_long_list_as_text(cli):
    Path("names.txt").write_text("".join(f"=a long name, {n}\n" for n in range(300)))
    assert cli(*COMMAND, "batch.xlsx", "--next", 3).status == 0
    with zipfile.ZipFile("batch.xlsx") as book:
        sheet, choices = (book.read(f"xl/worksheets/sheet{n}.xml").decode() for n in (1, 2))
        assert "=a long name, 299" in book.read("xl/sharedStrings.xml").decode()
    assert 'sqref="B2:B1048576"><formula1>sortal_choices!$A$1:$A$300<' in sheet
    assert "<f>" not in sheet + choices


@pytest.mark.parametrize(
    ("label", "other_sheet", "message"),
    [
        ("biling", False, "unknown label in 1 row (line 4): 'biling' is not one of the labels"),
        ("billing", True, "has other sheets"),
    ],
)
def test_a_sheet_that_cannot_be_taken_in_is_left_as_it_is(cli, label, other_sheet, message):
    cli(*COMMAND, "batch.xlsx", "--next", 3)
    fill_in("batch.xlsx", label, "billing", other_sheet=other_sheet)
    before = Path("batch.xlsx").read_bytes()
    outcome = cli(*COMMAND, "batch.xlsx", "--next", 3)
    assert (outcome.status, Path("batch.xlsx").read_bytes()) == (2, before)
    assert message in outcome.err


def test_a_csv_sheet_runs_no_formula_and_without_names_takes_any_label(cli, rows):
    Path("inbox.txt").write_text("=cmd and more\nsecond text\nthird text\n")
    cli("label", "inbox.txt", "-o", "out.csv", "--next", 2)
    assert rows() == [
        HEADER,
        *([t, "", "", "chosen", ""] for t in ("'=cmd and more", "second text")),
    ]
    Path("out.csv").write_text(Path("out.csv").read_text().replace("more,", "more,a | B"))
    cli("label", "inbox.txt", "-o", "out.csv", "--next", 2)
    assert [row[:2] for row in rows()[1:]] == [
        ["'=cmd and more", "a|B"],
        ["second text", ""],
        ["third text", ""],
    ]


def test_a_text_too_long_for_a_cell_is_not_put_in_a_workbook(cli):
    Path("inbox.csv").write_text(f"text\n{'long ' * 7000}\na short one\n")
    cli(*COMMAND, "batch.xlsx", "--next", 2)
    assert load_rows("batch.xlsx")["text"].to_list() == ["a short one"]


@pytest.mark.parametrize("flags", [["--json"], ["--next", 1, "--port", 0]])
def test_a_flag_that_would_do_nothing_is_refused(cli, flags):
    assert cli(*COMMAND, "out.csv", *flags).status == 2


def test_the_page_is_given_the_open_labeller(cli, monkeypatch, rows):
    def run(labeller, port, announce):
        announce(f"http://127.0.0.1:{port}/")
        labeller.record(labeller.questions()[0], "billing")

    monkeypatch.setattr(pytest.importorskip("sortal.server.labelling"), "run", run)
    assert cli(*COMMAND, "out.csv", "--port", 9).out.startswith("Open http://127.0.0.1:9/\n")
    assert cli(*COMMAND, "out.csv").out.startswith("1 text labelled, 0 drawn at random.\n")
    assert [row[0] for row in rows()[1:]] == ["text 0", "text 1"]
