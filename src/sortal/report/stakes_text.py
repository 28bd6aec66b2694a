"""Says what the mistakes cost, and the recall of a label that is rare or under a cap."""

from __future__ import annotations

import math

from sortal.cautions import caution_line
from sortal.model.card import LabelEstimate
from sortal.model.costs import Costs, FalseAlarmCap
from sortal.model.evaluation import Scores
from sortal.model.fitted import FittedModel
from sortal.report.layout import INTERVAL, percent, shown
from sortal.tables.wording import counted


def expected_lines(model: FittedModel) -> list[str]:
    """Returns the lines that come before the estimate's own."""
    estimate, stakes, lines = model.card.estimate, model.rule.stakes, []
    if estimate and estimate.found:
        lines.append(_found(model, estimate.found))
    if isinstance(stakes, FalseAlarmCap):
        label, rate = shown(model.labels[stakes.label]), f"{stakes.rate * 100:g}%"
        if estimate:
            lines.append(f"Its false positive rate for {label} is at most {rate}.")
        else:
            line = f"An update may have raised the false positive rate for {label} above {rate}."
            line += " Update with --holdout to set the threshold again."
            lines.append(caution_line("above_cap", line))
    if isinstance(stakes, Costs) and estimate and (cost := estimate.cost):
        value = f"{_amount(cost.value)} ({INTERVAL} {_amount(cost.low)}-{_amount(cost.high)})"
        what = f"a cost per text of {value}"
        if cost.kappa is not None:
            what = f"a mean absolute error of {value}, and a weighted kappa of {cost.kappa:.2f}"
        lines.append(f"Expect {what}. The best constant answer scores {_amount(cost.guessing)}.")
    return lines


def _found(model: FittedModel, own: LabelEstimate) -> str:
    interval = f"{math.floor(100 * own.low)}-{math.ceil(100 * own.high)}"
    recall = f"{percent(own.recall, 0)} recall ({INTERVAL} {interval}%)"
    precision = f" and {percent(own.precision, 0)} precision" * (own.recall > 0)
    return (
        f"Expect {recall}{precision} for {shown(model.labels[own.label])}. "
        f"That label is {percent(own.share)} of the rows."
    )


def scored_lines(scores: Scores) -> list[str]:
    """Returns the lines that come before an evaluation's accuracy."""
    own, lines = scores.stakes, []
    row = next((row for row in scores.per_label if row.label == own.label), None)
    if row and row.support:
        both = f"recall is {percent(row.recall)} and precision is {percent(row.precision)}"
        lines.append(f"For {shown(row.label)} ({counted(row.support, 'row')}), {both}.")
    if own.max_fpr and (rate := own.false_positive_rate) is not None:
        line = f"The false positive rate for {shown(own.label)} is {percent(rate, 2)}"
        cap = f"the limit of {own.max_fpr * 100:g}%"
        cause = "by chance if the rows are few, or because they differ from the training rows"
        above = caution_line("above_cap", f"{line}. That is above {cap}: {cause}.")
        lines.append(above if rate > own.max_fpr else f"{line}, within {cap}.")
    if own.kappa is not None and own.cost is not None:
        lines.append(f"Mean absolute error {_amount(own.cost)}. Weighted kappa {own.kappa:.3f}.")
    elif own.cost is not None:
        total = _amount(own.cost * scores.rows)
        lines.append(f"The answers cost {_amount(own.cost)} per text, {total} in all.")
    return lines


def _amount(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 100 else f"{float(f'{cost:.3g}'):g}"
