"""Reads texts and e-mails: a folder with a subfolder for each label, or a mailbox."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from sortal.tables import limits
from sortal.tables.cells import series_from
from sortal.tables.formats.mail import mail_row
from sortal.tables.formats.mbox import header_names, split_mailbox
from sortal.tables.formats.source import BATCH_BYTES, BATCH_ROWS, Source, encoding_of
from sortal.tables.names import folded
from sortal.tables.table import Table

_TABLES = {".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".gz", ".zst"}
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "table_of_contents"}
_TEXT_COLUMNS = ("file", "text")
_MAIL_COLUMNS = ("file", "subject", "body", "sender", "attachments")


@dataclass(frozen=True)
class _Document:
    """A document is what becomes one row: a file, or an e-mail in a mailbox."""

    file: Source
    data: bytes
    is_mail: bool
    label: str | None = None
    line: int | None = None


def read_folder(folder: Path, source: Source) -> Iterator[Table]:
    """Yields batches with a row for each text or e-mail. `folder` may also be one `.eml` file."""
    paths = list(_files_in(folder, set())) if folder.is_dir() else [folder]
    if not paths:
        raise source.error("the folder has no files.")
    tables = [path for path in paths if path.suffix.lower() in _TABLES]
    if len(tables) > len(paths) / 2:
        raise source.error(
            f"the folder holds tables, not one text a file. Name them instead, as in {tables[0]}."
        )
    places = [path.parts[len(folder.parts) : -1] for path in paths]
    if split := next((p[0] for p in places if len(p) > 1 and p[0].lower().endswith("train")), None):
        source.caution(
            "folder_as_label",
            f"Took {split!r} as a label. If its subfolders are the labels, pass {folder / split}",
        )
    if len(paths) > 1 and not any(places) and all(map(_is_mailbox, paths)):
        places = [(path.stem,) for path in paths]
    labels = [place[0].removesuffix(".mbox") if place else None for place in places]
    has_mail = any(_is_mail(path) or _is_mailbox(path) for path in paths)
    names = (*(_MAIL_COLUMNS if has_mail else _TEXT_COLUMNS), *["label"] * any(labels))
    yield from _batches(partial(_documents_in, paths, labels, source), names, source)


def read_mbox(stream: IO[bytes], source: Source) -> Iterator[Table]:
    """Yields batches with a row for each e-mail of a mailbox."""
    source.details.append("mbox")
    yield from _batches(partial(_mail_in, stream, source), _MAIL_COLUMNS, source)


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


def _is_mailbox(path: Path) -> bool:
    return path.suffix.lower() == ".mbox" or path.name == "mbox"  # the latter is Apple Mail's


def _documents_in(
    paths: list[Path], labels: list[str | None], source: Source
) -> Iterator[_Document]:
    for path, label in zip(paths, labels, strict=True):
        file = Source(str(path), source.reading)
        if _is_mailbox(path):
            with path.open("rb") as stream:
                yield from _mail_in(stream, file, label)
        elif path.stat().st_size > limits.TEXT_BYTES:
            raise file.too_long()
        else:
            yield _Document(file, path.read_bytes(), _is_mail(path), label)


def _mail_in(stream: IO[bytes], file: Source, label: str | None = None) -> Iterator[_Document]:
    for line, data in split_mailbox(stream, file):
        yield _Document(file, data, True, label, line)


def _batches(
    documents: Callable[[], Iterable[_Document]], names: tuple[str, ...], source: Source
) -> Iterator[Table]:
    headers = _wanted_headers(documents(), names, source) if "subject" in names else ()
    rows, lines, size = [], [], 0
    for document in documents():
        row = _row(document, headers)
        rows.append({"file": document.file.name, "label": document.label} | row)
        lines.append(document.line)
        size += len(row["body"])
        if size > BATCH_BYTES or len(rows) >= BATCH_ROWS:
            yield _batch(rows, lines, names + headers, source)
            rows, lines, size = [], [], 0
    if rows:
        yield _batch(rows, lines, names + headers, source)
    elif not source.rows_read:
        raise source.error("it is empty, so there are no rows.")


def _wanted_headers(
    documents: Iterable[_Document], columns: tuple[str, ...], source: Source
) -> tuple[str, ...]:
    """Returns the headers that were named as columns, and that at least one e-mail has."""
    reading = source.reading
    named = *source.expected, *filter(None, (reading.group, reading.date, reading.weight))
    wanted = set(map(folded, named)) - set(columns)
    found: dict[str, str] = {}
    for document in documents:
        if len(found) == len(wanted):
            break
        for name in header_names(document.data) if document.is_mail else ():
            if name.lower() in wanted:
                found.setdefault(name.lower(), name)
    return tuple(found.values())


def _batch(
    rows: list[dict[str, Any]], lines: list[int | None], names: tuple[str, ...], source: Source
) -> Table:
    dtypes = {name: pl.Int64 if name == "attachments" else pl.String for name in names}
    columns = [series_from(n, [row.get(n) for row in rows], dtype) for n, dtype in dtypes.items()]
    table = source.batch(pl.DataFrame(columns), [n or 1 for n in lines] if any(lines) else None)
    files: dict[str, int] = {}
    file_of_row = np.array([files.setdefault(row["file"], len(files)) for row in rows], np.int32)
    origins = replace(table.origins, files=tuple(files), file_of_row=file_of_row)
    return replace(table, origins=origins, text=("text",) if "text" in names else names[1:3])


def _row(document: _Document, headers: tuple[str, ...]) -> dict[str, Any]:
    """A picture or the like has no text, and is reported as such."""
    file, data = document.file, document.data
    if document.is_mail:
        return mail_row(data, headers, file, document.line)
    encoding = file.reading.encoding or encoding_of(data)
    try:
        text = data.decode(encoding).removeprefix("\ufeff") if encoding else ""
    except UnicodeError:
        raise file.undecodable(str(encoding)) from None
    return {"text": text, "body": text}
