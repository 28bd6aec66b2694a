"""Chooses the texts that a page holds: the surest mistakes, and some for every cell of the map."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from sortal.diagnosis.explain.mistakes import find_mistakes
from sortal.diagnosis.explain.reasons import Mistake
from sortal.diagnosis.outcomes import Outcomes
from sortal.report.html.excerpts import excerpt, how_many_fit, source_of
from sortal.report.html.rendering import named
from sortal.runtime.arrays import Array, Offsets
from sortal.tables.dataset import Label

_MOST_MISTAKES = 1_500
_SUREST = 200
_MOST_LOOKED_AT = 50_000
_RIGHT_A_LABEL = 3
_MISTAKE_BYTES, _RIGHT_BYTES = 1_200_000, 150_000
_FRAME = " " * 200  # stands for the markup around a text
_MOST_CELLS = 24  # of one multi-label row


@dataclass(frozen=True)
class Sample:
    text: Markup
    label: Markup
    predicted: Markup
    confidence: float
    source: str
    cells: str  # of the map, such as "3-7 3-9"
    misled_by: tuple[str, ...] = ()  # extra columns

    def __str__(self) -> str:
        parts = self.text, self.label, self.predicted, self.source, self.cells, *self.misled_by
        return _FRAME + "".join(parts)


class Sampler:
    def __init__(self, outcomes: Outcomes, mapped: Sequence[Label]) -> None:
        self._outcomes = outcomes
        place = {label: at for at, label in enumerate(mapped)}
        self._on_map = np.array([place.get(label, -1) for label in outcomes.truth.labels])
        self._drawn = list(map(self._places_on_map, (outcomes.truth.values, outcomes.predicted)))

    def mistakes(self, needed: Sequence[int] = ()) -> dict[int, Sample]:
        """By place in the outcomes, surest first. The `needed` places are the last to be cut."""
        wrong = self._outcomes.surest_first(~self._outcomes.right)
        ranked = [*needed, *wrong[:_SUREST].tolist(), *self._in_turns(wrong)]
        chosen = list(dict.fromkeys(ranked))[:_MOST_MISTAKES]
        found = find_mistakes(self._outcomes, wrong[np.isin(wrong, chosen)])
        samples = {own.place: self._sample(own.place, own) for own in found}
        kept = set(chosen[: how_many_fit((str(samples[at]) for at in chosen), _MISTAKE_BYTES)])
        return {place: sample for place, sample in samples.items() if place in kept}

    def right(self) -> list[Sample]:
        """A few for each cell of the diagonal."""
        right = self._outcomes.surest_first(self._outcomes.right)
        truth = self._outcomes.truth.take(right)
        labels = np.flatnonzero(self._on_map >= 0).tolist()
        each = [right[truth.having([label])][:_RIGHT_A_LABEL].tolist() for label in labels]
        places = [own[turn] for turn in range(_RIGHT_A_LABEL) for own in each if turn < len(own)]
        samples = [self._sample(place) for place in dict.fromkeys(places)]
        return samples[: how_many_fit(map(str, samples), _RIGHT_BYTES)]

    def _in_turns(self, places: Offsets) -> list[int]:
        """Each cell's first, then each cell's second and so on. Those off the map come last."""
        seen: Counter[str] = Counter()
        turns = {}
        for place in places[:_MOST_LOOKED_AT].tolist():
            cells = self._cells(place)
            turns[place] = min((seen[cell] for cell in cells), default=_MOST_LOOKED_AT)
            seen.update(cells)
        return sorted(turns, key=turns.__getitem__)

    def _cells(self, place: int) -> list[str]:
        truth, predicted = (
            {*own[bounds[place] : bounds[place + 1]]} for bounds, own in self._drawn
        )
        if self._outcomes.right[place]:
            pairs = [(at, at) for at in sorted(truth)]
        else:
            pairs = list(itertools.product(sorted(truth - predicted), sorted(predicted - truth)))
        return [f"{row}-{column}" for row, column in pairs[:_MOST_CELLS]]

    def _places_on_map(self, values: Array) -> tuple[list[int], list[int]]:
        """Returns the bounds of the rows, and the places of their labels that are on the map."""
        rows, labels = self._outcomes.truth.task.pairs(values)
        kept = self._on_map[labels] >= 0
        bounds = np.searchsorted(rows[kept], np.arange(len(values) + 1))
        return bounds.tolist(), self._on_map[labels[kept]].tolist()

    def _sample(self, place: int, mistake: Mistake | None = None) -> Sample:
        outcomes = self._outcomes
        row = int(outcomes.rows[place])
        label, predicted = outcomes.answers_at(place)
        return Sample(
            excerpt(outcomes.dataset.inputs.texts[row], mistake.spans if mistake else ()),
            named(label),
            named(predicted),
            float(outcomes.confidence[place]),
            source_of(outcomes.dataset.origins, row),
            " ".join(self._cells(place)),
            tuple(part.column for part in mistake.columns[:3]) if mistake else (),
        )
