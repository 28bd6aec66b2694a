"""Holds what an explanation says, as plain data. Weights are in logits, and signed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sortal.tables.dataset import Label


@dataclass(frozen=True)
class Span:
    """`text[start:end]` is one word of the original text. Spans are in order and never overlap."""

    start: int
    end: int
    weight: float


@dataclass(frozen=True)
class Term:
    """A term is a word, with all its repeats, or a phrase."""

    text: str
    weight: float


@dataclass(frozen=True)
class ColumnPart:
    column: str
    value: str | float | None  # None where it is missing
    weight: float


@dataclass(frozen=True)
class Reasons:
    """Says why `label` leads `rival` by `score`. A weight above 0 speaks for `label`.

    A multi-label model has no rival: each label's yes stands against its own no.
    """

    label: Label
    rival: Label | None
    score: float
    bias: float
    spans: tuple[Span, ...]
    words: tuple[Term, ...]  # the spans summed by word, from most for to most against
    columns: tuple[ColumnPart, ...]
    exact: bool  # whether bias, spans and columns add up to `score`


@dataclass(frozen=True, repr=False)
class TextReasons:
    """Holds a `Reasons` for each predicted label or, if there is none, for the likeliest."""

    text: str
    predicted: Any  # a label or, for a multi-label model, a list of them
    confidence: float
    accepted: bool
    reasons: tuple[Reasons, ...]
    recognised: bool  # if so, the answer is from the labels of this very text, not from its words


@dataclass(frozen=True)
class LabelTerms:
    label: Label
    terms: tuple[Term, ...]  # most telling first


@dataclass(frozen=True)
class Mistake:
    """A weight above 0 speaks for the wrong answer. Only what misled is listed."""

    place: int  # in the arrays of the outcomes
    row: int  # among the data rows of the input, from 0
    file: str | None
    line: int | None
    text: str
    label: Any  # lists, for a multi-label model
    predicted: Any
    confidence: float
    words: tuple[Term, ...]  # strongest first
    spans: tuple[Span, ...]  # wherever those words stand
    columns: tuple[ColumnPart, ...]
