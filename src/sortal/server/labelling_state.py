"""Puts what the labelling page shows into plain data."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

from sortal.api.labelling.labeller import Labeller
from sortal.api.labelling.live import LiveLabeller
from sortal.report.layout import figure, metric_words, rounded
from sortal.training.teaching.coach import Progress
from sortal.training.teaching.topics import Topic

_TEXT_LENGTH, _EXAMPLE_LENGTH = 200_000, 300
_EXAMPLES = 5


def state_of(live: LiveLabeller) -> dict[str, Any]:
    view = live.view()
    asked = view.question
    return {
        "turn": view.turn,
        "question": asked
        and {
            "row": asked.row,
            "text": _cut(live.labeller.text(asked.row), _TEXT_LENGTH),
            "random": asked.random,
            "suggestions": [str(label) for label in asked.suggestions],
        },
        "finished": view.finished,
        "labels": [(str(label), description) for label, description in view.names.items()],
        "multi_label": live.labeller.multi_label,
        "counts": view.counts._asdict(),
        "progress": view.progress and _progress(view.progress, view.by_model),
        "measured": view.progress is not None,
        "problems": view.problems,
    }


def groups_of(labeller: Labeller, topics: Sequence[Topic]) -> list[dict[str, Any]]:
    def examples(topic: Topic) -> list[tuple[int, str]]:
        rows = (row for row in map(int, topic.rows) if not labeller.is_answered(row))
        return [(row, _cut(labeller.text(row), _EXAMPLE_LENGTH)) for row in islice(rows, _EXAMPLES)]

    return [
        {"terms": topic.terms, "size": len(topic.rows), "examples": examples(topic)}
        for topic in topics
    ]


def _progress(progress: Progress, by_model: bool) -> dict[str, Any] | None:
    if (estimate := progress.estimate) is None:
        return None
    digits, low, high = rounded(estimate)

    def written(score: float) -> str:
        return figure(score, estimate.metric, digits)

    return {
        "metric": metric_words(estimate.metric),
        "value": written(estimate.value),
        "interval": f"{written(low)} to {written(high)}",
        "rows": estimate.rows,
        "curve": [(answers, score, written(score)) for answers, score in progress.curve],
        "pays": progress.pays,
        "by_model": by_model,
    }


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
