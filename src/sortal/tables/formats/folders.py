"""A folder of texts or e-mails, with a subfolder for each label."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sortal.tables import limits
from sortal.tables.cells import series_from
from sortal.tables.formats.mail import parse_mail
from sortal.tables.formats.source import BATCH_BYTES, BATCH_ROWS, Source
from sortal.tables.formats.streams import as_utf8, encoding_of
from sortal.tables.table import Table

_TABLES = {".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".gz"}
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
_TEXT_COLUMNS = ("file", "text", "label")
_MAIL_COLUMNS = ("file", "subject", "body", "sender", "attachments", "label")


def read_folder(folder: Path, source: Source) -> Iterator[Table]:
    """`folder` may also be a single `.eml` file."""
    paths = list(_files_in(folder, set())) if folder.is_dir() else [folder]
    if not paths:
        raise source.error("the folder has no files.")
    tables = [path for path in paths if path.suffix.lower() in _TABLES]
    if len(tables) > len(paths) / 2:
        raise source.error(
            f"the folder holds tables, not one text a file. Name them instead, as in {tables[0]}."
        )
    has_mail = any(map(_is_mail, paths))
    names: tuple[str, ...] = _MAIL_COLUMNS if has_mail else _TEXT_COLUMNS
    if all(len(path.relative_to(folder).parts) < 2 for path in paths):
        names = names[:-1]
    rows, size = [], 0
    for path in paths:
        parts = path.relative_to(folder).parts
        row = _row(path, replace(source, name=str(path), details=[]))
        rows.append(row | {"file": str(path), "label": parts[0] if len(parts) > 1 else None})
        size += len(row["body"])
        if size > BATCH_BYTES or len(rows) >= BATCH_ROWS or path is paths[-1]:
            yield _batch(rows, names, source)
            rows, size = [], 0


def _files_in(folder: Path, above: set[Path]) -> Iterator[Path]:
    if folder.resolve() in above:  # a link that leads back up
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES:
            continue
        if path.is_dir():
            yield from _files_in(path, above | {folder.resolve()})
        elif path.is_file() or not path.exists():  # a broken link is reported, not skipped
            yield path


def _is_mail(path: Path) -> bool:
    return path.suffix.lower() == ".eml"


def _row(path: Path, file: Source) -> dict[str, Any]:
    def decode(data: bytes) -> str:
        """A picture or the like has no text, and is reported as such."""
        stream = io.BytesIO(data)
        encoding = file.reading.encoding or encoding_of(stream)
        with ExitStack() as stack:
            return file.decoded(as_utf8(stream, encoding, file, stack).read()) if encoding else ""

    if path.stat().st_size > limits.TEXT_BYTES:
        raise file.too_long()
    if not _is_mail(path):
        text = decode(path.read_bytes())
        return {"text": text, "body": text}
    try:
        return parse_mail(path.read_bytes(), decode)
    except (ValueError, LookupError, AttributeError, AssertionError, RecursionError) as error:
        raise file.error(f"it is not an e-mail that can be read ({error}).") from None


def _batch(rows: list[dict[str, Any]], names: tuple[str, ...], source: Source) -> Table:
    frame = pl.DataFrame(
        [
            series_from(
                n, [row.get(n) for row in rows], pl.Int64 if n == "attachments" else pl.String
            )
            for n in names
        ]
    )
    table = source.batch(frame)
    files = tuple(row["file"] for row in rows)
    origins = replace(table.origins, files=files, file_of_row=np.arange(len(rows), dtype=np.int32))
    return replace(table, origins=origins, text=("text",) if "text" in names else names[1:3])
