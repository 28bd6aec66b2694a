"""Writes Excel workbooks in which text stays text."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import xlsxwriter

from sortal.errors import SortalError
from sortal.tables.cells import spelled
from sortal.tables.wording import quoted

_ROWS, _COLUMNS, _CHARACTERS = 1_048_576, 16_384, 32_767
_ADVICE = "Write .csv, .jsonl or .parquet instead."


def write_workbook(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with TemporaryDirectory(prefix=".sortal-", dir=path.parent) as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        workbook = xlsxwriter.Workbook(path, options)
        sheet = _Sheet(workbook)
        try:
            for frame in frames:
                if not sheet.rows:
                    sheet.append(frame.columns, frame.columns)
                names = frame.columns
                for values in frame.iter_rows():
                    sheet.append(values, names)
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            sheet.cells.row_data_fh.close()


class _Sheet:
    def __init__(self, workbook: Any) -> None:
        self.rows = 0
        self.cells = workbook.add_worksheet()
        self.cells.freeze_panes(1, 0)
        self._formats = {
            datetime.date: workbook.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.datetime: workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        self._plain = workbook.add_format()

    def append(self, values: Sequence[Any], names: Sequence[str]) -> None:
        if self.rows >= _ROWS or len(values) > _COLUMNS:
            raise SortalError(f"A sheet holds {_ROWS:,} rows of {_COLUMNS:,} columns. {_ADVICE}")
        for column, value in enumerate(values):
            kind = type(value)
            if kind is bool:
                self.cells.write_boolean(self.rows, column, value)
            elif (kind is int and abs(value) < 10**15) or (kind is float and math.isfinite(value)):
                self.cells.write_number(self.rows, column, value)
            elif kind in self._formats and value.year > 1900 and not getattr(value, "tzinfo", None):
                self.cells.write_datetime(self.rows, column, value, self._formats[kind])
            elif text := spelled(value):
                self._write_text(column, text, names[column])
        self.rows += 1

    def _write_text(self, column: int, text: str, name: str) -> None:
        if len(text) > _CHARACTERS:
            raise SortalError(
                f"Row {self.rows + 1} has {len(text):,} characters in the column {quoted(name)}, "
                f"and an Excel cell holds {_CHARACTERS:,}. {_ADVICE}"
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # xlsxwriter takes this for its own markup, and would write it unescaped.
            self.cells.write_rich_string(self.rows, column, text[:1], self._plain, text[1:])
        else:
            self.cells.write_string(self.rows, column, text)
