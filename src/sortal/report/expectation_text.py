"""Says what to expect of a model. The terminal, pages and notebooks all draw on these words."""

from __future__ import annotations

from dataclasses import replace

from sortal.cautions import caution_line
from sortal.model.card import Card, Estimate, SliceScore
from sortal.model.fitted import FittedModel
from sortal.report.layout import INTERVAL, a_metric, figure, percent, rounded
from sortal.report.levels_text import estimate_lines, reach_lines
from sortal.report.promise_text import describe_promise, shortfall_lines
from sortal.report.stakes_text import expected_lines
from sortal.tables.wording import counted
from sortal.training.estimate import FEWEST_TO_MEASURE
from sortal.training.run import Run

_SCOPES = {
    "random": "on texts like these",
    "groups": "on texts from new groups",
    "newest": "on the newest rows, when trained on earlier ones",
}
_NEAR_SHARE_TO_TELL = 0.2
_SHARE_TO_TELL, _GAP_TO_TELL = 0.02, 0.01  # of repeats, and between their score and new texts'


def verdict(model: FittedModel, tried_to: bool = False, run: Run | None = None) -> list[str]:
    """Returns the estimate and the promise. `tried_to` is whether an estimate was attempted."""
    card = model.card
    fall = late_fall(card)
    lines = [_expectation(card, tried_to, fall), *_teaching_lines(card), *repeats_lines(card)]
    if fall:
        newest = f"newest {counted(fall.rows, 'row')} it scores {figure(fall.score, card.metric)}"
        rest = f"{newest}: the texts or their labels have changed, so expect nearer that."
        lines.insert(1, caution_line("late_fall", f"  On the {rest}"))
    elif run and run.split and run.split.kind == "random" and run.held_out and not card.teaching:
        lines.append("  Rows were held out at random; texts from a later time often score lower.")
    lines[:0] = expected_lines(model)
    lines += estimate_lines(card.estimate.levels if card.estimate else ())
    if promise := model.promise:
        lines.append(describe_promise(promise, card, bool(fall)))
        if promise.accepts_some and card.estimate and not fall:
            lines += reach_lines(card.estimate.levels, promise.levels)
        lines += shortfall_lines(model, promise)
    return lines


def may_be_guessing(estimate: Estimate, baseline: float) -> bool:
    """Tells whether the interval, as it is shown, reaches down to the score of guessing.

    Under costs or a cap the model gives up some of that score on purpose, so it is judged by those.
    """
    if cost := estimate.cost:
        return cost.high >= cost.guessing
    if (found := estimate.found) and found.cap is not None:
        return found.low <= found.cap
    return rounded(estimate)[1] <= baseline


def falls_short(card: Card, score: float, rows: int) -> bool:
    """Tells whether a score is below the estimate's interval by two of its own standard errors."""
    if (estimate := card.estimate) is None:
        return False
    low = estimate.low
    if repeats := estimate.repeats:  # which lower the score of mixed traffic if they are harder
        low += repeats.share * min(repeats.low - low, 0)
    return bool(score < low - rows**-0.5)


def late_fall(card: Card) -> SliceScore | None:
    """Returns the score on the last slice of time, if it is clearly below the pooled estimate."""
    last = card.estimate.newest if card.estimate else None
    return last if last and falls_short(card, last.score, last.rows) else None


def repeats_estimate(card: Card) -> Estimate | None:
    """Returns the estimate for repeats, if there are enough of them and they score otherwise."""
    if card.estimate is None or (repeats := card.estimate.repeats) is None:
        return None
    if repeats.share < _SHARE_TO_TELL or abs(repeats.value - card.estimate.value) < _GAP_TO_TELL:
        return None
    return replace(card.estimate, value=repeats.value, low=repeats.low, high=repeats.high)


def repeats_lines(card: Card) -> list[str]:
    """Returns a sentence on the repeats, and one on unscored near copies, if they matter."""
    share, near = card.estimate.near_copies if card.estimate else 0, []
    if share >= _NEAR_SHARE_TO_TELL:
        near.append(
            f"  {percent(share, 0)} of the rows are near duplicates, and may score otherwise."
        )
    if (own := repeats_estimate(card)) is None or own.repeats is None:
        return near
    return [
        *near,
        f"  But {percent(own.repeats.share, 0)} of the rows repeat another text, exactly or "
        f"nearly. On such repeats, expect {with_interval(own, named=False)}.",
    ]


def _teaching_lines(card: Card) -> list[str]:
    if (own := card.teaching) is None or card.estimate is None or card.updates:
        return []
    lines = []
    if own.random < own.labelled:
        drawn = f"{counted(card.estimate.rows, 'row')} drawn at random"
        lines.append(f"  That is measured on the {drawn}. The others were chosen to be hard.")
    if own.model_labelled:
        line = "  The rows are model-labelled, so it measures agreement with that model, not truth."
        lines.append(caution_line("model_labelled", line))
    return lines


def with_interval(estimate: Estimate, *, named: bool = True) -> str:
    """Returns the score and its interval. `named` says what the interval is."""
    digits, low, high = rounded(estimate)
    value, mark = figure(estimate.value, estimate.metric, digits), " by weight" * estimate.weighted
    name = f"{INTERVAL} " * named
    if estimate.metric == "accuracy":
        return f"{value} accuracy{mark} ({name}{low * 100:.{digits}f}-{high:.{digits}%})"
    bounds = "-".join(figure(end, estimate.metric, digits) for end in (low, high))
    return f"{a_metric(estimate.metric)} of {value}{mark} ({name}{bounds})"


def _expectation(card: Card, tried_to: bool, fall: SliceScore | None) -> str:
    estimate = card.estimate
    if estimate is None and card.updates:
        line = "The model has no estimate since its update. To get one, update with --holdout DATA."
        return caution_line("no_estimate", line)
    if estimate is None and card.teaching and card.teaching.random < FEWEST_TO_MEASURE:
        line = (
            "The model is unmeasured, and its confidences are uncalibrated. To measure and improve "
            "it, answer at least 50 questions of `sortal label`, and train on its file too."
        )
        return caution_line("no_estimate", line)
    if estimate is None:
        way = (
            "The rows are too few, or too alike, to hold any out."
            if tried_to
            else "To get both, train with the default effort, auto."
        )
        line = f"No estimate of accuracy was made, and confidences are uncalibrated. {way}"
        return caution_line("no_estimate", line)
    digits = rounded(estimate)[0]
    scope, repeats = _SCOPES[estimate.split], bool(repeats_lines(card))
    if repeats:
        scope = scope.replace("on texts", "on new texts").replace("on the", "on new texts in the")
    line = f"Expect {with_interval(estimate)} {scope}."
    if fall:
        line = (
            f"Expect nearer {figure(fall.score, card.metric, 0)}, although over a longer time it "
            f"had {with_interval(estimate)}."
        )
    guessing = figure(card.baseline, card.metric, digits)
    line += f" Always guessing the commonest label scores {guessing}."
    doubt = f"{line} The model may be no better than that{' on them' * repeats}."
    return caution_line("no_skill", doubt) if may_be_guessing(estimate, card.baseline) else line
