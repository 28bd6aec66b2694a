"""Reads a folder of texts or e-mails, with a subfolder for each label."""

from __future__ import annotations

import email
import email.policy
import encodings
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from email.message import EmailMessage
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sortal.tables import limits
from sortal.tables.cells import series_from
from sortal.tables.formats.source import BATCH_BYTES, BATCH_ROWS, Source, encoding_of
from sortal.tables.table import Table

_TABLES = {".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".gz"}
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
_ADDRESS = re.compile(r'[^\s<>(),"]+@[^\s<>(),"]+')
_TEXT_COLUMNS = ("file", "text", "label")
_MAIL_COLUMNS = ("file", "subject", "body", "sender", "attachments", "label")


def read_folder(folder: Path, source: Source) -> Iterator[Table]:
    """Yields batches with a row for each file. `folder` may also be a single `.eml` file."""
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
    names: tuple[str, ...] = _MAIL_COLUMNS if any(map(_is_mail, paths)) else _TEXT_COLUMNS
    names = names if any(places) else names[:-1]
    rows, size = [], 0
    for path, place in zip(paths, places, strict=True):
        row = _row(path, Source(str(path), source.reading))
        rows.append(row | {"file": str(path), "label": place[0] if place else None})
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


def _batch(rows: list[dict[str, Any]], names: tuple[str, ...], source: Source) -> Table:
    dtypes = {name: pl.Int64 if name == "attachments" else pl.String for name in names}
    columns = [series_from(n, [row.get(n) for row in rows], dtype) for n, dtype in dtypes.items()]
    table = source.batch(pl.DataFrame(columns))
    files = tuple(row["file"] for row in rows)
    origins = replace(table.origins, files=files, file_of_row=np.arange(len(rows), dtype=np.int32))
    return replace(table, origins=origins, text=("text",) if "text" in names else names[1:3])


def _row(path: Path, file: Source) -> dict[str, Any]:
    if path.stat().st_size > limits.TEXT_BYTES:
        raise file.too_long()
    data = path.read_bytes()
    if not _is_mail(path):
        return dict.fromkeys(("text", "body"), _text_of(data, file.reading.encoding, file))
    try:
        data = data.removeprefix(BOM_UTF8).lstrip()  # or the headers would be taken for the body
        message = email.message_from_bytes(data, policy=email.policy.default)
        # The raw header, since the standard parsers fail on real ones such as `Lee, Ann <a@b>`.
        sender = next((value for name, value in message.raw_items() if name.lower() == "from"), "")
        return {
            "subject": str(message["subject"] or ""),
            "body": _body(message, "plain", file) or _body(message, "html", file),
            "sender": "".join(_ADDRESS.findall(sender[:1000])[-1:]).lower(),
            "attachments": sum(1 for _ in message.iter_attachments()),
        }
    except (ValueError, LookupError, AttributeError, AssertionError, RecursionError) as error:
        raise file.error(f"it is not an e-mail that can be read ({error}).") from None


def _text_of(data: bytes, encoding: str | None, file: Source, errors: str = "strict") -> str:
    """A picture or the like has no text, and is reported as such."""
    encoding = encoding or encoding_of(data)
    try:
        return data.decode(encoding, errors).removeprefix("\ufeff") if encoding else ""
    except UnicodeError:
        raise file.undecodable(str(encoding)) from None


def _body(message: EmailMessage, kind: str, file: Source) -> str:
    is_broken = message.get_content_maintype() == "multipart" and not message.is_multipart()
    part: Any = message if is_broken else message.get_body((kind,))
    if part is None:
        return ""
    declared = encodings.search_function(part.get_content_charset(""))  # not "unknown-8bit"
    encoding = declared.name if declared else file.reading.encoding
    text = _text_of(part.get_payload(decode=True), encoding, file, "replace")
    if kind == "plain":
        return text if text.strip() else ""
    page = _VisibleText()
    page.feed(text)
    page.close()
    return " ".join("".join(page.pieces).split())


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag not in ("a", "b", "em", "font", "i", "span", "strong", "u"):
            self.pieces.append(" ")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.pieces.append(data)
