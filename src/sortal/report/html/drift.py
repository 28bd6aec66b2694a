"""The page of `drift`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from sortal.cautions import Caution
from sortal.diagnosis.drift.findings import Findings
from sortal.report import drift_text
from sortal.report.html.excerpts import excerpt
from sortal.report.html.rendering import render_fragment, render_page
from sortal.report.html.verdict import Step, Tile, Verdict
from sortal.report.layout import percent
from sortal.tables.wording import counted


def drift_page(found: Findings, files: Sequence[str], cautions: Sequence[Caution]) -> str:
    tiles = [
        Tile(
            percent(own.share),
            name.lower() + f", from {drift_text.before(own)}" * (own.before is not None),
        )
        for name, own in drift_text.signals(found)
    ]
    tiles.append(Tile.of(len(found.new_topics), "possible new topic"))
    verdict = Verdict(drift_text.headline(found), drift_text.lead(found), [], tiles)
    values = {"found": found, "words": drift_text, "excerpt": excerpt, "steps": list(_steps(found))}
    return render_page("drift.html", "New traffic", files, cautions, verdict=verdict, **values)


def drift_fragment(found: Findings, cautions: Sequence[Caution]) -> str:
    return render_fragment("drift", cautions, found=found, words=drift_text, excerpt=excerpt)


def _steps(found: Findings) -> Iterator[Step]:
    if found.new_topics:
        body = Markup(
            "Run the same command with <code>-o topics.xlsx</code>. Label the rows of that sheet, "
            "with new labels where they are needed, and train on it with the old data."
        )
        yield Step(f"Read {counted(len(found.new_topics), 'possible new topic')}", body, "topics")
    if moved := sum(own.changed for own in found.mix):
        why = "A label that has become rarer is right less often when it is given."
        yield Step(f"Check the {counted(moved, 'label')} that moved", why, "mix")
    yield Step("Measure the model again", drift_text.NO_ACCURACY)
