"""Reads Excel and OpenDocument workbooks."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

import fastexcel
import polars as pl

from sortal.tables import limits
from sortal.tables.formats.layout import HEAD_ROWS, find_header, names_in, note_titles
from sortal.tables.formats.source import Source, blocks, size_of
from sortal.tables.names import column_names, folded
from sortal.tables.table import Table
from sortal.tables.wording import flags, listed, quoted

# One that has content.
_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^<>/]*>""")


def read_excel(stream: IO[bytes], source: Source) -> Iterator[Table]:
    try:
        if zipfile.is_zipfile(stream):
            _check_size(stream, source)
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
    if len(workbook.sheet_names) > 1:
        source.details.append(f"sheet {name}")
    body.columns = column_names([""] * cells.width if header is None else head[header])
    yield source.batch(body, range(first + 1, first + 1 + body.height))


def _check_size(stream: IO[bytes], source: Source) -> None:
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
                    _check_extent(sheet, source)


def _check_extent(sheet: IO[bytes], source: Source) -> None:
    """The reader allocates the whole rectangle, so one far-off cell could take all memory."""
    letters: set[bytes] = set()
    rows = 0
    for block in blocks(sheet):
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


def _choose_sheet(workbook: fastexcel.ExcelReader, source: Source) -> tuple[str, pl.DataFrame]:
    names, wanted = workbook.sheet_names, source.reading.sheet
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
    filled = [place for place, column in enumerate(body) if column.null_count() < len(column)]
    if not filled:
        return body
    wanted = {body.columns[place] for place in filled}  # fastexcel logs a warning for the empty
    sheet = workbook.load_sheet(
        name,
        header_row=None,
        skip_rows=first,
        schema_sample_rows=None,
        use_columns=lambda column: column.name in wanted,
    )
    columns = body.get_columns()
    for place, typed in zip(filled, sheet.to_polars(), strict=True):
        text = columns[place]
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
        if usable and typed.dtype != pl.String:
            columns[place] = typed.alias(text.name)
    return pl.DataFrame(columns)
