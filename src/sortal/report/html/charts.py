"""Where a line chart's marks go. Places are shares of the plot, so it fits any width."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sortal.areas import LabelCurve
from sortal.diagnosis.curves import Bin, Cut, LearningCurve, Tradeoffs
from sortal.model.recipe import Losses
from sortal.report.html.rendering import metric_title
from sortal.report.html.review import Review
from sortal.report.html.short_names import short_names
from sortal.report.layout import figure, percent, shown
from sortal.tables.wording import counted
from sortal.training.comparing.standings import Curve

_MOST_TICKS = 6
_MOST_DOTS = 12
_FEWEST_ROWS = 5  # behind a dot


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def around(cls, title: str, values: Sequence[float], share: bool = True) -> Axis:
        """With round ends. A `share` stays within 0 and 100%."""
        low, high = min(values), max(values)
        if high - low < 0.01 * (1 if share else abs(high) + 0.01):
            low, high = max(low - 0.02, 0), min(high + 0.02, 1 if share else math.inf)
        least = (high - low) / (_MOST_TICKS - 1)
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= least * 0.999)
        ends = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        ticks = [number * step for number in range(ends[0], ends[1] + 1)]
        name = (lambda tick: f"{tick * 100:g}%") if share else "{:g}".format
        return cls(title, ticks[0], ticks[-1], {tick: name(tick) for tick in ticks})

    @classmethod
    def of_steps(cls, title: str, names: Sequence[str]) -> Axis:
        """Evenly spaced, at 0, 1, 2 and so on."""
        every = math.ceil(len(names) / _MOST_TICKS)
        ticks = {float(at): names[at] for at in range(0, len(names), every)}
        return cls(title, -0.25, len(names) - 0.75, ticks)

    def place(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


class Dot(NamedTuple):
    x: float
    y: float
    tip: str = ""  # a dot without one is only a corner of its line
    bounds: tuple[float, float] | None = None


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    lines: dict[str, list[Dot]]
    diagonal: bool = False


def review_charts(review: Review) -> dict[str, Any]:
    """Returns the charts that a page and a notebook share. `threshold` comes with its label."""
    texts, found = "New texts" if review.repeats else "Texts", review.tradeoffs
    return {
        "calibration": calibration_chart(review.bins),
        "acceptance": acceptance_chart(review.cuts, review.marks, texts),
        "tradeoff": found and precision_recall_chart(found),
        "threshold": found and next((n, threshold_chart(own)) for n, own in found.labels.items()),
    }


def calibration_chart(bins: Sequence[Bin]) -> Chart:
    def tip(own: Bin) -> str:
        said, right = percent(own.confidence, 0), percent(own.right, 0)
        return f"{counted(own.rows, 'text')}: {said} confident, {right} right"

    bins = [own for own in bins if own.rows >= _FEWEST_ROWS] or bins
    dots = [Dot(own.confidence, own.right, tip(own), (own.low, own.high)) for own in bins]
    x, y = (Axis.around(title, [0, 1]) for title in ("Confidence", "Accuracy"))
    return Chart(x, y, {"": dots}, diagonal=True)


def acceptance_chart(cuts: Sequence[Cut], marked: Sequence[Cut], texts: str) -> Chart:
    def tip(cut: Cut) -> str:
        return f"The most confident {percent(cut.share, 0)} are {percent(cut.precision)} right"

    corners = (Dot(cut.share, cut.precision) for cut in cuts)
    dots = sorted([*corners, *(Dot(cut.share, cut.precision, tip(cut)) for cut in marked)])
    y = Axis.around("Precision of those accepted", [1, *(dot.y for dot in dots)])
    return Chart(Axis.around(f"{texts} accepted, most confident first", [0, 1]), y, {"": dots})


def precision_recall_chart(found: Tradeoffs) -> Chart:
    def steps(curve: LabelCurve) -> list[Dot]:
        """Precision holds over each gain in recall, so the area below is average precision."""
        ends = np.append(0, curve.recall).repeat(2)[1:-1]
        return list(map(Dot, ends.tolist(), curve.precision.repeat(2).tolist()))

    lines = {"mean of the labels": steps(found.mean)} if found.mean else {}
    lines |= dict(
        zip(short_names(found.labels, 40), map(steps, found.labels.values()), strict=True)
    )
    x, y = (Axis.around(title, [0, 1]) for title in ("Recall", "Precision"))
    return Chart(x, y, lines)


def threshold_chart(curve: LabelCurve) -> Chart:
    """Draws a label's precision and recall by the probability from which it is given."""
    cuts = [*curve.thresholds.tolist(), 0]
    lines = {
        "precision": list(map(Dot, cuts, curve.precision.tolist())),
        "recall": [Dot(cuts[0], 0), *map(Dot, cuts, [*curve.recall.tolist(), 1])],
    }
    x, y = (Axis.around(title, [0, 1]) for title in ("Threshold on the probability", "Share"))
    return Chart(x, y, lines)


def learning_chart(curve: LearningCurve) -> Chart:
    dots = [
        Dot(rows, score, f"{counted(rows, 'text')}: {figure(score, curve.metric)}")
        for rows, score in zip(curve.rows, curve.scores, strict=True)
    ]
    x = Axis("Labelled texts", 0, curve.rows[-1] * 1.04, {rows: f"{rows:,}" for rows in curve.rows})
    if len(curve.rows) > 3:  # its label would touch the next
        del x.ticks[curve.rows[1]]
    y = Axis.around(metric_title(curve.metric), curve.scores, share=curve.metric == "accuracy")
    return Chart(x, y, {"": dots})


def loss_chart(losses: Losses) -> Chart:
    epochs = [str(epoch + 1) for epoch in range(max(map(len, losses.values())))]
    y = Axis.around("Loss", [0, *np.concatenate(list(losses.values()))], share=False)
    return _stepped(Axis.of_steps("Epoch", epochs), y, losses, "{:.3g}".format)


def setting_chart(curve: Curve) -> Chart:
    errors = {
        "training": [1 - point.train_accuracy for point in curve.points],
        "held out": [1 - point.accuracy for point in curve.points],
    }
    x = Axis.of_steps(shown(curve.setting), [shown(point.value, 10) for point in curve.points])
    y = Axis.around("Error rate", [0, *errors["training"], *errors["held out"]])
    return _stepped(x, y, errors, percent)


def _stepped(x: Axis, y: Axis, series: Losses, tip: Callable[[float], str]) -> Chart:
    def dots(values: list[float]) -> list[Dot]:
        return [Dot(at, v, tip(v) * (len(values) <= _MOST_DOTS)) for at, v in enumerate(values)]

    return Chart(x, y, {name: dots(values) for name, values in series.items()})
