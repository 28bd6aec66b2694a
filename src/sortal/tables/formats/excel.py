"""Reads Excel and OpenDocument workbooks."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

import fastexcel
import polars as pl

from sortal.tables import limits
from sortal.tables.cells import series_from
from sortal.tables.formats.layout import HEAD_ROWS, find_header, names_in, note_titles
from sortal.tables.formats.source import Source, blocks, size_of
from sortal.tables.names import CHOICES_SHEET, column_names, folded
from sortal.tables.table import Table
from sortal.tables.wording import flags, listed, quoted

# One that has content.
_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^<>/]*>""")
_ERROR_TYPE = re.compile(rb"""(<(?:\w+:)?c\s[^<>]*?\bt=)["']e["']""")


def read_excel(stream: IO[bytes], source: Source) -> Iterator[Table]:
    try:
        if zipfile.is_zipfile(stream) and _check_sheets(stream, source):
            stream = _with_errors_as_text(stream)
        stream.seek(0)
        workbook = fastexcel.read_excel(stream.read())
        name, cells = _choose_sheet(workbook, source)
        head = _head(cells)
        header = find_header(head, source)
        first = 0 if header is None else header + 1
        body = _typed(workbook, name, cells, first)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        reason = str(error).partition("\n")[0]
        raise source.error(
            f"it is not a workbook that can be read ({reason}). If it is an archive, unpack it; "
            "if it has a password, save it without."
        ) from None
    note_titles(head, header, source)
    if len(_own_sheets(workbook)) > 1:
        source.details.append(f"sheet {name}")
    body.columns = column_names([""] * cells.width if header is None else head[header])
    yield source.batch(body, range(first + 1, first + 1 + body.height))


def _check_sheets(stream: IO[bytes], source: Source) -> bool:
    """Refuses a workbook that is too large, and returns whether a cell holds an error."""
    has_errors = False
    limit = min(limits.WORKBOOK_BYTES, limits.unpacked_bytes(size_of(stream)))
    with zipfile.ZipFile(stream) as archive:
        if sum(part.file_size for part in archive.infolist()) > limit:
            raise source.error(
                f"it unpacks to over {limit // limits.MEGABYTE:,} MB, the limit for its size. "
                "Save the sheet as CSV."
            )
        for part in archive.infolist():
            if part.flag_bits & 1:
                raise source.error("it is an archive with a password. Unpack it first.")
            if "worksheets/" in part.filename:
                with archive.open(part) as sheet:
                    has_errors |= _check_cells(sheet, source)
    return has_errors


def _check_cells(sheet: IO[bytes], source: Source) -> bool:
    """Refuses a sheet that reaches too far, and returns whether a cell holds an error.

    The reader allocates the whole rectangle, so one far-off cell could take all memory.
    """
    letters: set[bytes] = set()
    rows, has_errors = 0, False
    for block in _whole_tags(sheet):
        has_errors = has_errors or b't="e"' in block or b"t='e'" in block
        if cells := _CELL.findall(block):
            columns, numbers = zip(*cells, strict=True)
            letters.update(columns)
            rows = max(rows, *map(int, set(numbers)))
    last = max(letters, key=lambda name: (len(name), name), default=b"A")
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
    if rows * width > limits.SHEET_CELLS:
        raise source.error(
            f"a sheet reaches column {last.decode()} and row {rows:,}, which is over the limit "
            f"of {limits.SHEET_CELLS:,} cells. Delete stray cells, or save it as CSV."
        )
    return has_errors


def _whole_tags(xml: IO[bytes]) -> Iterator[bytes]:
    """Yields blocks that do not end inside a tag."""
    rest = b""
    for block in blocks(xml):
        tags, bracket, after = block.rpartition(b"<")
        yield rest + (tags if bracket else after)
        rest = bracket + after if bracket else b""
    yield rest


def _with_errors_as_text(stream: IO[bytes]) -> IO[bytes]:
    """Returns a copy in which errors such as #NAME? are text, since fastexcel would blank them."""
    copy = io.BytesIO()
    packed = zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with packed, zipfile.ZipFile(stream) as archive:
        for name in dict.fromkeys(archive.namelist()):
            with archive.open(name) as old, packed.open(name, "w") as new:
                for block in _whole_tags(old):
                    new.write(
                        _ERROR_TYPE.sub(rb'\1"str"', block) if "worksheets/" in name else block
                    )
    return copy


def _own_sheets(workbook: fastexcel.ExcelReader) -> list[str]:
    return [name for name in workbook.sheet_names if name != CHOICES_SHEET]


def _choose_sheet(workbook: fastexcel.ExcelReader, source: Source) -> tuple[str, pl.DataFrame]:
    names, wanted = _own_sheets(workbook), source.reading.sheet
    if wanted is not None:
        names = [name for name in names if folded(name) == folded(wanted)]
        if not names:
            present = listed(list(map(quoted, workbook.sheet_names)))
            raise source.error(f"there is no sheet {quoted(wanted)}. Its sheets are: {present}.")
    sheets = {
        n: workbook.load_sheet(n, header_row=None, skip_rows=0, dtypes="string") for n in names
    }
    filled = {name: sheet.to_polars() for name, sheet in sheets.items() if sheet.height}
    if not filled:
        raise source.error("the sheet is empty.")

    def likelihood(name: str) -> tuple[bool, bool, bool]:
        head = _head(filled[name])
        header = find_header(head, source)
        named = header is not None and names_in(head[header], source) > 0
        return sheets[name].visible == "visible", named, len(head) > 2 and len(head[0]) > 1

    scores = {name: likelihood(name) for name in filled}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise source.error(f"several sheets hold a table. Pass {flags('--sheet', best, ' or ')}")
    if others := [quoted(name) for name in filled if name != best[0]]:
        message = f"Other sheets were not read: {listed(others)}. Choose with --sheet"
        source.caution("sheets_not_read", message)
    return best[0], filled[best[0]]


def _head(cells: pl.DataFrame) -> list[tuple[str, ...]]:
    return cells.head(HEAD_ROWS).fill_null("").rows()


def _typed(
    workbook: fastexcel.ExcelReader, name: str, cells: pl.DataFrame, first: int
) -> pl.DataFrame:
    """Columns of only numbers or only dates keep that type; the others are text."""
    body = cells[first:]
    filled = [column.name for column in body if column.null_count() < len(column)]
    try:
        typed = _load_columns(workbook, name, first, filled)
    except fastexcel.CalamineCellError:  # an error cell in a format other than .xlsx
        typed = []
    body = body.with_columns(_narrowed(body[column.name], column) for column in typed)
    texts = body.select(pl.col(pl.String))
    mixed = [column.name for column in texts if column.cast(pl.Float64, strict=False).count()]
    numbers = _load_columns(workbook, name, first, mixed, "float")
    truths = _load_columns(workbook, name, first, mixed, "boolean")
    return body.with_columns(map(_with_numbers, texts.select(mixed), numbers, truths))


def _load_columns(
    workbook: fastexcel.ExcelReader,
    name: str,
    first: int,
    wanted: list[str],
    dtype: fastexcel.DType | None = None,
) -> list[pl.Series]:
    """Returns the `wanted` columns from the row `first` on, as `dtype` or as their cells' type."""
    if not wanted:
        return []
    names = set(wanted)
    sheet = workbook.load_sheet(
        name,
        header_row=None,
        skip_rows=first,
        schema_sample_rows=None,
        use_columns=lambda column: column.name in names,
        dtypes=dtype,
    )
    return [column.alias(own) for own, column in zip(wanted, sheet.to_polars(), strict=True)]


def _narrowed(text: pl.Series, typed: pl.Series) -> pl.Series:
    """Returns the column in its narrowest type, or as text if a type would lose anything."""
    # Typing loses cells such as "NA", and turns TRUE among numbers into 1.
    usable = typed.null_count() == text.null_count()
    if usable and typed.dtype.is_float():
        usable = text.cast(pl.Float64, strict=False).null_count() == text.null_count()
        whole = ((typed == typed.round()) & (typed.abs() < 2**53)).all()
        typed = typed.cast(pl.Int64) if whole else typed
    if typed.dtype == pl.Datetime and (typed.dt.year() < 1900).all():
        typed = typed.dt.time()  # a time of day is a moment on Excel's day 0
    if typed.dtype == pl.Datetime and (typed == typed.dt.truncate("1d")).all():
        typed = typed.dt.date()  # Excel has one type for all three
    return typed if usable and typed.dtype != pl.String else text


def _with_numbers(text: pl.Series, numbers: pl.Series, truths: pl.Series) -> pl.Series:
    """Keeps fractions among texts as numbers, so that no digit is lost and no notation applies."""
    # fastexcel also reads the text "1.5" as a number, but gives only a true number a truth value.
    fractions = (truths.is_not_null() & (numbers != numbers.round())).fill_null(False)
    fractions &= text.cast(pl.Float64, strict=False).is_not_null()  # a time is a fraction too
    if not fractions.any():
        return text
    rows = zip(text.to_list(), numbers.to_list(), fractions.to_list(), strict=True)
    cells = [number if is_fraction else cell for cell, number, is_fraction in rows]
    return series_from(text.name, cells)
