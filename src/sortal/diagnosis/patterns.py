"""Finds the shapes that a model's mistakes share."""

from __future__ import annotations

from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.pattern import Change, Pattern

__all__ = ["Change", "Pattern", "find_patterns"]


def find_patterns(outcomes: Outcomes, *, measure_cleaners: bool = False) -> tuple[Pattern, ...]:
    """Those that cost the most errors first, and last what each common cleaner does."""
    return ()
