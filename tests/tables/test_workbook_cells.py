import numpy as np
import pytest
import xlsxwriter

from sortal.errors import SortalError
from sortal.tables.cells import as_text
from sortal.tables.formats import source
from sortal.tables.loading import Reading, load_rows, load_training
from sortal.tables.output.writing import write_table

ERRORS = ["#NAME?", "#N/A", "#DIV/0!", "#REF!", "#NUM!", "#NULL!", "#VALUE!"]


@pytest.fixture
def workbook(tmp_path):
    def workbook(**columns):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            for place, (name, cells) in enumerate(columns.items(), 1):
                for row, cell in enumerate([name, *cells]):
                    if cell in ERRORS:
                        sheet.write_formula(row, place, "=- a", None, cell)
                    else:
                        sheet.write(row, place, cell)
        return tmp_path / "a.xlsx"

    return workbook


def test_numbers_among_texts_keep_their_digits(workbook):
    numbers = {1.23456789e-10: "1.23456789e-10", 0.1234567890123: "0.1234567890123", 5: "5"}
    numbers |= {123456789.12: "123456789.12", -5e-13: "-5e-13", True: "true"}
    texts = ["a", "NA", "1.50", "007", "12345678901234567890", "1234567.10", "1e3", "nan"]
    cells = [*numbers, *texts]
    frame = load_rows(workbook(text=["a b"] * len(cells), mixed=cells))
    assert as_text(frame["mixed"]).to_list() == [*numbers.values(), *texts]


@pytest.mark.parametrize("block", [100, 1 << 18])
def test_error_cells_are_kept(workbook, monkeypatch, block):
    monkeypatch.setattr(source, "_BLOCK_BYTES", block)
    texts = ['<c t="e">', *ERRORS]
    frame = load_rows(workbook(text=texts, ratio=[1e-12, *ERRORS], n=range(8)))
    assert frame.rows() == list(zip(texts, [1e-12, *ERRORS], range(8), strict=True))


def test_a_cell_is_measured_as_excel_does(tmp_path):
    fits = ["é" * 32_767, "😀" * 16_383 + "a"]
    write_table({"text": fits}, tmp_path / "a.xlsx")
    assert load_rows(tmp_path / "a.xlsx")["text"].to_list() == fits
    with pytest.raises(SortalError, match=r"32,768 characters \(an emoji counts as two"):
        write_table({"text": ["😀" * 16_384]}, tmp_path / "a.xlsx")


def test_an_error_is_no_text_or_label(workbook, pairs):
    path = workbook(text=["a b", "#NAME?", "c d", "#1 e"], label=["x", "y", "#N/A", "y"])
    assert pairs(load_training(path)) == [("a b", "x"), ("#1 e", "y")]


@pytest.mark.parametrize(("other", "value"), [("#N/A", np.nan), ("-", np.nan), ("1.875", 1875)])
def test_a_number_among_other_cells_has_no_notation(workbook, other, value):
    path = workbook(text=["a b"] * 3, label=["x", "y", "x"], price=[1.875, 2, other])
    dataset = load_training(path, reading=Reading(extra=("price",), decimal_comma=True))
    np.testing.assert_array_equal(dataset.inputs.numbers["price"], [1.875, 2, value])


def test_an_error_among_fractions_is_no_label(workbook, pairs):
    path = workbook(text=["a b", "c d", "e f"], label=[0.5, "#N/A", 1])
    assert pairs(load_training(path)) == [("a b", "0.5"), ("e f", "1")]
