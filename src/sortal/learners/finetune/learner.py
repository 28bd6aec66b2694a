"""The settings of fine-tuning."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError
from sortal.learners.base import Problem
from sortal.learners.finetune.head import TransformerHead
from sortal.learners.finetune.limits import LONGEST, SHORTEST
from sortal.learners.mlp.learner import split_off

_VALIDATION = 0.1


@dataclass(frozen=True)
class Finetune:
    name: ClassVar[str] = "finetune"
    needs_counts: ClassVar[bool] = False

    encoder: str = "distilbert/distilbert-base-uncased"  # a name on the hub, or a folder
    rate: float = 5e-5
    weight_decay: float = 0.01
    batch: int = 32
    epochs: int = 0  # at most; 0 is 3, or up to 20 where the rows are few
    patience: int = 3  # epochs without a lower validation loss before it stops; 0 never stops
    length: int = 128  # word pieces read of each text
    mixed: bool = True  # train with 16-bit arithmetic where the hardware has it

    def __post_init__(self) -> None:
        for setting, valid, expected in (
            ("encoder", self.encoder.strip(), "a model's name or folder"),
            ("rate", 0 < self.rate <= 0.01, "above 0 and at most 0.01, such as 5e-5"),
            ("weight_decay", 0 <= self.weight_decay <= 1, "from 0 to 1"),
            ("batch", self.batch > 0, "1 or more"),
            ("epochs", self.epochs >= 0, "1 or more, or 0 to go by the number of rows"),
            ("patience", self.patience >= 0, "0 or more"),
            ("length", SHORTEST <= self.length <= LONGEST, f"from {SHORTEST} to {LONGEST:,}"),
        ):
            if not valid:
                given = getattr(self, setting)
                raise SortalError(f"For finetune, {setting} should be {expected}, not {given!r}.")

    def fit(self, problem: Problem) -> TransformerHead:
        """Sets some of its own rows aside to stop on."""
        from sortal.learners.finetune.tuning import tune

        rows, held = split_off(problem, _VALIDATION if self.patience else 0)
        return tune(self, (problem, rows), (problem, held), None)

    def fit_until(self, problem: Problem, held: Problem, deadline: float | None) -> TransformerHead:
        """Learns from every row, and stops on `held`, or by the deadline."""
        from sortal.learners.finetune.tuning import tune

        learnt, judged = ((part, np.arange(len(part.matrix))) for part in (problem, held))
        return tune(self, learnt, judged, deadline)
