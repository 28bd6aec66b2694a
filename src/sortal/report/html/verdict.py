"""The top of a page: the answer in a sentence, and a few figures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from sortal.metrics import AREAS
from sortal.model.card import Estimate
from sortal.model.evaluation import Scores
from sortal.model.fitted import FittedModel
from sortal.report.expectation_text import repeats_lines
from sortal.report.html.review import Review
from sortal.report.layout import a_metric, figure, percent, rounded
from sortal.report.promise_text import promised
from sortal.report.stakes_text import expected_lines, scored_lines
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

    @classmethod
    def of(cls, number: int, noun: str, rest: str = "") -> Tile:
        """Returns the tile for a number of things, with the noun in the singular for one."""
        return cls(*f"{counted(number, noun)} {rest}".rstrip().split(" ", 1))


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
    noun, labels = "labelled " * bool(card.teaching) + "text", counted(len(model.labels), "label")
    learned = Tile.of(card.labelled_rows, noun, f"to learn from, under {labels}")
    if review is None:
        lead = "No rows were held out, so there is no estimate and confidences are uncalibrated."
        return Verdict("The model is trained, but not yet measured", lead, [], [learned])
    if expected is None:
        tested = evaluation_verdict(review, "test text")
        lead = f"{tested.lead} No training rows were held out, so this page rests on the test rows."
        return Verdict(tested.headline, lead, tested.bars, [*tested.tiles[1:], learned])
    metric, mark = card.metric, ", by weight" * review.weighted
    title = "This model, on new texts" if review.repeats else "This model"
    bars = _bars(
        expected, card.baseline, "This model, over a longer time" if review.fall else title
    )
    if again := review.repeats:
        bars.insert(1, _bars(again, card.baseline, "This model, on repeats")[0])
    if fall := review.fall:
        title = f"This model, on the newest {counted(fall.rows, 'text')}"
        bars.insert(0, Bar(title, fall.score, figure(fall.score, metric, 0)))
    bars = [bar._replace(title=bar.title + mark) for bar in bars]
    if test and getattr(test, metric, 0) is not None:
        score, title = test.score(metric), f"This model, on {counted(test.rows, 'test text')}"
        title += ", many of which it had learned" * test.on_learned_rows
        bars.insert(-1, Bar(title, score, figure(score, metric, rounded(expected)[0])))
    value, bounds = _with_bounds(expected)
    lead = f"Very likely {bounds}{' on new texts' * bool(again)}."
    if review.caveat:
        span = "Over a longer time" if fall else "On held-out texts"
        lead = f"{span} it scored {value}, very likely {bounds}."
    lead += f" {_HELD_OUT[expected.split]}{''.join(repeats_lines(card))}"
    lead += " By weight means that each text counts as much as its weight." * review.weighted
    tiles = [*_tiles(review), learned]
    headline, stakes = _headline(review, expected), expected_lines(model)
    if stakes and not (review.caveat or (review.may_be_guessing and model.rule.stakes)):
        first, _, rest = " ".join(stakes).partition(". ")
        headline, lead = first, f"{rest} {headline}. {lead}"
    return Verdict(headline, lead + _meaning(metric), bars, tiles)


def _headline(review: Review, expected: Estimate) -> str:
    metric, value, mark = expected.metric, _with_bounds(expected)[0], " by weight" * review.weighted
    if fall := review.fall:
        return f"Expect nearer {figure(fall.score, metric, 0)}{mark}: the newest texts score lower"
    if review.test and review.tested_lower:
        tested = figure(review.test.score(metric), metric, rounded(expected)[0])
        return f"It scored {tested} on the test texts, clearly below the {value}{mark} expected"
    if again := review.repeats:
        both = value, _with_bounds(again)[0]
        if metric == "accuracy":
            return f"Expect {both[0]} right on new texts, and {both[1]} on repeats{mark}"
        score = f"{a_metric(metric)} of {both[0]}"
        return f"Expect {score} on new texts, and {both[1]} on repeats{mark}"
    if review.may_be_guessing:
        return f"At {value}{mark}, the model may be no better than guessing"
    if metric != "accuracy":
        return f"Expect {a_metric(metric)} of {value}{mark} on new texts"
    right = "the right label" if review.outcomes.model.task.exclusive else "every label right"
    return f"Expect {value} of new texts{mark} to get {right}"


def evaluation_verdict(review: Review, noun: str = "text") -> Verdict:
    measured, scores = review.estimate, review.scores
    (value, bounds), rows = _with_bounds(measured), counted(scores.rows, noun)
    headline = f"The model gave the right label to {value} of {rows}"
    if scores.multi_label:
        headline = f"The model scored a micro F1 of {value} on {rows}"
    lead = f"On more texts like these, very likely {bounds}.{_meaning(measured.metric)}"
    if stakes := scored_lines(scores):
        headline, lead = stakes[0].removesuffix("."), " ".join([*stakes[1:], f"{headline}.", lead])
    bars = _bars(measured, review.baseline, "This model")
    if review.learned:
        headline = f"A score of {value} proves little: the model had learned many of these texts"
        lead = "That measures its memory, and is no guide to new texts."
        bars = [bars[0]._replace(title="This model, on its training texts", bounds=None)]
    labels = sum(own.support > 0 for own in scores.per_label)
    tested = Tile.of(scores.rows, "text", f"checked, under {counted(labels, 'label')}")
    return Verdict(headline, lead, bars, [tested, *_tiles(review)])


def _tiles(review: Review) -> list[Tile]:
    scores = review.scores
    noun, rest = (
        ("text", "with any label missed or added ") if scores.multi_label else ("mistake", "")
    )
    words = f"{rest}among {scores.rows:,} checked"
    if review.repeats:
        words += " as if each were new"
    if review.weighted or review.repeats:
        words += f": {percent(scores.accuracy, 0)} right if every row counts the same"
    return [Tile.of(review.wrong, noun, words), *filter(None, [_automation_tile(review)])]


def _automation_tile(review: Review) -> Tile | None:
    promise, accepted = review.outcomes.model.promise, review.scores.accepted
    if review.caveat:
        return None
    if promise and not review.outcomes.run:
        right = (
            ""
            if accepted.precision is None
            else f", and {percent(accepted.precision)} of those right"
        )
        return Tile(percent(accepted.share, 0), f"accepted{right}")
    if (one := promise or review.best) is None:
        return None
    short = [own for own in review.test.label_promises if own.falls_short] if review.test else []
    if short:
        return Tile(f"{len(short):,}", "of the labels' promises fell short on the test texts")
    if one.precision is None:
        verb = "it promises" if one.accepts_some else "it cannot promise"
        return Tile(percent(one.share, 0), f"accepted; {verb} {promised(review.outcomes.model)}")
    goal = f"{one.precision * 100:g}%"
    if not one.accepts_some:
        return Tile("0%", f"accepted, since a precision of {goal} cannot be promised")
    tested = review.test.accepted.precision if promise and review.test else None
    if tested is not None and tested < one.precision:
        return Tile(percent(tested), f"of accepted test texts are right, against a promised {goal}")
    words = "need no person" if promise else "could go without a person"
    words += f", at a precision of {goal} or more"
    words += ", all of them repeats" * (one.threshold is None)
    return Tile(percent(one.share, 0), words + ", but not for every label" * bool(one.shortfalls))


def _bars(estimate: Estimate, baseline: float, title: str) -> list[Bar]:
    digits = rounded(estimate)[0]
    own, guess = (figure(x, estimate.metric, digits) for x in (estimate.value, baseline))
    return [
        Bar(title, estimate.value, own, (estimate.low, estimate.high)),
        Bar(GUESSING, baseline, guess, muted=True),
    ]


def _with_bounds(estimate: Estimate) -> tuple[str, str]:
    digits, *ends = rounded(estimate)
    value, low, high = (figure(x, estimate.metric, digits) for x in (estimate.value, *ends))
    return value, f"between {low} and {high}"


def _meaning(metric: str) -> str:
    if metric in AREAS:
        return " It is 1 if each label's own texts all get a higher probability than the others."
    if not metric.endswith("f1"):
        return ""
    return " F1 runs from 0 to 1, and falls both for a label missed and for one wrongly given."
