"""Makes a sheet in which to correct labels: the user's own columns, then the audit's findings."""

from __future__ import annotations

import numpy as np
import polars as pl

from sortal.diagnosis.audit.findings import Findings
from sortal.diagnosis.outcomes import Answer
from sortal.tables.names import added_lines, folded

# With `predicted` and `flagged` in its header, a reader takes a file for sortal's own, and undoes
# the escaping of formulas.
_ADDED = pl.Schema(
    {"predicted": str, "confidence": float, "flagged": bool, "finding": str, "row": int}
)


def marked_sheet(findings: Findings, rows: pl.DataFrame) -> pl.DataFrame:
    """Returns all `rows`: the doubtful, worst first, then others with a finding, then the rest."""
    prefix, rows = "", rows.drop(added_lines(rows.columns))
    while any(prefix + name in map(folded, rows.columns) for name in _ADDED):
        if all(prefix + name in rows.columns for name in _ADDED):  # an earlier audit's
            rows = rows.drop(prefix + name for name in _ADDED)
        else:
            prefix += "audit_"
    separator = findings.dataset.schema.label_separator or "|"
    doubts = findings.disputed
    notes, doubted = _notes(findings, rows.height), [doubt.row for doubt in doubts]
    order = list(dict.fromkeys([*doubted, *notes, *range(rows.height)]))
    rest = rows.height - len(doubts)
    columns = (
        [_cell(doubt.predicted, separator) for doubt in doubts] + [None] * rest,
        [round(doubt.confidence, 4) for doubt in doubts] + [None] * rest,
        [doubt.flagged for doubt in doubts] + [False] * rest,
        ["; ".join(notes[row]) if row in notes else None for row in order],
        order,
    )
    added = pl.DataFrame(dict(zip(_ADDED, columns, strict=True)), _ADDED)
    sheet = rows[order].hstack(added.rename(prefix.__add__))
    if (origins := findings.dataset.origins).lines is None:
        return sheet
    # The report and the terminal name a row by its line, so the sheet must have that number too.
    lines, name = np.zeros(rows.height, np.int64), f"{prefix}line"
    lines[origins.rows] = origins.lines
    while name in map(folded, sheet.columns):
        name = f"audit_{name}"
    return sheet.with_columns(pl.Series(name, lines[order]).replace(0, None))


def _notes(findings: Findings, height: int) -> dict[int, list[str]]:
    """Returns each row's findings, in an order that keeps the rows of one finding together."""
    notes: dict[int, list[str]] = {}

    def note(rows: tuple[int, ...] | list[int], words: str) -> None:
        for row in rows:
            notes.setdefault(row, []).append(words)

    used, targets = findings.dataset.origins.rows, findings.dataset.targets
    note([doubt.row for doubt in findings.flagged], "likely wrong label")
    for number, conflict in enumerate(findings.conflicts, 1):
        note(conflict.rows, f"conflict {number}")
    note(np.setdiff1d(np.arange(height), used).tolist(), "left out")
    number_of = {label: at for at, label in enumerate(targets.labels)}
    rare = [number_of[rare.label] for rare in findings.rare_labels]
    note(used[targets.having(rare)].tolist(), "rare label")
    for number, repeat in enumerate(findings.duplicates, 1):
        note(repeat.rows, f"{'' if repeat.exact else 'near '}duplicate {number}")
    return notes


def _cell(answer: Answer, separator: str) -> str:
    return separator.join(map(str, answer)) if isinstance(answer, list) else str(answer)
