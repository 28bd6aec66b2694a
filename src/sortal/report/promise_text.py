"""Says what a promise accepts, and where it falls short."""

from __future__ import annotations

from sortal.cautions import caution_line
from sortal.model.card import Card
from sortal.model.fitted import FittedModel
from sortal.model.promises import Promise
from sortal.report.layout import percent, shown
from sortal.tables.wording import some_of
from sortal.training.bound import rows_needed


def thresholds(promise: Promise) -> str:
    """Returns what a text needs in order to be accepted."""
    new, again = promise.threshold, promise.repeat_threshold
    kinds = [] if new is None else [f"confidence {new:.3f} or more, and on topic"]
    if each := ", ".join(f"{own:.3f}" for own in promise.thresholds):
        kinds = [f"confidence by level, from the top, of at least {each}, and on topic"]
    if again is not None:
        kinds.append(f"for repeats, confidence {again:.3f} or more")
    return "; ".join(kinds)


def describe_promise(promise: Promise, card: Card, fell: bool = False) -> str:
    """Returns the share that is accepted or, if the score `fell` since, only the thresholds."""
    precision = f"{promise.precision * 100:g}%"
    if promise.accepts_some and fell:
        return (
            f"Its threshold ({thresholds(promise)}) was set on texts that scored higher, "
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
        way = f"It can keep {best:.0%}: pass --accept-precision {best:g}, or label more rows."
    line = f"No threshold can be shown to keep {precision} precision, so it accepts nothing."
    return caution_line("accepts_nothing", f"{line}{cause} {way}")


def shortfall_lines(model: FittedModel, promise: Promise) -> list[str]:
    each = [
        f"{shown(model.labels[own.label])} "
        + (f"({own.right:,} right of {own.accepted:,})" if own.accepted else "(none accepted)")
        for own in promise.shortfalls
    ]
    line = f"The promise is for all accepted texts together. It falls short for {some_of(each)}."
    return [caution_line("labels_below_promise", f"  {line}")] if each else []
