"""What a look at new traffic found, as plain data. Every interval is a 95% one."""

from __future__ import annotations

from dataclasses import dataclass

from sortal.tables.dataset import Label

FEWEST_ROWS = 30  # distinct texts, to say that nothing has changed


@dataclass(frozen=True)
class LabelShare:
    """A label's share of the rows. Without a profile, only `predicted` is known."""

    label: Label
    predicted: float  # the share that was given the label
    before: float | None = None
    share: float | None = None  # corrected for the model's confusions
    low: float | None = None
    high: float | None = None
    changed: bool = False


@dataclass(frozen=True)
class Signal:
    """A share of the new traffic, beside that of the held-out rows if it is known."""

    before: float | None
    share: float
    low: float
    high: float
    changed: bool  # for the worse


@dataclass(frozen=True)
class NewTopic:
    terms: tuple[str, ...]
    rows: tuple[int, ...]  # those that were looked at: the most typical first, and copies last
    texts: int  # how many of them are not copies
    share: float  # of all rows
    examples: tuple[str, ...]
    taken_for: Label | None  # the label that the model gives its texts most often
    alarming: bool  # large and clear enough to count as drift by itself


@dataclass(frozen=True, eq=False)
class Findings:
    rows: int
    sampled: int  # the rows that were scored
    distinct: int  # of their texts
    compared: bool  # with held-out rows
    mix: tuple[LabelShare, ...]  # the largest change first
    accepted: Signal
    unsure: Signal | None
    unknown_words: Signal | None
    new_topics: tuple[NewTopic, ...]  # the largest first

    @property
    def reasons(self) -> list[str]:
        """Returns the names of the fields that show a change."""
        signals = {name: getattr(self, name) for name in ("accepted", "unsure", "unknown_words")}
        changed = {"mix": any(own.changed for own in self.mix)}
        changed |= {name: own is not None and own.changed for name, own in signals.items()}
        changed["new_topics"] = any(own.alarming for own in self.new_topics)
        return [name for name in changed if changed[name]]

    @property
    def drifted(self) -> bool | None:
        """None where nothing shows a change, but there is too little to compare with."""
        enough = self.compared and self.distinct >= FEWEST_ROWS
        return bool(self.reasons) or (False if enough else None)
