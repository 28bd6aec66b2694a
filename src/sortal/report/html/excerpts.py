"""Users' texts, cut to a readable length and with their words marked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from markupsafe import Markup, escape

from sortal.diagnosis.explain.reasons import Span
from sortal.report.layout import shown
from sortal.tables.dataset import Origins
from sortal.tables.wording import printable

WIDTH = 400
_FAINTEST = 0.05  # of the strongest word's weight
_SPACE = re.compile(r"\s+")


def excerpt(text: str, spans: Sequence[Span] = (), width: int = WIDTH) -> Markup:
    """Of a long text, the stretch that holds the most weight."""
    start = 0 if len(text) <= width else _heaviest_start(text, spans, width)
    stop = min(start + width, len(text))
    strongest = max((abs(span.weight) for span in spans), default=0)
    pieces, at = ["… " * (start > 0)], start
    for span in spans:
        if at <= span.start and span.end <= stop and abs(span.weight) > _FAINTEST * strongest:
            side = "for" if span.weight > 0 else "against"
            kind = side + " strong" * (abs(span.weight) >= strongest / 2)
            word = _plain(text[span.start : span.end])
            pieces += [_plain(text[at : span.start]), f'<mark class="{kind}">{word}</mark>']
            at = span.end
    return Markup("".join([*pieces, _plain(text[at:stop]), " …" * (stop < len(text))]))


def source_of(origins: Origins, place: int) -> str:
    """Where to find a row of a data set."""
    parts = []
    if origins.file_of_row is not None and len(origins.files) > 1:
        parts.append(shown(PurePath(origins.files[origins.file_of_row[place]]).name))
    line = 0 if origins.lines is None else origins.lines[place]
    return " ".join([*parts, f"line {line}" if line else f"row {origins.rows[place]}"])


def numbering(origins: Origins) -> Markup:
    """Returns a sentence that says how `source_of` counts, and where a sheet has that number."""
    if origins.lines is None:
        return Markup("Rows count from 0, as in the <code>row</code> column of the sheet.")
    return Markup("Lines are those of your file, as in the <code>line</code> column of the sheet.")


def how_many_fit(pieces: Iterable[str], budget: int) -> int:
    """Of the first of `pieces`, in so many bytes."""
    count = 0
    for piece in pieces:
        if (budget := budget - len(piece.encode())) < 0:
            break
        count += 1
    return count


def _plain(text: str) -> str:
    return str(escape(printable(_SPACE.sub(" ", text))))


def _heaviest_start(text: str, spans: Sequence[Span], width: int) -> int:
    def weight_from(start: int) -> float:
        return sum(abs(s.weight) for s in spans if start <= s.start and s.end <= start + width)

    leading = sorted(spans, key=lambda span: -abs(span.weight))[:12]
    starts = [min(max(span.start - width // 5, 0), len(text) - width) for span in leading]
    start = max([0, *starts], key=weight_from)
    gap = _SPACE.search(text, start, start + width // 10)
    return gap.end() if start and gap else start
