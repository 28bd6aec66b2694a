"""The rows that a model got wrong, with the words that misled it."""

from __future__ import annotations

from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.reasons import Mistake


def find_mistakes(outcomes: Outcomes, limit: int | None = None) -> tuple[Mistake, ...]:
    """Surest first. Training rows are explained by the kept recipes, fitted without their fold."""
    raise NotImplementedError
