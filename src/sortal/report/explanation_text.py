"""Explanations, mistakes and patterns for a terminal, marked in colour or with plain signs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sortal.diagnosis.explain.reasons import (
    ColumnPart,
    LabelTerms,
    Mistake,
    Reasons,
    Span,
    Term,
    TextReasons,
)
from sortal.diagnosis.patterns.pattern import Pattern
from sortal.report.layout import one_line, percent, shown, table
from sortal.tables.wording import counted, printable

_WORTH_MARKING = 0.2  # of the heaviest span
_WORDS_A_SIDE, _MISTAKES_SHOWN = 6, 10
_LONGEST_TEXT = 4_000
# Before and after a word for, then a word against. The colours differ in more than hue.
_PLAIN_MARKS = ("[+", "+]"), ("[-", "-]")
_COLOUR_MARKS = ("\x1b[1;32m", "\x1b[0m"), ("\x1b[4;31m", "\x1b[0m")


RECOGNISED = (
    "The model was trained on this text, and answers with the label that it had. "
    "Its words alone would say the following."
)


def describe_reasons(found: TextReasons, colour: bool = False) -> str:
    doubt = "" if found.accepted else " Not accepted."
    confidence = percent(found.confidence, 0)
    verdict = f"Predicted {_answer(found.predicted)}, with {confidence} confidence.{doubt}"
    verdict += f"\n{RECOGNISED}" * found.recognised
    marks = _COLOUR_MARKS if colour else _PLAIN_MARKS
    return "\n\n".join([verdict, *(_account(found.text, one, marks) for one in found.reasons)])


def describe_terms(labels: Sequence[LabelTerms], among: int) -> str:
    rows = [
        (shown(one.label, 40), ", ".join(shown(term.text, 40) for term in one.terms) or "(none)")
        for one in labels
    ]
    title = f"The commonest {len(labels)} of {among:,} labels (--json lists all)\n"
    return title * (len(labels) < among) + table(
        [("Label", "Most telling words and phrases"), *rows], 2
    )


def describe_mistakes(mistakes: Sequence[Mistake]) -> str:
    if not mistakes:
        return "No mistakes."
    lines = [f"{counted(len(mistakes), 'mistake')}, by confidence"]
    for mistake in mistakes[:_MISTAKES_SHOWN]:
        place = f"Line {mistake.line}" if mistake.line else f"Row {mistake.row}"
        lines += [
            f"{place}: {_answer(mistake.label)} predicted as {_answer(mistake.predicted)}, "
            f"with {percent(mistake.confidence, 0)} confidence",
            f"  {one_line(mistake.text, 96)}",
        ]
        lines += [f"  Misled by: {shown(causes, 200)}"] if (causes := misled_by(mistake)) else []
    if len(mistakes) > _MISTAKES_SHOWN:
        lines.append(f"And {len(mistakes) - _MISTAKES_SHOWN:,} more.")
    return "\n".join(lines)


def misled_by(mistake: Mistake) -> str:
    causes = sorted([*mistake.words, *map(_as_term, mistake.columns)], key=lambda own: -own.weight)
    return ", ".join(term.text for term in causes)


def _account(text: str, reasons: Reasons, marks: Sequence[tuple[str, str]]) -> str:
    label, rival = shown(reasons.label), shown(reasons.rival)
    if reasons.rival is None:
        title, other = f"{label} scores {reasons.score:+.2f}, where above 0 is a yes.", "against it"
    else:
        title, other = f"{label} leads {rival} by {reasons.score:.2f}.", f"for {rival}"
    key = f"{f'for {label}'.join(marks[0])}, {other.join(marks[1])}"
    lines = [f"{title} Marked: {key}" if reasons.spans else f"{title} No word of it counts."]
    body = [_marked(text, reasons.spans, marks)] if text.strip() else []
    note = [] if reasons.exact else ["The model is not linear, so the weights need not add up."]
    return "\n\n".join([*lines, *body, "\n".join([_ledger(reasons), *note])])


def _ledger(reasons: Reasons) -> str:
    words = reasons.words
    named = [
        *(word for word in words[:_WORDS_A_SIDE] if word.weight >= 0.005),
        *(word for word in words[-_WORDS_A_SIDE:] if word.weight <= -0.005),
    ]
    parts = [Term(shown(word.text, 40), word.weight) for word in named]
    if rest := len(words) - len(named):
        weight = sum(word.weight for word in words) - sum(word.weight for word in named)
        parts.append(Term(f"({counted(rest, 'other word')})", weight))
    parts += [Term(shown(t.text, 80), t.weight) for t in map(_as_term, reasons.columns)]
    if reasons.exact:
        parts.append(Term("(bias, the same for any text)", reasons.bias))
    amounts = [f"{part.weight:+.2f}" for part in parts]
    width = max(map(len, amounts), default=0)
    return "\n".join(f"  {a:>{width}}  {p.text}" for a, p in zip(amounts, parts, strict=True))


def _marked(text: str, spans: Sequence[Span], marks: Sequence[tuple[str, str]]) -> str:
    least = _WORTH_MARKING * max((abs(span.weight) for span in spans), default=0)
    pieces, done = [], 0
    for span in spans:
        if abs(span.weight) >= least and span.end <= _LONGEST_TEXT:
            word = _as_text(text[span.start : span.end])
            pieces += [_as_text(text[done : span.start]), word.join(marks[span.weight < 0])]
            done = span.end
    pieces.append(_as_text(text[done:_LONGEST_TEXT]))
    if (cut := len(text) - _LONGEST_TEXT) > 0:
        pieces.append(f" ... ({counted(cut, 'more character')})")
    return "\n".join(f"  {line}".rstrip() for line in "".join(pieces).strip("\n").split("\n"))


def _as_text(piece: str) -> str:
    return printable(piece.replace("\r\n", "\n"), keep="\n\t")


def _as_term(part: ColumnPart) -> Term:
    value = f"{part.value:.10g}" if isinstance(part.value, float) else part.value
    return Term(f"{part.column} = {'(missing)' if value is None else value}", part.weight)


def _answer(value: Any) -> str:
    names = value if isinstance(value, list) else [value]
    return " and ".join(map(shown, names)) or "no label"


_SHOWN = 6


def describe_patterns(patterns: Sequence[Pattern]) -> str:
    """Two lines for each of the first few; empty if there are none."""
    found = [pattern for pattern in patterns if pattern.kind != "cleaner"]
    lines = ["Where it makes mistakes"] if found else []
    for pattern in found[:_SHOWN]:
        lines += [f"  {shown(pattern.title, 200)}: {error_rates(pattern)}"]
        lines += [f"    {shown(pattern.advice, 400)}"]
    if len(found) > _SHOWN:
        lines.append(f"  And {len(found) - _SHOWN} more, which --json lists.")
    if cleaners := [pattern for pattern in patterns if pattern.kind == "cleaner"]:
        lines.append("What cleaning does")
        lines += [f"  {p.title} ({counted(p.size, 'row')}). {p.advice}" for p in cleaners]
    return "\n".join(lines)


def error_rates(pattern: Pattern) -> str:
    own = f"{percent(pattern.error_rate, 0)} of {counted(pattern.size, 'row')} wrong"
    rest = pattern.rest_error_rate
    return f"{own}." if rest is None else f"{own}, against {percent(rest, 0)} of the rest."
