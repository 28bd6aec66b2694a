"""What training found on the way. Diagnosis reads it; it is not saved."""

from __future__ import annotations

from dataclasses import dataclass, field

from sortal.model.recipe import Examples, Losses, Recipe
from sortal.tables.dataset import Dataset
from sortal.training.blending.selection import HeldOut
from sortal.training.folds import Fold, Split
from sortal.training.search import Trial


@dataclass(frozen=True, eq=False)
class Run:
    dataset: Dataset
    examples: Examples
    tried: tuple[Recipe, ...]
    seconds: float
    split: Split | None = None  # None for `quick`
    held_out: HeldOut | None = None  # None too where no row could be held out
    losses: dict[Recipe, Losses] = field(default_factory=dict)  # of the members, by epoch
    out_of_time: bool = False
    # Of all that was tried, on the folds that each was tried on. Empty if there was no choice.
    trials: dict[tuple[Recipe, Fold], Trial] = field(default_factory=dict)
