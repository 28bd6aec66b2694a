"""What training found on the way. Diagnosis reads it; it is not saved."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sortal.model.recipe import Examples, Losses, Recipe
from sortal.runtime.arrays import Offsets
from sortal.tables.dataset import Dataset
from sortal.training.blending.calibration import Calibration
from sortal.training.held_out import HeldOutPredictions
from sortal.training.splitting.folds import Split
from sortal.training.traffic import Traffic


@dataclass(frozen=True, eq=False)
class Run:
    dataset: Dataset
    examples: Examples
    tried: tuple[Recipe, ...]
    seconds: float
    split: Split | None = None  # None for `quick`
    held_out: HeldOutPredictions | None = None  # None too where no row could be held out
    repeats: HeldOutPredictions | None = None  # rows answered by the labels of their repeats
    screened: Offsets = field(default_factory=lambda: np.empty(0, np.int64))  # chose the recipes
    losses: dict[Recipe, Losses] = field(default_factory=dict)  # of the members, by epoch
    out_of_time: bool = False
    choice: Calibration | None = None  # among `tried`; None if there was nothing to choose
    # Only from shards. `dataset` then has just the held-out rows, so nothing can be fitted again.
    traffic: Traffic | None = None
