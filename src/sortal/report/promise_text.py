"""Says what a promise accepts, and where it falls short."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sortal.cautions import caution_line
from sortal.model.card import Card
from sortal.model.fitted import FittedModel
from sortal.model.promise_outcomes import LabelOutcome
from sortal.model.promises import NEVER, LabelPromises, Promise
from sortal.report.layout import percent, shown
from sortal.tables.wording import counted, some_of
from sortal.training.bound import rows_needed

_MOST_LINES = 6  # with more labels that have a threshold, one line sums them up


def thresholds(promise: Promise) -> str:
    """Returns the confidence that a text needs in order to be accepted."""
    new, again = promise.threshold, promise.repeat_threshold
    kinds = [] if new is None else [f"confidence threshold {new:.3f}"]
    if each := ", ".join(f"{own:.3f}" for own in promise.thresholds):
        kinds = [f"confidence thresholds {each}, from the top level down"]
    if again is not None:
        kinds.append(f"threshold {again:.3f} for repeated texts")
    return "; ".join([*kinds, "a threshold for each promised label"] if promise.labels else kinds)


def exactly(precision: float) -> str:
    return f"{precision * 100:g}%"


def promised(model: FittedModel) -> str:
    """Returns what a model promises, as in "95% precision and 99% precision for fraud"."""
    promise, parts = model.promise, []
    assert promise is not None
    if promise.precision is not None:
        parts.append(f"{exactly(promise.precision)} precision")
    if own := promise.labels:
        parts += [f"{exactly(own.each)} precision for each label"] if own.each else []
        for precision in dict.fromkeys(own.precisions[own.named].tolist()):
            labels = np.flatnonzero(own.precisions == precision)
            names = some_of([shown(model.labels[at]) for at in labels], 5)
            parts.append(f"{exactly(precision)} precision for {names}")
    return " and ".join(parts)


def describe_promise(promise: Promise, card: Card, fell: bool = False) -> str:
    """Returns the share that is accepted or, if the score `fell` since, only the thresholds."""
    if promise.precision is None:
        if fell:
            return "Its thresholds were set on texts that scored higher, so do not count on them."
        share = percent(promise.share, 0)
        return f"With thresholds by label it accepts {share} of texts; the rest need a person."
    precision = exactly(promise.precision)
    if promise.accepts_some and fell:
        return (
            f"Its rule for accepting ({thresholds(promise)}) was set on texts that scored higher, "
            f"so do not count on {precision} precision."
        )
    if promise.accepts_some:
        only = "" if promise.threshold is not None else ", and no new text"
        return (
            f"At {precision} precision it accepts {percent(promise.share, 0)} of texts "
            f"({thresholds(promise)}){only}; the rest need a person."
        )
    needed = rows_needed(promise.precision)
    too_few = card.estimate is None or card.estimate.rows < needed
    cause = f" Showing it takes at least {needed:,} distinct rows." if too_few else ""
    way = "Label more rows."
    if best := promise.reachable:
        way = f"It can reach {best:.0%}: pass --accept-precision {best:g}, or label more rows."
    line = f"No threshold can be shown to keep {precision} precision, so it accepts nothing."
    return caution_line("accepts_nothing", f"{line}{cause} {way}")


def shortfall_lines(model: FittedModel, promise: Promise) -> list[str]:
    each = [
        f"{shown(model.labels[own.label])} "
        + (f"({own.right:,} right of {own.accepted:,})" if own.accepted else "(none accepted)")
        for own in promise.shortfalls
    ]
    line = f"That precision is over all labels together. It is lower for {some_of(each)}."
    lines: list[str] = [caution_line("labels_below_promise", f"  {line}")] if each else []
    return lines + label_lines(model, promise)


def label_lines(model: FittedModel, promise: Promise) -> list[str]:
    """Says what each label's promise accepts, and names those that cannot be shown."""
    if (own := promise.labels) is None:
        return []
    kept = np.flatnonzero(own.shown & promise.accepts_new)
    least = np.maximum(own.thresholds, promise.threshold or 0)
    lines = [
        f"  {shown(model.labels[at])}: {exactly(own.precisions[at])} precision and "
        f"{percent(own.recalls[at], 0)} recall, at a threshold of {least[at]:.3f}."
        for at in kept[: _MOST_LINES + 1]
    ]
    if len(kept) > _MOST_LINES:
        lines = [
            f"  {len(kept):,} labels have a threshold that keeps their promised precision. "
            f"Their mean recall is {percent(own.recalls[kept].mean(), 0)}."
        ]
    lines += _unshown_lines(model, own)
    if promise.precision is None and not own.precisions.all():
        lines.append(
            "  Other labels have no promise, and are accepted at any confidence. To cover them, "
            "add a plain precision such as --accept-precision 0.9."
        )
    return lines


def _unshown_lines(model: FittedModel, own: LabelPromises) -> list[str]:
    few, weak = [], []
    unshown = np.flatnonzero((own.precisions > 0) & ~own.shown)
    for at in unshown[np.argsort(-own.rows[unshown], kind="stable")].tolist():
        name, needed = shown(model.labels[at]), rows_needed(own.precisions[at])
        name += " in new texts" * bool(own.repeat_thresholds[at] < NEVER)
        best = f"can reach {own.reachable[at]:.0%}" if own.reachable[at] else ""
        if own.rows[at] < needed:
            has = f"has {counted(int(own.rows[at]), 'row')}, needs at least {needed:,}"
            few.append(f"{name} ({'; '.join(filter(None, [has, best]))})")
        else:
            weak.append(f"{name} ({best})" if best else name)
    reasons = (
        (few, "since too few held-out rows were given the label to show its promise"),
        (weak, "since no threshold can be shown to keep its promise"),
    )
    return [
        caution_line("label_not_accepted", f"  Not accepted, {reason}: {some_of(names)}.")
        for names, reason in reasons
        if names
    ]


def outcome_lines(outcomes: Sequence[LabelOutcome]) -> list[str]:
    """Says how the labels' own promises fared on some labelled rows."""
    given = [own for own in outcomes if own.accepted]
    lines = [
        f"  {shown(own.label)}: {own.right:,} right of {own.accepted:,} accepted, against a "
        f"promised {exactly(own.promised)}."
        + ("" if own.recall is None else f" Recall is {percent(own.recall, 0)}.")
        for own in given[:_MOST_LINES]
    ]
    short = sorted((own for own in given if own.falls_short), key=lambda own: own.precision or 0)
    if len(given) > _MOST_LINES:
        kept = f"{len(given) - len(short):,} of the {len(given):,} labels with accepted texts"
        lines = [f"  The promised precision holds for {kept}."]
    if empty := [shown(own.label) for own in outcomes if not own.accepted]:
        lines.append(f"  No text was accepted as {some_of(empty)}.")
    if short:
        names = [f"{shown(own.label)} ({own.right:,} right of {own.accepted:,})" for own in short]
        line = (
            f"Precision is below the promise for {some_of(names)}: by chance if the rows are few, "
            "or because they differ from the training rows."
        )
        lines.append(caution_line("below_promise", line))
    return lines
