"""What to do next about a model, most pressing first."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from markupsafe import Markup

from sortal.diagnosis.curves import LearningCurve
from sortal.diagnosis.patterns.pattern import Pattern
from sortal.metrics import LabelScores, Tally, label_scores
from sortal.model.promises import Promise
from sortal.report.explanation_text import error_rates
from sortal.report.html.rendering import advice, named
from sortal.report.html.review import Review
from sortal.report.html.verdict import Step
from sortal.report.layout import metric_words, percent, shown
from sortal.report.levels_text import reach_lines
from sortal.report.model_text import as_traffic, neglected_label, weakest_label
from sortal.report.promise_text import (
    describe_promise,
    label_lines,
    outcome_lines,
    promised,
    thresholds,
)
from sortal.tables.wording import counted
from sortal.training.comparing.paired import LEVEL

_AUTOMATE = "Automate the confident cases, and review the rest"
_WEAKER_BY = 0.05  # than the average label, in the share that is found
_MOST_STEPS = 5
_MOST_PATTERNS = 2
_WORTH_A_DOUBLING = 0.01
_ERRORS_WORTH_IT = 0.1  # or this share of what was wrong


def next_steps(review: Review) -> list[Step]:
    def steps() -> Iterator[Step]:
        if review.learned:
            body = f"{review.caveat} Label some that it has never seen, and evaluate it on those."
            yield Step("Measure it on new texts", body)
            return
        yield from _warnings(review)
        yield from _test_warnings(review)
        if rare := _neglected(review):
            yield _mind_rare_labels(rare, review)
        yield from _automation(review)
        if review.may_be_guessing and review.useful_on_repeats:
            return  # its mistakes on new texts are guesses, which hold no lesson
        # The curve hardly sees rare labels, and more texts of the old kind do not mend a fall.
        if review.learning and not rare and not review.caveat:
            yield more_rows(review.learning, review.weighted)
        found = [own for own in review.patterns if _is_worse(own)]
        yield from map(_look_into, found[:_MOST_PATTERNS])
        yield from _weakest_label(review)
        if review.wrong:
            body = (
                "Where the model is sure and the data disagrees, the data is often what is wrong."
            )
            yield Step("Read the most confident mistakes", body, "mistakes")

    return list(islice(steps(), _MOST_STEPS))


def measure_it(tried_to: bool) -> Step:
    if tried_to:
        body = (
            "The rows are too few, or too alike, to hold any out. Add more, and more varied ones."
        )
        return Step("Label more texts", body)
    way = Markup(
        "Run the same command without <code>--effort quick</code>, or add <code>--test</code> and "
        "a file of labelled texts. This page then shows how often it is right, and where it errs."
    )
    return Step("Measure it before relying on it", way)


def more_rows(curve: LearningCurve, weighted: bool) -> Step:
    size = f"{abs(curve.gain) * 100:.1f} points" if curve.metric == "accuracy" else None
    change = f"{size or f'{abs(curve.gain):.3f}'} of {metric_words(curve.metric)}"
    change += " by weight" * weighted
    verb = "added" if curve.gain >= 0 else "lost"
    fact = f"Going from {curve.rows[-2]:,} to {curve.rows[-1]:,} texts {verb} {change}"
    if curve.gain <= min(_WORTH_A_DOUBLING, _ERRORS_WORTH_IT * (1 - curve.scores[-2])):
        title, rest = "More labelled texts seem to add little", ". Better labels may do more."
    elif curve.p_value >= LEVEL:
        title, rest = "More labelled texts may help", ", though that could be chance."
    else:
        title, rest = "Label more texts", ". Doubling again should help, most likely by less."
    return Step(title, fact + rest, "learning")


def _warnings(review: Review) -> Iterator[Step]:
    if review.may_be_guessing and review.useful_on_repeats:
        body = (
            "On a text that it has never met, it may be no better than guessing. Have a person "
            "label such texts, and train again with them, so that it recognises their repeats."
        )
        yield Step("Rely on it for repeats only", body)
    elif review.may_be_guessing:
        body = "It may be no better than always guessing the commonest label."
        yield Step("Do not rely on this model yet", body)
    if review.fall:
        body = (
            "The texts or their labels are not what they were. Label more recent texts, "
            "bring older labels into line with any new rule, and run the same command again."
        )
        yield Step("Find out what changed", body)


def _is_worse(pattern: Pattern) -> bool:
    return pattern.kind != "cleaner" and pattern.error_rate > (pattern.rest_error_rate or 0)


def _neglected(review: Review) -> LabelScores | None:
    """Returns the label that the terminal warns of, which counts repeats as they are answered."""
    scores, run = review.scores.per_label, review.outcomes.run
    if run and (held := as_traffic(run)):
        scores = label_scores(Tally.of(held.targets, held.predicted), held.targets.labels)
    model = review.outcomes.model
    return None if model.rule.stakes else neglected_label(scores, model.card.metric)


def _train_with(flag: str, review: Review) -> Markup:
    """Returns how to add a flag that needs held-out rows, while keeping the user's others."""
    way = "run the same command" if review.outcomes.run else "train again"
    words = Markup("{} with <code>{}</code>").format(way, flag)
    if not review.outcomes.model.card.calibrated:
        words += Markup(" and without <code>--effort quick</code>")
    return words


def _mind_rare_labels(rare: LabelScores, review: Review) -> Step:
    body = Markup(
        "It finds {} of the {} of {}. If rare labels matter, label more of their texts, or {}."
    )
    found = percent(rare.recall, 0), counted(rare.support, "text"), named(rare.label)
    body = body.format(*found, _train_with("--metric macro_f1", review))
    return Step("Decide how much the rare labels matter", body, "labels")


def _test_warnings(review: Review) -> Iterator[Step]:
    if (test := review.test) is None:
        return
    if review.tested_lower:
        body = (
            "It scores clearly lower on the test texts than its training led it to expect. "
            "They may come from another time or source: train on some that are like them."
        )
        yield Step("Find out how the test texts differ", body)
    if test.overlap and test.overlap.rows > 0.05 * test.rows:
        rest = test.overlap.accuracy_on_the_rest
        body = "A training text is repeated, or nearly repeated, in "
        body += f"{test.overlap.rows:,} of {counted(test.rows, 'test text')}. "
        body += "" if rest is None else f"{percent(rest)} of the rest are right. "
        body += "Unless texts will recur like this in use, take those out of the test."
        yield Step("Check the repeats among the test texts", body)
    if test.unknown_labels:
        body = Markup("The model has never seen {}, so those texts count as mistakes.")
        yield Step("Train on the new labels", body.format(named(list(test.unknown_labels))))


def _automation(review: Review) -> Iterator[Step]:
    model = review.outcomes.model
    if review.caveat:
        body = review.caveat
        if model.promise:
            body += " " + describe_promise(model.promise, model.card, fell=True)
        yield Step("Have a person check every text for now", body, "automation")
    elif model.promise:
        yield _keep_promise(model.promise, review)
    elif best := review.best:
        yield _make_promise(best, review)
    elif not review.may_be_guessing:
        goal = next(own for own in review.goals if not own.promise.accepts_some)
        precision = f"{goal.promise.precision:.0%}"
        body = f"No threshold can promise a precision of {precision}: {goal.obstacle}."
        yield Step("Let it suggest, and a person decide", body, "automation")


def _keep_promise(promise: Promise, review: Review) -> Step:
    model = review.outcomes.model
    title, body = _AUTOMATE, describe_promise(promise, model.card)
    body += "".join(line[1:] for line in label_lines(model, promise))
    tested = review.test.accepted if review.test else None
    if not promise.accepts_some:
        return Step("Have a person check every text for now", body, "automation")
    if tested and not review.outcomes.run:
        body = (
            f"It promises {promised(model)}, and accepts "
            f"{percent(tested.share, 0)} of these texts ({thresholds(promise)})."
        )
    if tested and tested.precision is None:
        title = "Check the threshold: it accepts none of the test texts"
    elif tested and tested.precision is not None:
        body += f" Of the test texts that it accepted, {percent(tested.precision)} were right."
        labels = review.test.label_promises if review.test else ()
        body += "".join(f" {line.strip()}" for line in outcome_lines(labels))
        if tested.precision < (promise.precision or 0) or any(own.falls_short for own in labels):
            title = "Check the threshold: it fell short on the test texts"
    ends = promise.levels if review.outcomes.run else review.scores.levels
    body += "".join(line[1:] for line in reach_lines(review.scores.levels, ends))
    return Step(title, body + _except_for(promise, review), "automation")


def _make_promise(promise: Promise, review: Review) -> Step:
    share, goal = percent(promise.share, 0), f"{promise.precision:.0%}"
    way = _train_with(f"--accept-precision {promise.precision:g}", review)
    if review.outcomes.run:
        only = ", all of them repeats," * (promise.threshold is None)
        only = only or ", some of them only to a parent label," * bool(promise.levels)
        body = Markup(
            "It can take about {} of texts{} and be right on at least {} of those. "
            "To set that threshold, {}."
        ).format(share, only, goal, way)
    else:
        body = Markup(
            "Predictions with a confidence of {:.3f} or more are {} of these texts, and at least "
            "{} of them are right. For a threshold inside the model, {}. That one is set on "
            "the training texts, and may accept another share, or none."
        ).format(promise.threshold, share, goal, way)
    return Step(_AUTOMATE, body + _except_for(promise, review), "automation")


def _except_for(promise: Promise, review: Review) -> Markup:
    labels = [review.outcomes.model.labels[own.label] for own in promise.shortfalls]
    return (
        Markup(" The promise does not hold for {}.").format(named(labels)) if labels else Markup()
    )


def _look_into(pattern: Pattern) -> Step:
    title = shown(pattern.title, 160)
    body = f"{error_rates(pattern)} " + advice(pattern.advice)
    if pattern.kind == "over_predicted":
        title = f"why a label is {title[0].lower()}{title[1:]}"
    return Step(f"Look into {title[0].lower()}{title[1:]}", body, "patterns")


def _weakest_label(review: Review) -> Iterator[Step]:
    known = set(review.outcomes.model.labels)
    weakest = weakest_label(own for own in review.scores.per_label if own.label in known)
    if weakest is None or weakest.recall > review.scores.weighted_recall - _WEAKER_BY:
        return  # more texts of a label that is no weaker would only tilt the model towards it
    body = Markup("Its recall is {}, on {}.").format(
        percent(weakest.recall, 0), counted(weakest.support, "text")
    )
    if (cell := review.taken_for.get(weakest.label)) and cell.rows > 1:
        body += Markup(" It predicts {:,} of them as {}.").format(cell.rows, named(cell.predicted))
    title = Markup("Add examples of {}, which it misses most").format(named(weakest.label))
    yield Step(title, body, "labels")
