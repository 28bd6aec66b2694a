"""Lays out the confusion matrix, with labels that are mixed up next to each other."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from sortal.model.evaluation import Scores
from sortal.report.html.short_names import short_names
from sortal.tables.dataset import Label

_ALL_UP_TO = 80  # labels
_OTHERWISE = 50
_NAME_WIDTH = 36
_SHADES = 5
_DARKEST_FROM = 15  # rows, or a handful of mistakes would look alarming


class Cell(NamedTuple):
    row: int
    column: int
    rows: int
    shade: int  # 0 on the diagonal, else from 1 up


@dataclass(frozen=True)
class HeatMap:
    labels: list[Label]
    cells: list[Cell]
    largest: int  # count of one kind of mistake
    covered: float  # the share of all confusions that is between these labels

    @classmethod
    def of(cls, scores: Scores, most: int = _ALL_UP_TO) -> HeatMap:
        labels = _neighbours_together(_most_confused(scores, most), scores)
        place = {label: at for at, label in enumerate(labels)}
        largest = max((cell.rows for cell in scores.confusion), default=1)
        mistakes = [
            Cell(place[cell.label], place[cell.predicted], cell.rows, _shade(cell.rows, largest))
            for cell in scores.confusion
            if cell.label in place and cell.predicted in place
        ]
        hits = [
            Cell(place[own.label], place[own.label], round(own.recall * own.support), 0)
            for own in scores.per_label
            if own.label in place and own.recall
        ]
        everywhere = sum(cell.rows for cell in scores.confusion)
        covered = sum(cell.rows for cell in mistakes) / everywhere if everywhere else 1
        return cls(labels, mistakes + hits, largest, covered)

    @property
    def names(self) -> list[str]:
        return short_names(self.labels, _NAME_WIDTH)

    @property
    def grid(self) -> list[list[Cell | None]]:
        """Returns the cells row by row, with None for an empty one."""
        cells, places = {cell[:2]: cell for cell in self.cells}, range(len(self.labels))
        return [[cells.get((row, column)) for column in places] for row in places]


def _shade(rows: int, largest: int) -> int:
    return max(1, round(_SHADES * math.sqrt(rows / max(largest, _DARKEST_FROM))))


def _most_confused(scores: Scores, most: int) -> list[Label]:
    if len(labels := scores.labels) <= most:
        return labels
    confused = (label for cell in scores.confusion for label in (cell.label, cell.predicted))
    return list(dict.fromkeys([*confused, *labels]))[: min(most, _OTHERWISE)]


def _neighbours_together(labels: list[Label], scores: Scores) -> list[Label]:
    """Joins chains of labels, the most confused pair first, turned to bring that pair closest."""
    chain_of = {label: [label] for label in labels}
    both_ways: Counter[tuple[Label, Label]] = Counter()
    for cell in scores.confusion:
        if cell.label in chain_of and cell.predicted in chain_of:
            back = cell.predicted, cell.label
            both_ways[back if back in both_ways else back[::-1]] += cell.rows
    for (one, other), _ in both_ways.most_common():
        first, second = chain_of[one], chain_of[other]
        if first is not second:
            ways = [
                a + b for a, b in itertools.product((first, first[::-1]), (second, second[::-1]))
            ]
            gaps = [way.index(other) - way.index(one) for way in ways]
            joined = ways[gaps.index(min(gaps))]
            chain_of.update(dict.fromkeys(joined, joined))
    chains = sorted(chain_of.values(), key=len, reverse=True)
    return list(dict.fromkeys(itertools.chain.from_iterable(chains)))
