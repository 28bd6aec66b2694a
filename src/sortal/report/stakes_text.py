"""Says what the mistakes cost, and how much is found of a label that is rare or under a cap."""

from __future__ import annotations

import math

from sortal.cautions import caution_line
from sortal.model.card import LabelEstimate
from sortal.model.costs import Costs, FalseAlarmCap
from sortal.model.evaluation import Scores
from sortal.model.fitted import FittedModel
from sortal.report.layout import percent, shown
from sortal.tables.wording import counted


def expected_lines(model: FittedModel) -> list[str]:
    """Returns the lines that come before the estimate's own."""
    estimate, stakes, lines = model.card.estimate, model.rule.stakes, []
    if estimate and estimate.found:
        lines.append(_found(model, estimate.found))
    if isinstance(stakes, FalseAlarmCap):
        label, rate = shown(model.labels[stakes.label]), f"{stakes.rate * 100:g}%"
        if estimate:
            lines.append(f"It takes at most {rate} of the other texts for {label}.")
        else:
            line = f"An update may have broken the cap of {rate} on false alarms of {label}."
            lines.append(caution_line("above_cap", f"{line} One with --holdout sets it anew."))
    if isinstance(stakes, Costs) and estimate and (cost := estimate.cost):
        value = f"{_amount(cost.value)} ({_amount(cost.low)}-{_amount(cost.high)})"
        what = f"a cost of {value} a text"
        if cost.kappa is not None:
            what = f"a mean absolute error of {value}, and a weighted kappa of {cost.kappa:.2f}"
        lines.append(f"Expect {what}. Always giving one answer: {_amount(cost.guessing)} at best.")
    return lines


def _found(model: FittedModel, own: LabelEstimate) -> str:
    interval = f"{math.floor(100 * own.low)}-{math.ceil(100 * own.high)}"
    found = f"{percent(own.recall, 0)} ({interval}) of {shown(model.labels[own.label])}"
    precision = f", with a precision of {percent(own.precision, 0)}" * (own.recall > 0)
    return f"Expect it to find {found}{precision}. That label is {percent(own.share)} of the rows."


def scored_lines(scores: Scores) -> list[str]:
    """Returns the lines that come before an evaluation's accuracy."""
    own, lines = scores.stakes, []
    row = next((row for row in scores.per_label if row.label == own.label), None)
    if row and row.support:
        found = f"{percent(row.recall)} of the {counted(row.support, 'row')} of {shown(row.label)}"
        lines.append(f"It finds {found}, with a precision of {percent(row.precision)}.")
    if own.max_fpr and (rate := own.false_positive_rate) is not None:
        line = f"It takes {percent(rate, 2)} of the other rows for {shown(own.label)}"
        cap = f"the cap of {own.max_fpr * 100:g}%"
        cause = "by chance if the rows are few, or because they differ from the training rows"
        above = caution_line("above_cap", f"{line}. That is above {cap}: {cause}.")
        lines.append(above if rate > own.max_fpr else f"{line}, within {cap}.")
    if own.kappa is not None and own.cost is not None:
        lines.append(f"Mean absolute error {_amount(own.cost)}. Weighted kappa {own.kappa:.3f}.")
    elif own.cost is not None:
        total = _amount(own.cost * scores.rows)
        lines.append(f"The answers cost {_amount(own.cost)} a text, {total} in all.")
    return lines


def _amount(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 100 else f"{float(f'{cost:.3g}'):g}"
