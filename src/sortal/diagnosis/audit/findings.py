"""Holds what an audit finds, as plain data.

Every `row` counts the input's data rows from 0, those left out too; `Findings.place` finds it in
`Findings.dataset`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.diagnosis.outcomes import Answer
from sortal.tables.dataset import Dataset, Label


@dataclass(frozen=True)
class Doubt:
    row: int
    label: Answer
    predicted: Answer  # by a model that saw neither this row nor its duplicates
    flagged: bool  # more likely wrong than right, with room to spare
    label_probability: float  # that the model gives to `label`, or to its worst yes or no
    confidence: float  # in `predicted`


@dataclass(frozen=True)
class Repeat:
    """A repeat is a group of rows with the same text or, unless `exact`, nearly the same."""

    rows: tuple[int, ...]
    labels: tuple[Answer, ...]  # one for each row
    exact: bool  # apart from letter case and spacing


@dataclass(frozen=True)
class RareLabel:
    label: Label
    rows: int
    texts: int  # counting duplicates once


@dataclass(frozen=True)
class Shortcut:
    """A shortcut is boilerplate that gives a label away."""

    kind: str  # "header", "signature", "template" or "column"
    text: str
    label: Label
    rows: int  # that hold it
    precision: float  # the share of those with the label
    coverage: float  # the share of the label's rows that hold it
    examples: tuple[int, ...]


@dataclass(frozen=True)
class SeenBefore:
    """Lists the test rows that repeat, or nearly repeat, a training row."""

    test_rows: int
    rows: tuple[int, ...]  # of the test data


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    dataset: Dataset
    agreement: float | None  # of labels with predictions; None if no row could be held out
    doubtful: tuple[Doubt, ...]  # the worst tenth or more, worst first
    duplicates: tuple[Repeat, ...]  # largest first
    conflicts: tuple[Repeat, ...]  # the same text under different labels, largest first
    rare_labels: tuple[RareLabel, ...]
    shortcuts: tuple[Shortcut, ...]
    overlap: SeenBefore | None
    seconds: float

    @property
    def flagged(self) -> tuple[Doubt, ...]:
        return tuple(doubt for doubt in self.doubtful if doubt.flagged)

    @property
    def disputed(self) -> tuple[Doubt, ...]:
        """Returns the rows that the model would label otherwise, the flagged ones first."""
        return tuple(doubt for doubt in self.doubtful if doubt.predicted != doubt.label)

    def place(self, row: int) -> int:
        return int(np.searchsorted(self.dataset.origins.rows, row))

    def text(self, row: int) -> str:
        return self.dataset.inputs.texts[self.place(row)]
