"""Reads and writes the file of answers, which a person may also edit.

Every change replaces the whole file atomically. So in any format it is always a whole table that
holds every answer, and there is no log to replay after a crash.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from sortal.errors import SortalError
from sortal.tables.atomic import atomic_path, is_device
from sortal.tables.cells import as_text
from sortal.tables.columns.marks import LABEL, is_marked
from sortal.tables.formats.files import read_files
from sortal.tables.names import MARKS, is_unnamed
from sortal.tables.output import sheets
from sortal.tables.output.writing import writer_for
from sortal.tables.reading import Reading
from sortal.tables.table import Table
from sortal.tables.wording import quoted

_NOT_KEPT = {"titles_skipped": "lines above the header", "sheets_not_read": "other sheets"}
_ADVICE = "Name another file to write."


class AnswerFile:
    def __init__(self, path: Path, text: Sequence[str], extras: Sequence[str]) -> None:
        writer_for(path)
        if is_device(path):
            raise SortalError(f"{path} is not a file that can be read back. {_ADVICE}")
        self.path, self._text, self._extras = path, tuple(text), tuple(extras)
        self._stamp: tuple[int, ...] | None = None
        self._is_guarded = False

    def changed(self) -> bool:
        """Returns whether the file is other than it was when it was last accepted or written."""
        return self.stamp() not in (None, self._stamp)

    def stamp(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def accept(self, stamp: tuple[int, ...] | None) -> None:
        self._stamp = stamp

    def read(self) -> Table | None:
        """Returns the rows, with every cell as text, or None for a file that is empty."""
        if self.path.stat().st_size < 5 and self.path.read_bytes().strip() in (b"", b"[]"):
            return None
        table = read_files([str(self.path)], Reading(self._text, (LABEL,)))
        if not is_marked(table):
            raise SortalError(f"{self.path} exists, and `sortal label` did not write it. {_ADVICE}")
        for caution in table.cautions:
            if what := _NOT_KEPT.get(caution.kind):
                raise SortalError(f"{self.path} has {what}, which saving would lose. Move them.")
        needed = (*self._text, LABEL, *self._extras)
        for name in needed:
            if table.find(name) is None:
                raise SortalError(
                    f"{self.path} has no column {quoted(name)}. {table.columns()} To go on with "
                    "it, give the columns their names back, or pass the same --text and --extra."
                )
        spelled = {table.find(name): name for name in (*needed, *MARKS)}
        columns = [
            as_text(c).replace("", None).alias(spelled.get(c.name, c.name)) for c in table.frame
        ]
        kept = [c for c in columns if c.name in needed or c.count() or not is_unnamed(c.name)]
        # A column of notes that stood before the label would be taken for text in training.
        order = dict.fromkeys([*self._text, LABEL, *(column.name for column in kept)])
        return replace(table, frame=pl.DataFrame(kept)[list(order)])

    def write(self, frame: pl.DataFrame, labels: Sequence[str]) -> None:
        """Returns once the rows are on disk. A workbook offers the labels in a drop-down."""
        with atomic_path(self.path) as temporary:
            writer_for(self.path, {LABEL: labels})([frame], temporary)
        self._stamp = self.stamp()
        if not self._is_guarded:  # With a checksum that never fits, no other command replaces it.
            sheets.record(self.path, b"answers")
            self._is_guarded = True
