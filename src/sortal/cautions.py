"""A caution is a warning about the data or a result, kept as data so that programs can read it."""

from __future__ import annotations

import contextvars
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# docs/reference/results.md says what each kind means, and tests/api/test_cautions.py provokes each.
KINDS = (
    *("rows_left_out", "rows_without_labels", "titles_skipped", "sheets_not_read"),
    *("unclosed_quote", "stray_quotes", "text_runs_on", "folder_as_label"),
    *("labels_merged", "similar_labels", "joined_labels", "read_in_shards", "terms_cut"),
    *("texts_cut", "unknown_words", "pooling_guessed", "encoder_left_out", "label_not_learned"),
    *("time_limit", "no_estimate", "no_skill", "late_fall", "neglected_label", "accepts_nothing"),
    *("training_rows", "test_repeats", "unknown_labels", "below_estimate", "below_promise"),
    *("path_labels", "two_parents", "no_profile", "few_rows"),
    *("labels_below_promise", "label_not_accepted", "notation_differs"),
    *("recipe_skipped", "low_agreement", "correction_missed", "promise_dropped"),
    *("no_encoder", "encoder_would_gain", "model_labelled", "label_without_rows"),
    *("pool_left_out", "learned_by_one", "above_cap"),
)


@dataclass(frozen=True)
class Caution:
    """A warning, with a `kind` for programs and a `message` for people."""

    kind: str
    message: str

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"{self.kind!r} is not among the kinds of caution.")


_raised: contextvars.ContextVar[list[Caution]] = contextvars.ContextVar("cautions")


@contextmanager
def collecting() -> Iterator[list[Caution]]:
    """Yields a list that gains each caution raised in the block, or in the threads it starts."""
    raised: list[Caution] = []
    token = _raised.set(raised)
    try:
        yield raised
    finally:
        _raised.reset(token)


def warn(kind: str, message: str, *, indent: str = "  ", again: bool = False) -> None:
    """Logs a caution and keeps it for the result. Only with `again` is a repeat not dropped."""
    caution, raised = Caution(kind, message), _raised.get([])
    if again or caution not in raised:
        raised.append(caution)
        logging.getLogger("sortal").warning("%s%s", indent, message)


class CautionLine(str):
    """A line of a printed summary that is also a caution."""

    caution: Caution


def caution_line(kind: str, line: str, message: str = "") -> CautionLine:
    """Marks a line as a caution. `message` is for a line that leans on the one before it."""
    marked = CautionLine(line)
    marked.caution = Caution(kind, message or line.strip())
    return marked


def cautions_in(lines: Iterable[str]) -> tuple[Caution, ...]:
    return tuple(line.caution for line in lines if isinstance(line, CautionLine))
