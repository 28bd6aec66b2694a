"""Holds what the search for error patterns finds, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sortal.tables.dataset import Label

Kind = Literal[
    "negation",
    "quoted",
    "short",
    "long",
    "unknown_words",
    "column",
    "phrase",
    "label_cluster",
    "over_predicted",
    "cleaner",  # no finding by itself: rows that a cleaner changes, listed for what it does
]


@dataclass(frozen=True)
class CleanerEffect:
    """Compares accuracy on the same held-out rows, without a cleaner and with it."""

    cleaner: str
    before: float
    after: float
    p_value: float
    real: bool  # more than chance, allowing for the number of cleaners tried
    refitted: bool  # both from a quick recipe fitted anew; else the model itself, on cleaned texts


@dataclass(frozen=True)
class Pattern:
    """A pattern is a set of rows that go wrong together. `title` and `advice` may quote data."""

    kind: Kind
    title: str
    size: int  # rows
    errors: int
    error_rate: float
    rest_error_rate: float | None  # None where there are no other rows
    p_value: float | None  # allowing for everything that was tested; None for a `cleaner`
    examples: tuple[int, ...]  # mistakes, surest first, as places in the arrays of `Outcomes`
    advice: str  # what to try, with what `change` showed
    labels: tuple[Label, ...] = ()  # of a cluster, or the one that is over-predicted
    change: CleanerEffect | None = None
