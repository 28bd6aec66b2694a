"""What to do next about a model, most pressing first."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from markupsafe import Markup

from sortal.diagnosis.curves import LearningCurve
from sortal.diagnosis.patterns.pattern import Pattern
from sortal.metrics import LabelScores
from sortal.model.evaluation import Scores
from sortal.report.explanation_text import error_rates
from sortal.report.html.rendering import advice, named
from sortal.report.html.review import Review
from sortal.report.html.verdict import Step, best_goal
from sortal.report.layout import metric_words, percent, shown
from sortal.report.model_text import describe_promise, falls_short, neglected_label, weakest_label
from sortal.tables.wording import counted
from sortal.training.comparing.paired import LEVEL

_MOST_STEPS = 5
_MOST_PATTERNS = 2
_WORTH_A_DOUBLING = 0.01
_ERRORS_WORTH_IT = 0.1  # or this share of what was wrong


def next_steps(review: Review, test: Scores | None) -> list[Step]:
    def steps() -> Iterator[Step]:
        if unproven := _may_be_guessing(review):
            body = "It may be no better than always guessing the commonest label."
            yield Step("Do not rely on this model yet", body)
        yield from _test_warnings(review, test)
        if rare := neglected_label(review.scores.per_label, review.outcomes.model.card.metric):
            yield _mind_rare_labels(rare)
        if not unproven or review.outcomes.model.promise:
            yield from _automation(review)
        if review.learning and not rare:  # its score hardly sees the rare labels
            yield more_rows(review.learning)
        found = [pattern for pattern in review.patterns if pattern.kind != "cleaner"]
        yield from map(_look_into, found[:_MOST_PATTERNS])
        yield from _weakest_label(review)
        if review.wrong:
            body = (
                "Where the model is sure and the data disagrees, the data is often what is wrong."
            )
            yield Step("Read the surest mistakes", body, "mistakes")

    return list(islice(steps(), _MOST_STEPS))


def measure_it(tried_to: bool) -> Step:
    if tried_to:
        body = (
            "The rows are too few, or too alike, to hold any out. Add more, and more varied ones."
        )
        return Step("Label more texts", body)
    way = Markup(
        "Train again without <code>--effort quick</code>, or add <code>--test</code> and a file of "
        "labelled texts. This page then shows how often the model is right, and where it errs."
    )
    return Step("Measure it before relying on it", way)


def more_rows(curve: LearningCurve) -> Step:
    size = f"{abs(curve.gain) * 100:.1f} points" if curve.metric == "accuracy" else None
    change = f"{size or f'{abs(curve.gain):.3f}'} of {metric_words(curve.metric)}"
    verb = "added" if curve.gain >= 0 else "lost"
    fact = f"Going from {curve.rows[-2]:,} to {curve.rows[-1]:,} texts {verb} {change}"
    if curve.gain <= min(_WORTH_A_DOUBLING, _ERRORS_WORTH_IT * (1 - curve.scores[-2])):
        title, rest = "More labelled texts seem to add little", ". Better labels may do more."
    elif curve.p_value >= LEVEL:
        title, rest = "More labelled texts may help", ", though that could be chance."
    else:
        title, rest = "Label more texts", ". Doubling again should help, most likely by less."
    return Step(title, fact + rest, "learning")


def _may_be_guessing(review: Review) -> bool:
    card, held_out = review.outcomes.model.card, review.outcomes.run is not None
    own = card.estimate if held_out and card.estimate else review.estimate
    return own.low <= (card.baseline if held_out else review.baseline)


def _mind_rare_labels(rare: LabelScores) -> Step:
    body = Markup(
        "It finds {} of the {} of {}. If rare labels matter, label more of their texts, "
        "or train with <code>--metric macro_f1</code>."
    )
    found = percent(rare.recall, 0), counted(rare.support, "text"), named(rare.label)
    return Step("Decide how much the rare labels matter", body.format(*found), "labels")


def _test_warnings(review: Review, test: Scores | None) -> Iterator[Step]:
    if test is None:
        return
    card = review.outcomes.model.card
    if falls_short(card, test.score(card.metric), test.rows):
        body = (
            "It scores clearly lower on the test texts than its training led it to expect. "
            "They may come from another time or source: train on some that are like them."
        )
        yield Step("Find out how the test texts differ", body)
    if test.overlap and test.overlap.rows > 0.05 * test.rows:
        rest = test.overlap.accuracy_on_the_rest
        body = f"{test.overlap.rows:,} of {test.rows:,} repeat, or nearly repeat, a training text. "
        body += (
            "The score measures memory."
            if rest is None
            else f"{percent(rest)} of the rest are right."
        )
        yield Step("Take the repeats out of the test texts", body)
    if test.unknown_labels:
        body = Markup("The model has never seen {}, so those texts count as mistakes.")
        yield Step("Train on the new labels", body.format(named(list(test.unknown_labels))))


def _automation(review: Review) -> Iterator[Step]:
    model, title = review.outcomes.model, "Automate the sure cases, and review the rest"
    if model.promise:
        body = describe_promise(model.promise, model.card)
        precision = review.scores.accepted.precision
        if model.promise.threshold is None:
            title = "Have a person check every text for now"
        elif review.outcomes.run is None and precision is not None:
            body += f" On these texts, {percent(precision)} of those accepted were right."
            if precision < model.promise.precision:
                title = "Check the threshold: it fell short on these texts"
        yield Step(title, body, "automation")
    elif goal := best_goal(review):
        share = review.goals[goal].share
        body = Markup(
            "It can take about {} of texts and be right on at least {} of those. "
            "Train with <code>--accept-precision {}</code> to set that threshold."
        ).format(percent(share, 0), f"{goal:.0%}", goal)
        yield Step(
            title if share < 1 else "Automate, with a threshold for safety", body, "automation"
        )
    else:
        body = "Even its surest predictions cannot be shown to be right 80% of the time."
        yield Step("Let it suggest, and a person decide", body, "automation")


def _look_into(pattern: Pattern) -> Step:
    title = shown(pattern.title, 160)
    body = f"{error_rates(pattern)} " + advice(pattern.advice)
    if pattern.kind == "over_predicted":
        title = f"why a label is {title[0].lower()}{title[1:]}"
    return Step(f"Look into {title[0].lower()}{title[1:]}", body, "patterns")


def _weakest_label(review: Review) -> Iterator[Step]:
    known = set(review.outcomes.model.labels)
    weakest = weakest_label(own for own in review.scores.per_label if own.label in known)
    if weakest is None:
        return
    body = Markup("It finds {} of these {}.").format(
        percent(weakest.recall, 0), counted(weakest.support, "text")
    )
    if (cell := review.taken_for.get(weakest.label)) and cell.rows > 1:
        body += Markup(" It takes {:,} of them for {}.").format(cell.rows, named(cell.predicted))
    title = Markup("Add examples of {}, which it misses most").format(named(weakest.label))
    yield Step(title, body, "labels")
