"""An SVM on features scaled by their Naive Bayes log-count ratios (Wang and Manning, ACL 2012)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sortal.errors import SortalError
from sortal.learners.base import LinearHead, Problem
from sortal.learners.naive_bayes import log_ratios
from sortal.learners.svm import Svm
from sortal.runtime.arrays import Floats


@dataclass(frozen=True)
class NbSvm(Svm):
    name: ClassVar[str] = "nbsvm"
    needs_counts: ClassVar[bool] = True
    streams: ClassVar[bool] = False  # the ratios need every row's counts before the first pass

    c: float = 1.0
    alpha: float = 1.0  # added to every count
    beta: float = 0.25  # the SVM's share of each weight; the rest is their mean magnitude

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.alpha > 0 and 0 <= self.beta <= 1):
            raise SortalError("nbsvm needs an alpha above 0 and a beta from 0 to 1.")

    def fit(self, problem: Problem) -> LinearHead:
        ones = np.broadcast_to(np.float32(1), problem.matrix.values.shape)  # they take no memory
        presence = problem.matrix.with_values(ones)
        weights = problem.row_weights()[:, None]
        totals = presence.label_totals(weights)[:, 0]

        def ratios(start: int, stop: int) -> Floats:
            counts = presence.label_totals(problem.positives(start, stop) * weights)
            return log_ratios(counts, totals, self.alpha)

        def gains(start: int, stop: int) -> Floats:
            own = ratios(start, stop)
            return np.square(own, out=own)

        head = self.fit_scaled(problem, gains)
        if self.beta == 1 or not problem.matrix.width:
            return head
        ratio = ratios(0, problem.outputs)
        own = np.divide(head.weights, ratio, out=np.zeros_like(ratio), where=ratio != 0)
        mixed = (1 - self.beta) * np.abs(own).mean(axis=0) * ratio + self.beta * head.weights
        return LinearHead.of(mixed, self.beta * head.bias)
