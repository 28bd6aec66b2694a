"""Writes Excel workbooks in which text stays text.

xlsxwriter makes an empty workbook. polars spells its rows, which is far quicker than cell by cell.
"""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name, xl_range_abs

from sortal.errors import SortalError
from sortal.tables import limits
from sortal.tables.cells import as_text, day_numbers
from sortal.tables.names import CHOICES_SHEET
from sortal.tables.wording import quoted

_ROWS, _COLUMNS = 1_048_576, 16_384
_TEXT_WIDTH, _WIDTH = 90, 24  # in characters
_ADVICE = "Write .csv, .jsonl or .parquet instead."
_SHEET = "xl/worksheets/sheet1.xml"
_FORBIDDEN = map(chr, [*range(9), *range(11, 32), 0xFFFE, 0xFFFF])
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {c: f"_x{ord(c):04X}_" for c in _FORBIDDEN}


def write_workbook(
    frames: Iterable[pl.DataFrame], path: Path, choices: Mapping[str, Sequence[str]]
) -> None:
    """Writes the frames, of which the first is the header. `choices` makes it a form to fill in."""
    header = next(frames := iter(frames))
    wrapping = {"default_format_properties": {"text_wrap": True, "valign": "top"}}
    options = {"in_memory": True} | (wrapping if choices else {})
    with xlsxwriter.Workbook(empty := io.BytesIO(), options) as workbook:
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        for row, style in enumerate(("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")):  # styles 1 and 2
            sheet.write_blank(row, 0, None, workbook.add_format({"num_format": style}))
        if choices:
            _add_drop_downs(workbook, sheet, header.row(0), choices)
    packed = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with packed, zipfile.ZipFile(empty) as parts:
        for name in sorted(set(parts.namelist()) - {_SHEET}):
            packed.writestr(name, parts.read(name))
        xml = parts.read(_SHEET).replace(b'<dimension ref="A1:A2"/>', b"")
        with packed.open(_SHEET, "w") as cells:
            size = cells.write(b"".join(xml.partition(b"<sheetData>")[:2]))
            for rows in _rows(chain([header], frames)):
                if (size := size + len(rows)) > limits.WORKBOOK_BYTES:
                    raise SortalError(f"The sheet would unpack to over 2 GB. {_ADVICE}")
                cells.write(rows)
            cells.write(b"".join(xml.partition(b"</sheetData>")[1:]))


def _add_drop_downs(
    workbook: Any, sheet: Any, header: Sequence[str], choices: Mapping[str, Sequence[str]]
) -> None:
    """The values lie on a hidden sheet, since a list inside the rule holds only 255 characters."""
    lists, first = workbook.add_worksheet(CHOICES_SHEET), min(map(header.index, choices))
    lists.hide()
    sheet.set_column(0, max(first - 1, 0), _TEXT_WIDTH // max(first, 1))
    sheet.set_column(first, len(header) - 1, _WIDTH)
    for place, (name, values) in enumerate(choices.items()):
        for row, value in enumerate(values):
            lists.write_string(row, place, value)
        if values:
            source = f"={CHOICES_SHEET}!{xl_range_abs(0, place, len(values) - 1, place)}"
            # Only a warning, so that a person can still type several values or a new one.
            rule = {"validate": "list", "source": source, "error_type": "warning"}
            sheet.data_validation(1, header.index(name), _ROWS - 1, header.index(name), rule)


def _rows(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    done, row = 0, pl.col("row").cast(pl.String)
    for frame in frames:
        if done + frame.height > _ROWS or frame.width > _COLUMNS:
            raise SortalError(f"A sheet holds {_ROWS:,} rows of {_COLUMNS:,} columns. {_ADVICE}")
        ends = {xl_col_to_name(at): _cell_ends(column) for at, column in enumerate(frame)}
        cells = [pl.format(f'<c r="{at}{{}}"{{}}</c>', row, at).fill_null("") for at in ends]
        rows = pl.concat_str(pl.lit('<row r="'), row, pl.lit('">'), *cells, pl.lit("</row>"))
        numbered = pl.DataFrame(ends).with_row_index("row", done + 1)
        yield numbered.select(rows.str.join()).item().encode()
        done += frame.height


def _cell_ends(column: pl.Series) -> pl.Series:
    """Returns each cell's XML from its type on. What Excel cannot hold exactly becomes text."""
    dtype, value = column.dtype, pl.first()
    if dtype == pl.Boolean:
        native = pl.format(' t="b"><v>{}</v>', value.cast(pl.Int8))
    elif dtype.is_integer() or dtype.is_float():
        fits = value.is_finite() if dtype.is_float() else value.cast(pl.Float64).abs() < 1e15
        native = pl.when(fits).then(pl.format("><v>{}</v>", value))
    elif dtype in (pl.Date, pl.Datetime) and not getattr(dtype, "time_zone", None):
        days = pl.format(f' s="{1 if dtype == pl.Date else 2}"><v>{{}}</v>', day_numbers(value))
        native = pl.when(value.dt.year() > 1900).then(days)
    else:
        return _text_ends(column)
    ends = column.to_frame().select(native).to_series()
    rest = ends.is_null()
    return ends.zip_with(~rest, _text_ends(column)) if rest.any() else ends


def _text_ends(column: pl.Series) -> pl.Series:
    texts = as_text(column).replace("", None)
    for text in texts.filter(texts.str.len_bytes() > limits.CELL_CHARACTERS):
        if (units := len(text.encode("utf-16-le")) // 2) > limits.CELL_CHARACTERS:
            counting = " (an emoji counts as two)" * (units > len(text))
            raise SortalError(
                f"{quoted(text)} in the column {quoted(column.name)} has {units:,} characters"
                f"{counting}, and an Excel cell holds {limits.CELL_CHARACTERS:,}. {_ADVICE}"
            )
    # Excel reads _x0009_ as a tab, so such a text has its first underscore spelled that way.
    texts = texts.str.replace_all("_(x[0-9a-fA-F]{4})", "_x005F_${1}").str.replace_many(_ESCAPES)
    return ' t="inlineStr"><is><t xml:space="preserve">' + texts + "</t></is>"
