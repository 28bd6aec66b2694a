"""The top of a page: the answer in a sentence, and a few figures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from sortal.model.card import Estimate
from sortal.model.evaluation import Scores
from sortal.model.fitted import FittedModel
from sortal.report.html.review import Review
from sortal.report.layout import figure, metric_words, percent, rounded
from sortal.tables.wording import counted

GUESSING = "Always guessing the commonest label"
_HELD_OUT = {
    "random": "Measured on texts that the model had not seen, held out at random. "
    "Texts from a later time often score lower.",
    "groups": "Measured on texts from groups that the model had not seen.",
    "newest": "Measured on the newest texts, after learning from those before.",
}


class Bar(NamedTuple):
    title: str
    value: float
    figure: str
    bounds: tuple[float, float] | None = None
    muted: bool = False


class Tile(NamedTuple):
    figure: str
    words: str


class Step(NamedTuple):
    """`title` and `body` may be `Markup`. `section` is where the evidence is."""

    title: str
    body: str
    section: str = ""


@dataclass(frozen=True)
class Verdict:
    headline: str
    lead: str
    bars: list[Bar]
    tiles: list[Tile]


def training_verdict(model: FittedModel, review: Review | None, test: Scores | None) -> Verdict:
    card, expected = model.card, model.card.estimate
    learned = Tile(
        f"{card.rows:,}", f"texts to learn from, under {counted(len(model.labels), 'label')}"
    )
    if review is None:
        lead = "No rows were held out, so there is no estimate and confidences are uncalibrated."
        return Verdict("The model is trained, but not yet measured", lead, [], [learned])
    if expected is None:
        tested = evaluation_verdict(review, "test text")
        lead = f"{tested.lead} No training rows were held out, so this page rests on the test rows."
        return Verdict(tested.headline, lead, tested.bars, [*tested.tiles[1:], learned])
    value, bounds = _with_bounds(expected)
    headline = f"Expect {value} of new texts to get the right label"
    if card.metric == "accuracy" and not model.task.exclusive:
        headline = f"Expect {value} of new texts to get every label right"
    elif card.metric != "accuracy":
        headline = f"Expect a {metric_words(card.metric)} of {value} on new texts"
    bars = _bars(expected, card.baseline)
    if test:
        score = getattr(test, card.metric)
        title = f"This model, on {counted(test.rows, 'test text')}"
        bars.insert(1, Bar(title, score, figure(score, card.metric, rounded(expected)[0])))
    lead = f"Very likely {bounds}. {_HELD_OUT[expected.split]}{_meaning(card.metric)}"
    return Verdict(headline, lead, bars, [*_tiles(review), learned])


def evaluation_verdict(review: Review, noun: str = "text") -> Verdict:
    measured, scores = review.estimate, review.scores
    (value, bounds), rows = _with_bounds(measured), counted(scores.rows, noun)
    headline = f"The model gave the right label to {value} of {rows}"
    if scores.multi_label:
        headline = f"The model scored a micro F1 of {value} on {rows}"
    lead = f"On more texts like these, very likely {bounds}.{_meaning(measured.metric)}"
    tested = Tile(
        f"{scores.rows:,}", f"texts checked, under {counted(len(scores.per_label), 'label')}"
    )
    return Verdict(headline, lead, _bars(measured, review.baseline), [tested, *_tiles(review)])


def best_goal(review: Review) -> float | None:
    """95% where it is in reach, or else the nearest."""
    return min(review.goals, key=lambda goal: abs(goal - 0.95), default=None)


def _tiles(review: Review) -> list[Tile]:
    scores, promise = review.scores, review.outcomes.model.promise
    unit = "texts with any label missed or added" if scores.multi_label else "mistakes"
    tiles = [Tile(f"{review.wrong:,}", f"{unit}, among {scores.rows:,} checked")]
    if promise and review.outcomes.run:
        goal = f"{promise.precision * 100:g}%"
        tiles.append(Tile(percent(promise.share, 0), f"need no person, at {goal} right or better"))
    elif promise and scores.accepted.precision is not None:
        right = percent(scores.accepted.precision)
        tiles.append(
            Tile(percent(scores.accepted.share, 0), f"accepted, and {right} of those right")
        )
    elif best := best_goal(review):
        share = percent(review.goals[best].share, 0)
        tiles.append(Tile(share, f"could go without a person, at {best:.0%} right or better"))
    return tiles


def _bars(estimate: Estimate, baseline: float) -> list[Bar]:
    digits = rounded(estimate)[0]
    own, guess = (figure(x, estimate.metric, digits) for x in (estimate.value, baseline))
    return [
        Bar("This model", estimate.value, own, (estimate.low, estimate.high)),
        Bar(GUESSING, baseline, guess, muted=True),
    ]


def _with_bounds(estimate: Estimate) -> tuple[str, str]:
    digits, *ends = rounded(estimate)
    value, low, high = (figure(x, estimate.metric, digits) for x in (estimate.value, *ends))
    return value, f"between {low} and {high}"


def _meaning(metric: str) -> str:
    if not metric.endswith("f1"):
        return ""
    return " F1 runs from 0 to 1, and falls both for a label missed and for one wrongly given."
