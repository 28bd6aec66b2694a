"""Error patterns, in a few lines for a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from sortal.diagnosis.patterns.pattern import Pattern
from sortal.report.layout import percent, shown
from sortal.tables.wording import counted

_SHOWN = 6


def describe_patterns(patterns: Sequence[Pattern]) -> str:
    """Two lines for each of the first few; empty if there are none."""
    found = [pattern for pattern in patterns if pattern.kind != "cleaner"]
    lines = ["Where it errs"] if found else []
    for pattern in found[:_SHOWN]:
        lines += [f"  {shown(pattern.title, 200)}: {error_rates(pattern)}"]
        lines += [f"    {shown(pattern.advice, 400)}"]
    if len(found) > _SHOWN:
        lines.append(f"  And {len(found) - _SHOWN} more, which --json lists.")
    if cleaners := [pattern for pattern in patterns if pattern.kind == "cleaner"]:
        lines.append("What cleaning does")
        lines += [f"  {p.title} ({counted(p.size, 'row')}). {p.advice}" for p in cleaners]
    return "\n".join(lines)


def error_rates(pattern: Pattern) -> str:
    own = f"{percent(pattern.error_rate, 0)} of {counted(pattern.size, 'row')} wrong"
    rest = pattern.rest_error_rate
    return f"{own}." if rest is None else f"{own}, against {percent(rest, 0)} of the rest."
