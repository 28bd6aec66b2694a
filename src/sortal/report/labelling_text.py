"""Says how far labelling has come, and whether to go on."""

from __future__ import annotations

from sortal.cautions import caution_line
from sortal.model.card import Estimate
from sortal.report.expectation_text import with_interval
from sortal.report.layout import shown
from sortal.tables.answers.table import Counts
from sortal.tables.dataset import Dataset
from sortal.tables.wording import counted, some_of

_ADVICE = {
    True: ["The score is still rising, so more labels will help."],
    False: ["The score has levelled off, so more labels will gain little."],
    None: [],
}


def counts_line(counts: Counts) -> str:
    line = f"{counted(counts.answered, 'text')} labelled, {counts.random:,} drawn at random"
    others = {
        "skipped": counts.skipped,
        "waiting for a label": counts.waiting,
        "labelled in the data": counts.given,
    }
    return "; ".join([line, *(f"{n:,} {what}" for what, n in others.items() if n)]) + "."


def estimate_lines(
    counts: Counts, labels: int, estimate: Estimate | None, pays: bool | None
) -> list[str]:
    if estimate is None:
        few = "The random rows are too few for an estimate yet."
        return [few if labels > 1 else "A model needs at least two labels."] * bool(counts.answered)
    basis = counted(estimate.rows, "random row")
    return [f"Expect {with_interval(estimate)}, judging by {basis}.", *_ADVICE[pays]]


def caution_lines(labelled: Dataset) -> list[str]:
    """Returns the cautions that need no measuring."""
    lines: list[str] = []
    targets = labelled.targets
    unseen = [
        shown(n) for n, rows in zip(targets.labels, targets.support(), strict=True) if not rows
    ]
    if unseen and len(labelled):
        line = f"There is no example yet of {counted(len(unseen), 'label')}: {some_of(unseen, 5)}."
        lines.append(caution_line("label_without_rows", line))
    if labelled.model_labelled:
        line = (
            "Rows are model-labelled, so the estimate measures agreement with that model, "
            "and not whether it is right."
        )
        lines.append(caution_line("model_labelled", line))
    return lines
