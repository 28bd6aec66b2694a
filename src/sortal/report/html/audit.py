"""The page of `audit`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup

from sortal.cautions import Caution
from sortal.diagnosis.audit.findings import Findings
from sortal.report.audit_text import sheet_suffix, weakness
from sortal.report.html.excerpts import WIDTH, excerpt, how_many_fit, numbering, source_of
from sortal.report.html.rendering import named, render_page
from sortal.report.html.verdict import Step, Tile, Verdict
from sortal.report.layout import percent
from sortal.tables.wording import counted

_MOST_DOUBTS = 1_500
_DOUBT_BYTES = 1_200_000
_FRAME = " " * 250  # stands for the markup around a text


def audit_page(findings: Findings, cautions: Sequence[Caution] = ()) -> str:
    values = audit_values(findings)
    sizes = (
        _FRAME + str(excerpt(findings.text(own.row)) + named(own.label) + named(own.predicted))
        for own in values["doubts"][:_MOST_DOUBTS]
    )
    return render_page(
        "audit.html",
        "Audit of labelled data",
        findings.dataset.origins.files,
        cautions,
        verdict=audit_verdict(findings),
        steps=list(_steps(findings)),
        room=how_many_fit(sizes, _DOUBT_BYTES),
        width=WIDTH,
        numbering=numbering(findings.dataset.origins),
        **values,
    )


def audit_values(findings: Findings) -> dict[str, Any]:
    return {
        "findings": findings,
        "doubts": findings.disputed,
        "text": lambda row: excerpt(findings.text(row)),
        "where": lambda row: source_of(findings.dataset.origins, findings.place(row)),
    }


def audit_verdict(findings: Findings) -> Verdict:
    flagged, rows = len(findings.flagged), counted(len(findings.dataset), "label")
    if findings.agreement is None:
        headline = "The labels could not be checked"
        lead = "The rows are too few, or too alike, to hold any out. The other checks were made."
    else:
        headline = f"{flagged:,} of {rows} {'looks' if flagged == 1 else 'look'} wrong"
        headline = headline if flagged else f"None of {rows} can be shown to be wrong"
        lead = (
            "Each text was judged by a model that had seen neither it nor its copies. That model "
            f"agrees with {percent(findings.agreement, 0)} of the labels. "
            "It errs too, so a person should have the last word."
        )
    copies = sum(len(repeat.rows) - 1 for repeat in findings.duplicates)
    tiles = [
        Tile.of(len(findings.conflicts), "text", "under conflicting labels"),
        Tile.of(copies, "duplicate", "of another text"),
        Tile.of(len(findings.shortcuts), "shortcut", "that can give a label away"),
        Tile.of(len(findings.rare_labels), "label", "with too few texts"),
    ]
    return Verdict(headline, lead, [], tiles)


def _steps(findings: Findings) -> Iterator[Step]:
    if (overlap := findings.overlap) and overlap.rows:
        body = (
            "A training text is repeated, or nearly repeated, in "
            f"{len(overlap.rows):,} of {counted(overlap.test_rows, 'test text')}. Unless texts "
            "will recur like this in use, repeats inflate a test score: take them out of the test."
        )
        yield Step("Check the repeats in the test data", body)
    if findings.disputed:
        body = Markup(
            "Run the same command with <code>-o review{}</code>. It writes a sheet to correct, "
            "and prints the command that trains on it."
        ).format(sheet_suffix(findings))
        body += " The model errs often: trust your own reading." * bool(weakness(findings))
        flagged = counted(len(findings.flagged), "flagged label")
        yield Step(f"Review {flagged if findings.flagged else 'the most doubtful'}", body, "doubts")
    if findings.conflicts:
        body = "The same text has different labels. If only one is right, give it to every copy."
        yield Step(f"Settle {counted(len(findings.conflicts), 'conflict')}", body, "conflicts")
    if findings.shortcuts:
        body = (
            "A model will lean on boilerplate that gives a label away. "
            "If new texts will lack it, remove it before training."
        )
        yield Step(f"Check {counted(len(findings.shortcuts), 'shortcut')}", body, "shortcuts")
    if findings.rare_labels:
        title = f"Fill or merge {counted(len(findings.rare_labels), 'rare label')}"
        yield Step(title, "A label with so few texts can be neither learned nor measured.", "rare")
    body = Markup(
        "Give <code>sortal train</code> the same data, and the same flags for its columns. "
        "Leave the repeats in: it measures them apart from new texts."
    )
    yield Step("Train a model", body)
