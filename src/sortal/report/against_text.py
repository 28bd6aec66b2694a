"""A comparison with an older model, in words and tables."""

from __future__ import annotations

from collections.abc import Sequence

from sortal.diagnosis.against.findings import Against, ChangedText
from sortal.diagnosis.outcomes import Answer
from sortal.report.layout import INTERVAL, figure, metric_words, one_line, shown, table
from sortal.tables.wording import counted, some_of

_LABELS, _BROKEN, _FIXED = 15, 5, 3


def describe_against(against: Against) -> str:
    parts, changed = ["\n".join(against_lines(against, with_labels=False))], against.changed
    if worse := against.worse_labels:
        rows = [
            (
                shown(own.label),
                f"{own.old_precision:.3f} to {own.precision:.3f}",
                f"{own.old_recall:.3f} to {own.recall:.3f}",
                f"{own.old_f1:.3f} to {own.f1:.3f}",
                f"{own.support:,}",
            )
            for own in worse[:_LABELS]
        ]
        more = f" ({_LABELS} of {len(worse):,}; --json lists all)" * (len(worse) > _LABELS)
        heading = "Label", "Precision", "Recall", "F1", "Rows"
        parts.append(f"Labels that got worse by more than chance{more}\n{table([heading, *rows])}")
    parts += _examples("Right before, and wrong now", changed.broken_examples[:_BROKEN], "new")
    parts += _examples("Wrong before, and right now", changed.fixed_examples[:_FIXED], "old")
    return "\n\n".join(parts)


def against_lines(against: Against, with_labels: bool = True) -> list[str]:
    changed, worse = against.changed, [shown(own.label) for own in against.worse_labels]
    verdict = "worse" if against.worse else "better" if against.better else "no clear difference"
    lines = [f"Against the old model: {verdict}. {difference_sentence(against)}"]
    if changed.rows:
        lines.append(
            f"The answer changed in {counted(changed.rows, 'row')}: {changed.broken:,} became "
            f"wrong, and {changed.fixed:,} became right."
        )
    else:
        lines.append("No answer changed.")
    for side, labels in ("new", against.added_labels), ("old", against.dropped_labels):
        if labels:
            lines.append(f"Only the {side} model has: {some_of(list(map(shown, labels)))}.")
    if worse and with_labels:
        lines.append(f"Labels that got worse by more than chance: {some_of(worse)}.")
    elif changed.rows and not worse:
        lines.append("No single label got worse by more than chance.")
    return lines


def difference_sentence(against: Against) -> str:
    metric, name = against.metric, metric_words(against.metric)
    scale, digits, unit = (100, 1, " points") if metric == "accuracy" else (1, 3, "")
    change, low, high = (
        f"{scale * own:+.{digits}f}" for own in (against.difference, against.low, against.high)
    )
    return (
        f"{name[0].upper()}{name[1:]} went from {figure(against.old_value, metric)} to "
        f"{figure(against.value, metric)} on {counted(against.rows, 'row')}: "
        f"{change}{unit} ({INTERVAL} {low} to {high})."
    )


def _examples(title: str, texts: Sequence[ChangedText], wrong: str) -> list[str]:
    rows = [(_named(own.label), _named(getattr(own, wrong)), one_line(own.text)) for own in texts]
    heading = "Label", f"{wrong.title()} answer", "Text"
    return [f"{title}\n{table([heading, *rows], 3)}"] if rows else []


def _named(answer: Answer) -> str:
    labels = answer if isinstance(answer, list) else [answer]
    return shown(", ".join(map(str, labels)) or "no label", 36)
