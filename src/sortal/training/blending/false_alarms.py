"""Sets a label's shift so that its false alarms stay under a cap, by the exact binomial bound."""

from __future__ import annotations

import numpy as np

from sortal.errors import SortalError
from sortal.model.costs import Costs, FalseAlarmCap, Stakes
from sortal.runtime.arrays import Bools, Floats, Offsets
from sortal.tables.wording import quoted
from sortal.task import MultiLabel, Task
from sortal.training.bound import RISK, fluke, rows_needed, worth_of_a_row
from sortal.training.held_out import HeldOut

_BEYOND = 1e-4  # past the last row that must not pass


def check_cap(cap: Stakes | None, held: HeldOut | None) -> None:
    """Refuses a cap that these held-out rows are too few to show."""
    if not isinstance(cap, FalseAlarmCap):
        return
    needed, rows = rows_needed(1 - cap.rate), 0 if held is None else len(_negatives(cap, held))
    if rows < needed:
        label = "the positive one" if held is None else quoted(held.targets.labels[cap.label])
        raise SortalError(
            f"To show a false positive rate of at most {cap.rate * 100:g}% takes {needed:,} "
            f"distinct held-out texts of labels other than {label}, and there are {rows:,}. "
            "Raise --max-fpr, or label more rows."
        )


def staked_shifts(
    stakes: Stakes, task: Task, shifts: Floats, logits: Floats, held: HeldOut
) -> Floats:
    """Returns the shifts that costs or a cap call for, in place of those that a metric did."""
    if isinstance(stakes, Costs):
        return stakes.shifts()
    return _capped(stakes, task, shifts, logits, held)


def _capped(
    cap: FalseAlarmCap, task: Task, shifts: Floats, logits: Floats, held: HeldOut
) -> Floats:
    """Returns the shifts with the highest one for the label that keeps the cap, 95 times in 100."""
    rows, shifts = _negatives(cap, held), shifts.copy()
    shifts[cap.label] = 0
    if not len(rows):
        return shifts
    scores = task.label_logits(logits[rows]) + shifts
    rival = np.delete(scores, cap.label, axis=1).max(axis=1, initial=-1e4)
    if isinstance(task, MultiLabel):  # the nearest label may be given although none passes
        rival = np.minimum(rival, 0) * task.at_least_one
    leads = scores[:, cap.label] - rival
    falling = np.sort(leads)[::-1]
    alarms: Bools = leads >= falling[int(cap.rate * len(rows))]
    worth = worth_of_a_row(~alarms, held.units[rows])
    passing = fluke(1 - cap.rate, np.array(len(rows) * worth), np.arange(len(rows)) * worth) <= RISK
    shifts[cap.label] = -falling[max(int(passing.sum()) - 1, 0)] - _BEYOND
    return shifts


def _negatives(cap: FalseAlarmCap, held: HeldOut) -> Offsets:
    """Returns one row, drawn at random, of each text that lacks the label."""
    rows = np.flatnonzero(~held.targets.having([cap.label]) & (held.weights > 0))
    rows = np.random.default_rng(held.seed).permutation(rows)
    return rows[np.unique(held.duplicates[rows], return_index=True)[1]]
