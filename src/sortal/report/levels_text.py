"""A taxonomy's scores by level, and how deep its answers go, in words and tables."""

from __future__ import annotations

from collections.abc import Sequence

from sortal.model.card import LevelScore
from sortal.model.level_scores import LevelOutcome
from sortal.model.promises import LevelPromise
from sortal.report.layout import percent, shown, table


def estimate_lines(levels: Sequence[LevelScore]) -> list[str]:
    each = (
        f"{percent(own.accuracy)} at {shown(own.name)} (weighted F1 {own.weighted_f1:.3f})"
        for own in levels
    )
    return [f"  Accuracy by level: {', '.join(each)}."] if levels else []


def reach_lines(
    levels: Sequence[LevelScore], ends: Sequence[LevelPromise | LevelOutcome]
) -> list[str]:
    """Returns a line for each level, with the share of all texts whose answers get that deep."""
    lines = []
    for at, (level, own) in enumerate(zip(levels, ends, strict=False)):
        reach = min(sum(deeper.share for deeper in ends[at:]), 1)
        line = f"  {percent(reach, 0)} of texts reach {shown(level.name)}"
        if own.precision is not None:
            if at < len(levels) - 1:
                line += f"; {percent(own.share, 0)} of texts stop there"
            line += f", with {percent(own.precision)} precision"
        lines.append(f"{line}.")
    return lines


def level_table(levels: Sequence[LevelScore]) -> list[str]:
    rows = [
        (shown(own.name), percent(own.accuracy), f"{own.macro_f1:.3f}", f"{own.weighted_f1:.3f}")
        for own in levels
    ]
    return [table([("Level", "Accuracy", "Macro F1", "Weighted F1"), *rows])] if rows else []
