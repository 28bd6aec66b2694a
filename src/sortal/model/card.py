"""Defines the model card, which records how a model was built and how well it should score."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sortal.errors import require

SplitKind = Literal["random", "groups", "newest"]


@dataclass(frozen=True)
class RepeatsEstimate:
    """A score to expect on texts that repeat a training text, with its 95% interval."""

    share: float  # of the training rows that repeat another
    value: float
    low: float
    high: float

    def check(self) -> None:
        require(0 <= self.low <= self.value <= self.high <= 1 and 0 <= self.share <= 1)


@dataclass(frozen=True)
class SliceScore:
    """The score on one slice of time."""

    score: float
    rows: int

    def check(self) -> None:
        require(0 <= self.score <= 1 and self.rows > 0)


@dataclass(frozen=True)
class LevelScore:
    """The scores at one level of a taxonomy."""

    level: int  # 1 is the top
    name: str
    accuracy: float
    macro_f1: float
    weighted_f1: float

    def check(self) -> None:
        require(all(0 <= own <= 1 for own in (self.accuracy, self.macro_f1, self.weighted_f1)))


@dataclass(frozen=True)
class CostEstimate:
    """The cost to expect for each text, with its 95% interval. Of ratings, it is the mean error."""

    value: float
    low: float
    high: float
    guessing: float  # the cost of the cheapest answer that is the same for every text
    kappa: float | None = None  # of ratings, with quadratic weights


@dataclass(frozen=True)
class LabelEstimate:
    """How much of one label is found, with the 95% interval of that recall."""

    label: int  # its number
    share: float  # of the rows
    recall: float
    low: float
    high: float
    precision: float
    cap: float | None = None  # on false alarms, which is also the recall of guessing under it

    def check(self) -> None:
        require(0 <= self.low <= self.recall <= self.high <= 1 and self.label >= 0)


@dataclass(frozen=True)
class Estimate:
    """An estimate is the score to expect on new texts, with its 95% interval."""

    metric: str
    value: float
    low: float
    high: float
    split: SplitKind  # how rows were held out
    rows: int  # that were scored
    repeats: RepeatsEstimate | None = None
    weighted: bool = False  # whether the user's weights made some rows count more than others
    newest: SliceScore | None = None  # the last of the slices that a split by date pools
    near_copies: float = 0.0  # their share of the rows, where they were not scored as such
    levels: tuple[LevelScore, ...] = ()
    cost: CostEstimate | None = None
    found: LabelEstimate | None = None  # of the label under a cap, or else of a rare one

    def check(self) -> None:
        require(0 <= self.low <= self.value <= self.high <= 1 and 0 <= self.near_copies <= 1)


@dataclass(frozen=True)
class Teaching:
    """Where the labels came from, for a model that had a pool, chosen rows or a model's labels."""

    labelled: int
    unlabelled: int  # rows that a teacher labelled
    random: int  # of the labelled rows, those that were not chosen, and so can measure
    encoders: tuple[str, ...] = ()  # of the teacher
    model_labelled: bool = False
    added: int = 0  # of the card's rows, those from the pool and those made of the labels' names

    def check(self) -> None:
        require(0 <= self.random <= self.labelled and min(self.unlabelled, self.added) >= 0)


@dataclass(frozen=True)
class Card:
    rows: int
    metric: str
    baseline: float  # its value for always guessing the commonest label
    estimate: Estimate | None
    calibrated: bool
    built: str  # ISO 8601, UTC
    versions: dict[str, str]
    label_rows: tuple[int, ...] = ()  # for each label; empty where they were not counted
    updates: int = 0  # since training; `rows` includes theirs
    feedback: int = 0  # how far into a log of corrections the updates have got
    balance: bool = False  # whether it was fitted so that every label counts the same
    teaching: Teaching | None = None

    @property
    def labelled_rows(self) -> int:
        """The rows learned from that came with their labels."""
        return self.rows - (self.teaching.added if self.teaching else 0)

    def check(self) -> None:
        require(0 <= self.baseline <= 1)
        require(min(self.rows, self.updates, self.feedback, *self.label_rows) >= 0)
