"""The result of `Model.evaluate`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from sortal.errors import SortalError
from sortal.model.evaluation import Scores
from sortal.report.scores_text import describe_scores


class Evaluation(Scores):
    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    def failed_gates(
        self,
        min_accuracy: float | None = None,
        min_macro_f1: float | None = None,
        min_accept_precision: float | None = None,
    ) -> list[str]:
        """A sentence for each minimum that is not met."""
        gates = [
            ("Accuracy", self.accuracy, min_accuracy),
            ("Macro F1", self.macro_f1, min_macro_f1),
            ("Precision on accepted texts", self.accepted.precision, min_accept_precision),
        ]
        failures = []
        for name, value, least in gates:
            if least is None:
                continue
            if not 0 <= least <= 1:
                raise SortalError(f"A minimum is a share from 0 to 1, such as 0.9, not {least:g}.")
            if value is None:
                failures.append(f"{name} cannot reach {least:g}: no text was accepted.")
            elif value < least:
                failures.append(f"{name} is {value:.4f}, below the minimum of {least:g}.")
        return failures

    def __repr__(self) -> str:
        return describe_scores(self)
