"""A model, and the run or the update that made it, in words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from sortal.cautions import caution_line
from sortal.learners.naive_bayes import CountsHead
from sortal.metrics import LabelScores, Tally, confusions, label_scores
from sortal.model.card import Card, Estimate
from sortal.model.decisions import Promise
from sortal.model.evaluation import Scores
from sortal.model.finetuning import FinetunedMember
from sortal.model.fitted import FittedModel
from sortal.report.layout import figure, in_words, metric_words, percent, rounded, shown, table
from sortal.report.scores_text import headlines
from sortal.tables.wording import counted, listed
from sortal.training.promise import rows_needed
from sortal.training.run import Run

_SCOPES = {
    "random": "on texts like these",
    "groups": "on texts from new groups",
    "newest": "on the newest rows, learning from those before",
}
_ROWS_TO_JUDGE = 5  # a label
_SHARE_TO_TELL, _GAP_TO_TELL = 0.02, 0.01  # of repeats, and between their score and new texts'
_RARE = 5  # times fewer rows than the commonest label


def describe_model(model: FittedModel) -> str:
    schema, card = model.schema, model.card
    labels = listed([shown(label) for label in model.labels], 20)
    several = "" if model.task.exclusive else ", any number a text"
    tuned = [member for member in model.members if isinstance(member, FinetunedMember)]
    weights = [
        f"{weight:.2f} × {shown(member.recipe, 80)}"
        for member, weight in zip(model.members, model.blend, strict=True)
    ]
    facts = [
        (
            "Labels",
            f"{len(model.labels):,}{several}: {labels}",
        ),
        ("Trained on", counted(card.rows, "row")),
        ("Updates", f"{card.updates:,}" if card.updates else ""),
        ("Text columns", listed([shown(name) for name in schema.text])),
        ("Extra columns", listed([shown(name) for name in schema.categories + schema.numbers])),
        *(("" if place else "Recipe", line) for place, line in enumerate(weights)),
        *(("Pretrained", shown(source, 200)) for source in model.sources),
        *(("Fine-tuned from", shown(member.head.source, 200)) for member in tuned),
        ("Built", shown(card.built)),
        ("Versions", shown(", ".join(map(" ".join, card.versions.items())), 100)),
    ]
    return "\n".join([table([fact for fact in facts if fact[1]], 2), "", *verdict(model)])


def run_lines(model: FittedModel, run: Run) -> list[str]:
    lines = verdict(model, tried_to=run.split is not None)
    after = 1 + len(repeats_lines(model.card))
    if run.split and run.split.kind == "random" and run.held_out:
        lines.insert(
            after, "  Rows were held out at random; texts from a later time often score lower."
        )
    lines[after:after] = _late_fall(model.card, run)
    return [*_search(model, run), "", *lines, *_weak_spots(run, model.card.metric)]


def tested_lines(card: Card, test: Scores) -> list[str]:
    lines = headlines(test)
    if falls_short(card, test.score(card.metric), test.rows):
        rest = (
            "is clearly below the estimate. The test rows may be from another time or source, "
            "or the training rows may come in groups: see --date and --group."
        )
        lines.append(caution_line("below_estimate", f"That {rest}", f"The test score {rest}"))
    return lines


def falls_short(card: Card, score: float, rows: int) -> bool:
    """Whether a score is below the estimate's interval by two of its own standard errors."""
    return card.estimate is not None and score < card.estimate.low - rows**-0.5


def _late_fall(card: Card, run: Run) -> list[str]:
    """The estimate pools three slices of time, which could hide a change in the last."""
    if not run.split or run.split.kind != "newest" or not (held := run.held_out):
        return []
    rows = np.isin(held.rows, run.split.folds[-1].held)
    if not rows.any():
        return []
    truth = run.dataset.targets.take(held.rows[rows])
    score = Tally.of(truth, held.predicted[rows]).score(card.metric)
    if not falls_short(card, score, len(truth)):
        return []
    newest = f"newest {counted(len(truth), 'row')} alone score {figure(score, card.metric)}"
    rest = f"{newest}: the texts or their labels have changed, so expect nearer that."
    return [caution_line("late_fall", f"  But the {rest}", f"The {rest}")]


def _search(model: FittedModel, run: Run) -> list[str]:
    lines = []
    if run.split is not None:
        sizes = np.bincount(run.split.duplicates)
        if repeats := int((sizes - 1).sum()):
            stay = "stays" if repeats == 1 else "stay"
            repeated = counted(repeats, "repeated or nearly repeated text")
            lines.append(f"  {repeated} {stay} on one side of every split")
    names = [shown(member.recipe, 80) for member in model.members]
    if len(run.tried) == 1:
        lines.append(f"Fitted {names[0]} in {run.seconds:.1f} s.")
    else:
        kinds = list(dict.fromkeys(name.partition(" (")[0] for name in names))
        kept = f"a blend of {len(names)}, on {in_words(kinds)}" if len(names) > 1 else names[0]
        lines.append(f"Tried {len(run.tried)} recipes in {run.seconds:.1f} s. Kept {kept}.")
    if run.out_of_time:
        lines.append(caution_line("time_limit", "  The time limit cut the search short."))
    if keep := model.members[0].recipe.keep:
        lines.append(f"  Pruned to {keep:,} terms with 8-bit weights, to fit the size limit.")
    return lines


def verdict(model: FittedModel, tried_to: bool = False) -> list[str]:
    """`tried_to` is whether training set out to make an estimate."""
    lines = [_expectation(model.card, tried_to), *repeats_lines(model.card)]
    if promise := model.promise:
        lines += [describe_promise(promise, model.card), *_shortfall_lines(model, promise)]
    return lines


def repeats_lines(card: Card) -> list[str]:
    """Returns a sentence on the repeats, if there are enough of them and they score otherwise."""
    if card.estimate is None or (repeats := card.estimate.repeats) is None:
        return []
    if repeats.share < _SHARE_TO_TELL or abs(repeats.value - card.estimate.value) < _GAP_TO_TELL:
        return []
    own = replace(card.estimate, value=repeats.value, low=repeats.low, high=repeats.high)
    return [
        f"  But {percent(repeats.share, 0)} of the rows repeat another, ids or small edits apart. "
        f"On such repeats, expect {_with_interval(own)}."
    ]


def _with_interval(estimate: Estimate) -> str:
    digits, low, high = rounded(estimate)
    value = figure(estimate.value, estimate.metric, digits)
    if estimate.metric == "accuracy":
        return f"{value} right ({low * 100:.{digits}f}-{high * 100:.{digits}f})"
    bounds = "-".join(figure(end, estimate.metric, digits) for end in (low, high))
    return f"a {metric_words(estimate.metric)} of {value} ({bounds})"


def _shortfall_lines(model: FittedModel, promise: Promise) -> list[str]:
    each = [
        f"{shown(model.labels[own.label])} "
        + (f"({own.right:,} right of {own.accepted:,})" if own.accepted else "(none accepted)")
        for own in promise.shortfalls
    ]
    line = f"The promise is for all accepted texts together. It falls short for {listed(each)}."
    return [caution_line("labels_below_promise", f"  {line}")] if each else []


def _expectation(card: Card, tried_to: bool) -> str:
    estimate = card.estimate
    if estimate is None and card.updates:
        line = "An update withdrew the estimate. To measure it again, update with --holdout DATA."
        return caution_line("no_estimate", line)
    if estimate is None:
        way = (
            "The rows are too few, or too alike, to hold any out."
            if tried_to
            else "For both, train with the default effort, auto."
        )
        line = f"No estimate of accuracy was made, and confidences are uncalibrated. {way}"
        return caution_line("no_estimate", line)
    digits, low, _ = rounded(estimate)
    scope = _SCOPES[estimate.split]
    if repeats_lines(card):
        scope = "on new texts like these" if estimate.split == "random" else f"{scope}, if new"
    line = (
        f"Expect {_with_interval(estimate)} {scope}. "
        f"Always guessing the commonest label: {figure(card.baseline, card.metric, digits)}."
    )
    doubt = f"{line} The model may be no better than that{' on them' * bool(repeats_lines(card))}."
    return caution_line("no_skill", doubt) if low <= card.baseline else line


def describe_promise(promise: Promise, card: Card) -> str:
    precision = f"{promise.precision * 100:g}%"
    kinds = (
        []
        if promise.threshold is None
        else [f"confidence {promise.threshold:.3f} or more, and on topic"]
    )
    if promise.repeat_threshold is not None:
        kinds.append(f"for repeats, confidence {promise.repeat_threshold:.3f} or more")
    if kinds:
        only = "" if promise.threshold is not None else ", and no new text"
        return (
            f"At {precision} precision it accepts {percent(promise.share, 0)} of texts "
            f"({'; '.join(kinds)}){only}; the rest need a person."
        )
    needed = rows_needed(promise.precision)
    too_few = card.estimate is None or card.estimate.rows < needed
    cause = f" Showing it takes at least {needed:,} distinct rows." if too_few else ""
    way = "Label more rows."
    if best := promise.reachable:
        way = f"It can keep {best:.0%}: pass --accept-precision {best:g}, or label more rows."
    line = f"No threshold can be shown to keep {precision} precision, so it accepts nothing."
    return caution_line("accepts_nothing", f"{line}{cause} {way}")


def weakest_label(scores: Iterable[LabelScores]) -> LabelScores | None:
    """The one that is missed most. One with too few rows to tell counts only if no other is."""
    missed = (own for own in scores if own.support and own.recall < 1)
    return min(missed, key=lambda own: (own.support < _ROWS_TO_JUDGE, own.recall), default=None)


def neglected_label(scores: Sequence[LabelScores], metric: str) -> LabelScores | None:
    """A rare label that is mostly missed, which a metric over rows does not mind."""
    most = max(own.support for own in scores)
    rare = (own for own in scores if 0 < _RARE * own.support <= most and own.recall < 0.5)
    return None if metric.startswith("macro") else weakest_label(rare)


def _weak_spots(run: Run, metric: str) -> list[str]:
    if run.held_out is None:
        return []
    held = replace(run.held_out, logits=run.held_out.logits[:, :0])
    if run.repeats:  # as the traffic comes
        held = held.take(~np.isin(held.rows, run.repeats.rows)).joined(run.repeats)
    truth, predicted = held.targets, held.predicted
    parts, scores = [], label_scores(Tally.of(truth, predicted), truth.labels)
    if weakest := weakest_label(scores):
        parts.append(f"Weakest label: {shown(weakest.label)} ({percent(weakest.recall, 0)} found).")
    if len(truth.labels) > 2 and (cells := confusions(truth, predicted)) and cells[0].rows > 1:
        parts.append(
            f"Most confused: {shown(cells[0].label)} taken for {shown(cells[0].predicted)}."
        )
    lines = [" ".join(parts)] if parts else []
    if rare := neglected_label(scores, metric):
        missed = f"It misses most texts of rare labels, such as {shown(rare.label)}."
        advice = "If they matter, add rows of them, or pass --metric macro_f1."
        lines.append(caution_line("neglected_label", f"{missed} {advice}"))
    return lines


def new_features(old: FittedModel, new: FittedModel) -> int:
    """Of the member that gained most."""
    pairs = zip(old.members, new.members, strict=True)
    return max(after.featurizer.width - before.featurizer.width for before, after in pairs)


def update_lines(old: FittedModel, new: FittedModel, missed: int | None, held: int) -> list[str]:
    """`held` is the number of rows that were given as a holdout."""
    rows, labels = new.card.rows - old.card.rows, new.labels[len(old.labels) :]
    learned = f"Learned from {counted(rows, 'row')}, {new.card.rows:,} in all"
    terms = new_features(old, new)
    lines = [learned + (f", and added {counted(terms, 'term')}." if terms else ".")]
    if labels:
        names = listed([shown(label) for label in labels])
        lines.append(f"New label{'s' * (len(labels) > 1)}: {names}.")
    if missed is not None:
        lines.append(_correction(new, rows, missed))
    if estimate := new.card.estimate:
        if repeats := held - estimate.rows:
            line = f"  Left out of the holdout: {counted(repeats, 'repeat')} of the new rows"
            lines.append(caution_line("rows_left_out", line))
        lines += [f"Measured again, on {counted(estimate.rows, 'held-out row')}.", *verdict(new)]
    else:
        state = "The old estimate is withdrawn" if old.card.estimate else "There is no estimate"
        line = f"{state}. To measure the model, pass --holdout DATA."
        lines.append(caution_line("no_estimate", line))
    if old.promise and not new.promise:
        line = f"The promise of {old.promise.precision * 100:g}% precision is dropped."
        lines.append(caution_line("promise_dropped", line))
    return lines


def _correction(model: FittedModel, rows: int, missed: int) -> str:
    if not missed:
        return "The text now gets its label." if rows == 1 else "Each text now gets its label."
    if all(isinstance(member.head, CountsHead) for member in model.members):
        cause = "Naive Bayes only counts, and the earlier rows weigh more"
    else:
        cause = "the model has no term that tells it apart"
    subject = "The text" if rows == 1 else f"Of these, {counted(missed, 'text')}"
    line = f"{subject} still get{'s' * (missed == 1)} another label: {cause}."
    return caution_line("correction_missed", line)
