"""An audit, in words and tables."""

from __future__ import annotations

import numpy as np

from sortal.cautions import caution_line
from sortal.diagnosis.audit.findings import Findings, Repeat
from sortal.diagnosis.outcomes import Answer
from sortal.report.layout import in_words, one_line, percent, shown, table
from sortal.tables import limits
from sortal.tables.dataset import Origins
from sortal.tables.wording import counted, listed, places, printable, some_of

_DOUBTS, _OTHERS = 10, 3
_PLACE_WIDTH = 36
_WEAK_BELOW = 0.8  # of agreement


def describe_audit(findings: Findings) -> str:
    sections = (
        _doubts(findings),
        _conflicts(findings),
        _shortcuts(findings),
        [*_duplicates(findings), *_rare_labels(findings), *_overlap(findings), *_clean(findings)],
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _doubts(findings: Findings) -> list[str]:
    rows, flagged = counted(len(findings.dataset), "row"), len(findings.flagged)
    if findings.agreement is None:
        return [f"The labels of {rows} cannot be judged: the rows are too few, or too alike."]
    if flagged:
        verdict = f"{flagged:,} of {rows} {'has' if flagged == 1 else 'have'} a likely wrong label."
    else:
        verdict = f"None of the {rows} can be shown to have a wrong label."
    agreeing = percent(findings.agreement)
    lines = [f"{verdict} Cross-validated predictions agree with {agreeing} of the labels."]
    lines += filter(None, [weakness(findings)])
    origins = findings.dataset.origins
    cells = [
        (
            ("* " if doubt.flagged else "  ") + _place(origins, findings.place(doubt.row)),
            _named(doubt.label),
            _named(doubt.predicted),
            one_line(findings.text(doubt.row)),
        )
        for doubt in findings.disputed[:_DOUBTS]
    ]
    if cells:
        heading = ("  Where", "Label", "Predicted", "Text")
        key = " (* likely wrong)" if flagged else ""
        lines += [f"The most doubtful{key}:", table([heading, *cells], 4)]
    return lines


def _place(origins: Origins, row: int) -> str:
    place = printable(places(origins, [row]).removesuffix(", counting from 0"))
    return place if len(place) <= _PLACE_WIDTH else f"...{place[3 - _PLACE_WIDTH :]}"


def weakness(findings: Findings) -> str:
    """A warning where the models err too often for their silence to mean much."""
    if findings.agreement is None or findings.agreement >= _WEAK_BELOW:
        return ""
    line = "With so little agreement, the audit may miss wrong labels and flag right ones."
    return caution_line("low_agreement", line)


def sheet_suffix(findings: Findings) -> str:
    """A workbook, unless a text might not fit in its cell."""
    longest = np.diff(findings.dataset.inputs.texts.offsets).max()
    return ".xlsx" if longest <= limits.CELL_CHARACTERS else ".csv"


def _conflicts(findings: Findings) -> list[str]:
    if not findings.conflicts:
        return []
    lines = [f"The same text under different labels: {counted(len(findings.conflicts), 'text')}."]
    for conflict in findings.conflicts[:_OTHERS]:
        labels = listed(list(dict.fromkeys(map(_named, conflict.labels))), 4)
        text = one_line(findings.text(conflict.rows[0]))
        lines.append(f'  "{text}": {labels} ({_where(findings, conflict)})')
    return lines


def _shortcuts(findings: Findings) -> list[str]:
    if not findings.shortcuts:
        return []
    lines = [
        f"Shortcuts that give a label away: {len(findings.shortcuts):,}. "
        "Remove any that new texts will lack, or the estimate will be too high."
    ]
    for found in findings.shortcuts[: 2 * _OTHERS]:
        lines.append(
            f'  The {found.kind} "{shown(found.text)}" is in {counted(found.rows, "row")}, '
            f"{percent(found.precision, 0)} of them {_named(found.label)}."
        )
    return lines


def _duplicates(findings: Findings) -> list[str]:
    if not (groups := findings.duplicates):
        return []
    rows, exact = sum(len(group.rows) for group in groups), sum(group.exact for group in groups)
    return [
        f"Duplicates: {counted(rows, 'row')} in {counted(len(groups), 'group')} ({exact:,} exact, "
        f"{len(groups) - exact:,} near). Training keeps each group on one side of every split.",
        f'  Largest: {len(groups[0].rows):,} like "{one_line(findings.text(groups[0].rows[0]))}" '
        f"({_where(findings, groups[0])})",
    ]


def _rare_labels(findings: Findings) -> list[str]:
    rare = [f"{_named(own.label)} ({counted(own.texts, 'text')})" for own in findings.rare_labels]
    return (
        [f"Rare labels: {some_of(rare, 8)}. Label more of each, or merge it with a similar label."]
        if rare
        else []
    )


def _overlap(findings: Findings) -> list[str]:
    if (overlap := findings.overlap) is None or not overlap.rows:
        return []
    return [
        f"Test rows that repeat, or nearly repeat, a training text: {len(overlap.rows):,} of "
        f"{overlap.test_rows:,}. A score on those is no guide to new texts."
    ]


def _clean(findings: Findings) -> list[str]:
    checks = {
        "duplicates": findings.duplicates,
        "conflicts": findings.conflicts,
        "rare labels": findings.rare_labels,
        "shortcuts": findings.shortcuts,
        "overlap with the test rows": findings.overlap is None or findings.overlap.rows,
    }
    absent = [f"no {name}" for name, found in checks.items() if not found]
    return [f"Found {in_words(absent)}."] if absent else []


def _named(answer: Answer) -> str:
    return shown("|".join(map(str, answer)) or "(none)" if isinstance(answer, list) else answer, 36)


def _where(findings: Findings, repeat: Repeat) -> str:
    return shown(places(findings.dataset.origins, list(map(findings.place, repeat.rows[:6]))), 200)
