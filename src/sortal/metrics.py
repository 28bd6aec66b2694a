"""Scores of predictions against labels. They equal scikit-learn's, with `zero_division=0`."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from sortal.errors import SortalError
from sortal.runtime.arrays import Array, Bools, Doubles
from sortal.tables.dataset import Label, Targets

_CALIBRATION_BINS = 15


@dataclass(frozen=True, eq=False, repr=False)
class Metrics:
    accuracy: float  # with several labels a row, of whole rows
    micro_f1: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    weighted_precision: float
    weighted_recall: float
    weighted_f1: float

    def score(self, metric: str) -> float:
        return float(getattr(self, metric))


METRICS = tuple(field.name for field in fields(Metrics))


def default_metric(multi_label: bool, balance: bool = False) -> str:
    """Accuracy would mark a balanced model down for doing what was asked."""
    return "macro_f1" if balance else "micro_f1" if multi_label else "accuracy"


def metric_named(name: str | None, default: str) -> str:
    """Takes "macro-F1" for "macro_f1"."""
    metric = default if name is None else name.lower().replace("-", "_")
    if metric not in METRICS:
        raise SortalError(f"There is no metric {name!r}. Choose from {', '.join(METRICS)}.")
    return metric


def correct(truth: Targets, predicted: Array) -> Bools:
    """A multi-label row is right only if every one of its labels is."""
    same: Bools = truth.values == predicted
    return np.all(same, axis=1) if truth.multi_label else same


@dataclass(frozen=True, eq=False)
class Tally:
    """Rows, or their total weight, for each label."""

    hits: Doubles
    support: Doubles
    predicted: Doubles
    accuracy: float
    multi_label: bool

    @classmethod
    def of(cls, truth: Targets, predicted: Array, weights: Array | None = None) -> Tally:
        weights = np.ones(len(truth)) if weights is None else weights.astype(np.float64)
        right = weights * correct(truth, predicted)
        if truth.multi_label:
            hits = Targets(truth.labels, truth.values & predicted).support(weights)
        else:
            hits = truth.support(right)
        chosen = Targets(truth.labels, predicted).support(weights)
        accuracy = float(ratio(right.sum(), weights.sum()))
        return cls(hits, truth.support(weights), chosen, accuracy, truth.multi_label)

    def per_label(self, measure: str) -> Doubles:
        wholes = {"precision": self.predicted, "recall": self.support}
        return ratio(self.hits, wholes.get(measure, (self.predicted + self.support) / 2))

    def score(self, metric: str) -> float:
        if metric == "accuracy":
            return self.accuracy
        if metric == "micro_f1":
            return float(ratio(2 * self.hits.sum(), self.predicted.sum() + self.support.sum()))
        average, measure = metric.split("_")
        weights = self.support if average == "weighted" else self.in_play
        return float(ratio((self.per_label(measure) * weights).sum(), weights.sum()))

    def scores(self) -> dict[str, Any]:
        """The fields of `Metrics`."""
        return {metric: self.score(metric) for metric in METRICS}

    @property
    def in_play(self) -> Bools:
        return (self.support + self.predicted > 0) | self.multi_label


def ratio(part: Any, whole: Any) -> Doubles:
    """0 where the whole is 0."""
    return np.asarray(part / np.where(whole == 0, 1, whole))


def commonest_guess(targets: Targets, weights: Array | None = None) -> Array:
    """Predictions that ignore the text."""
    label = targets.support(weights).argmax()
    if targets.multi_label:
        return np.tile(np.arange(len(targets.labels)) == label, (len(targets), 1))
    return np.full(len(targets), label)


def calibration_error(confidence: Doubles, right: Bools) -> float:
    """The mean gap between confidence and accuracy, over 15 bins of equal width."""
    bins = np.clip(np.ceil(confidence * _CALIBRATION_BINS).astype(int) - 1, 0, None)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / max(len(right), 1))


@dataclass(frozen=True)
class LabelScores:
    label: Label
    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True)
class Confusion:
    label: Label
    predicted: Label
    rows: int


def label_scores(tally: Tally, labels: tuple[Label, ...]) -> tuple[LabelScores, ...]:
    precision, recall, f1 = (tally.per_label(m).tolist() for m in ("precision", "recall", "f1"))
    return tuple(
        LabelScores(labels[at], precision[at], recall[at], f1[at], int(tally.support[at]))
        for at in np.flatnonzero(tally.in_play).tolist()
    )


def confusions(truth: Targets, predicted: Array) -> tuple[Confusion, ...]:
    """Mistakes, commonest first. For multi-label rows: a missed label beside a wrong one."""
    size = len(truth.labels)
    if truth.multi_label:
        missed, added = truth.values & ~predicted, predicted & ~truth.values
        grid = (missed.T.astype(np.float32) @ added.astype(np.float32)).ravel().astype(np.int64)
        cells, rows = np.flatnonzero(grid), grid[grid > 0]
    else:
        pairs = truth.values.astype(np.int64) * size + predicted
        cells, rows = np.unique(pairs[truth.values != predicted], return_counts=True)
    order = np.argsort(-rows, kind="stable")
    return tuple(
        Confusion(truth.labels[cell // size], truth.labels[cell % size], count)
        for cell, count in zip(cells[order].tolist(), rows[order].tolist(), strict=True)
    )
