"""Scores predictions against labels. The metrics equal scikit-learn's with `zero_division=0`."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from sortal.errors import SortalError
from sortal.runtime.arrays import Array, Bools, Doubles
from sortal.tables.dataset import Label, LabelTotals, Targets
from sortal.task import MultiLabel, Task

AREAS = ("roc_auc", "average_precision")  # they judge probabilities, not answers; see `areas`
_CALIBRATION_BINS = 15
_RARER = 0.4  # of the rows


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
    # None if no label has rows both with and without it.
    roc_auc: float | None = field(default=None, kw_only=True)
    average_precision: float | None = field(default=None, kw_only=True)

    def score(self, metric: str) -> float:
        return np.nan if (value := getattr(self, metric)) is None else float(value)


METRICS = tuple(own.name for own in fields(Metrics) if own.name not in AREAS)  # those of a `Tally`


def metric_named(name: str | None, default: str) -> str:
    """Returns the metric's standard name, such as "macro_f1" for "macro-F1"."""
    metric = default if name is None else name.lower().replace("-", "_")
    if metric not in (known := METRICS + AREAS):
        raise SortalError(f"There is no metric {name!r}. Choose from {', '.join(known)}.")
    return metric


def answer_metric(metric: str, task: Task) -> str:
    """Returns the metric that answers are tuned for. No cut-off changes an area."""
    return task.metric if metric in AREAS else metric


def defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def correct(truth: Targets, predicted: Array) -> Bools:
    return truth.task.correct(truth.values, predicted)


@dataclass(frozen=True, eq=False)
class Tally:
    """A tally counts each label's true positives, support and predictions, by rows or by weight."""

    hits: Doubles
    support: Doubles
    predicted: Doubles
    accuracy: float
    task: Task

    @classmethod
    def of(cls, truth: Targets, predicted: Array, weights: Array | None = None) -> Tally:
        weights = np.ones(len(truth)) if weights is None else weights.astype(np.float64)
        right = weights * correct(truth, predicted)
        if isinstance(task := truth.task, MultiLabel):
            hits = truth.with_values(task.shared(truth.values, predicted)).support(weights)
        else:
            hits = truth.support(right)
        chosen = truth.with_values(predicted).support(weights)
        accuracy = float(ratio(right.sum(), weights.sum()))
        return cls(hits, truth.support(weights), chosen, accuracy, truth.task)

    def per_label(self, measure: str) -> Doubles:
        wholes = {"precision": self.predicted, "recall": self.support}
        return ratio(self.hits, wholes.get(measure, (self.predicted + self.support) / 2))

    def score(self, metric: str) -> float:
        if metric == "accuracy":
            return self.accuracy
        if metric == "micro_f1":
            return float(ratio(2 * self.hits.sum(), self.predicted.sum() + self.support.sum()))
        average, measure = metric.split("_")
        weights = self.support if average == "weighted" else self.present
        return float(ratio((self.per_label(measure) * weights).sum(), weights.sum()))

    def scores(self) -> dict[str, Any]:
        """Returns every metric by name, as the fields of `Metrics`."""
        return {metric: self.score(metric) for metric in METRICS}

    @property
    def present(self) -> Bools:
        every = not (self.task.exclusive or self.task.shortlisted)
        return (self.support + self.predicted > 0) | every


def ratio(part: Any, whole: Any) -> Doubles:
    """Divides `part` by `whole`, taking a whole of 0 as 1 so that 0 out of 0 gives 0."""
    return np.asarray(part / np.where(whole == 0, 1, whole))


def baseline(metric: str, scored: LabelTotals, known: LabelTotals | None = None) -> float:
    """Returns the score of always guessing the commonest label of `known`, or else of `scored`."""
    if metric in AREAS:
        shares = ratio(scored.support, scored.weight)
        positive = positive_label(scored.task, (known or scored).support)
        return area_baseline(metric, shares[averaged_labels(shares, 1 - 1e-9 - shares, positive)])
    guess = np.arange(len(scored.support)) == (known or scored).support.argmax()
    exact = float(ratio(scored.alone[guess].sum(), scored.weight))
    tally = Tally(scored.support * guess, scored.support, guess * scored.weight, exact, scored.task)
    return min(tally.score(metric), 1.0)


def positive_label(task: Task, support: Array) -> int | None:
    """Of two exclusive labels, returns the second, as scikit-learn does, or a far rarer first."""
    if not task.exclusive or len(support) != 2:
        return None
    return int(support[0] >= _RARER * support.sum())


def averaged_labels(support: Doubles, against: Doubles, positive: int | None) -> Bools:
    """Returns the labels that an area is the mean of. Each needs rows with it and without it."""
    wanted = True if positive is None else np.arange(len(support)) == positive
    chosen: Bools = (support > 0) & (against > 0) & wanted
    return chosen


def area_baseline(metric: str, shares: Doubles) -> float:
    """Returns the area when all texts get the same answer, for labels with these shares of rows."""
    return float(shares.mean()) if metric != "roc_auc" and len(shares) else 0.5


def calibration_error(confidence: Doubles, right: Bools) -> float:
    """Returns the mean gap between confidence and accuracy, over 15 bins of equal width."""
    bins = np.clip(np.ceil(confidence * _CALIBRATION_BINS).astype(int) - 1, 0, None)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / max(len(right), 1))


@dataclass(frozen=True)
class RankScores:
    """Each is a mean over the rows, of their best `k` labels. A row with no label scores 0."""

    k: int
    precision: float
    recall: float
    ndcg: float


def rank_scores(truth: Targets, ranked: Array) -> tuple[RankScores, ...]:
    """Scores the first 1, 2 and so on of each row's `ranked` label numbers."""
    rows, labels = truth.task.pairs(truth.values)
    found, places = np.nonzero(ranked[rows] == labels[:, None])
    hits = np.zeros(ranked.shape)
    hits[rows[found], places] = 1
    ks, due = np.arange(1, ranked.shape[1] + 1), np.bincount(rows, minlength=len(truth))[:, None]
    so_far, gains = hits.cumsum(axis=1), 1 / np.log2(ks + 1)
    ndcg = ratio((hits * gains).cumsum(axis=1), ((ks <= due) * gains).cumsum(axis=1))
    means = (own.mean(axis=0).tolist() for own in (so_far / ks, ratio(so_far, due), ndcg))
    return tuple(map(RankScores, ks.tolist(), *means))


@dataclass(frozen=True)
class LabelScores:
    label: Label
    precision: float
    recall: float
    f1: float
    support: int
    predicted: int  # the rows that were given this label
    # None for a label with no rows here, or that the model does not know.
    roc_auc: float | None = None
    average_precision: float | None = None


@dataclass(frozen=True)
class Confusion:
    label: Label
    predicted: Label
    rows: int


def label_scores(
    tally: Tally, labels: tuple[Label, ...], *areas: Doubles
) -> tuple[LabelScores, ...]:
    """`areas` has each label's value for each of `AREAS`, or is empty."""
    columns = [tally.per_label(measure) for measure in ("precision", "recall", "f1")]
    columns += [tally.support.astype(int), tally.predicted.astype(int)]
    columns += [np.where(np.isnan(own), None, own) for own in areas]  # type: ignore[call-overload]
    present = np.flatnonzero(tally.present)
    names = [labels[at] for at in present.tolist()]
    return tuple(map(LabelScores, names, *(column[present].tolist() for column in columns)))


def confusions(truth: Targets, predicted: Array) -> tuple[Confusion, ...]:
    """Counts mistakes, commonest first. A multi-label one pairs a missed label with a wrong one."""
    size = len(truth.labels)
    cells, rows = truth.task.confusions(truth.values, predicted, size)
    order = np.argsort(-rows, kind="stable")
    return tuple(
        Confusion(truth.labels[cell // size], truth.labels[cell % size], count)
        for cell, count in zip(cells[order].tolist(), rows[order].tolist(), strict=True)
    )
