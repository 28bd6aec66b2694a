"""Kernels on one row of logits, which they first spread out in the same way for every task.

A row has a score and a label number in each place. Of two exclusive labels the first has a score of
0, and so has the rest that an exclusive shortlist leaves, in a last place whose label is -1.
"""

from __future__ import annotations

import math

import numpy as np

from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids
from sortal.runtime.kernels import allocating_kernel, kernel, subroutine
from sortal.task.shortlists import LISTED, UNLISTED, is_shortlist

Kind = tuple[bool, bool]  # whether the task is exclusive, and whether it is shortlisted
Row = tuple[Floats, Ids, Bools, Doubles]  # scores, labels, marks and chances; each 1 by places


def as_floats(logits: Array) -> Floats:
    """Returns logits as these kernels read them: a shortlist is a label and a score by turns."""
    if is_shortlist(logits):
        return np.ascontiguousarray(logits).view(np.float32)
    return np.ascontiguousarray(logits, np.float32)


@allocating_kernel
def new_row(kind: Kind, outputs: int) -> Row:
    exclusive, shortlisted = kind
    shape = 1, LISTED + exclusive if shortlisted else outputs + (exclusive and outputs == 1)
    scores, labels = np.empty(shape, np.float32), np.empty(shape, np.int32)
    for place in range(shape[1]):
        labels[0, place] = -1 if shortlisted else place
    return scores, labels, np.empty(shape, np.bool_), np.empty(shape, np.float64)


@subroutine
def read_row(kind: Kind, logits: Floats, row: Row) -> None:
    scores, labels = row[0], row[1]
    if kind[1]:
        scores[0, -1] = 0
        for place in range(LISTED):
            labels[0, place] = np.float32(logits[2 * place]).view(np.int32)
            scores[0, place] = logits[2 * place + 1]
    elif len(logits) == 1:
        scores[0, 0] = 0
        scores[0, -1] = logits[0]
    else:
        for place in range(len(logits)):
            scores[0, place] = logits[place]


@subroutine
def find_chances(kind: Kind, row: Row) -> None:
    scores, chances = row[0], row[3]
    top, whole = -math.inf, 0.0
    for place in range(scores.shape[1]):
        top = scores[0, place] if scores[0, place] > top else top
    for place in range(scores.shape[1]):
        own = math.exp(scores[0, place] - top if kind[0] else -np.float64(scores[0, place]))
        chances[0, place] = own if kind[0] else 1 / (1 + own)
        whole += own
    for place in range(scores.shape[1] if kind[0] else 0):
        chances[0, place] /= whole


@subroutine
def mark(kind: Kind, answer: Ids, row: Row) -> None:
    """Marks the places that hold a label of the answer."""
    labels, marks = row[1], row[2]
    for place in range(marks.shape[1]):
        marks[0, place] = False
    for at in range(len(answer)):
        if kind[1]:
            for place in range(LISTED):
                marks[0, place] |= labels[0, place] == answer[at]
        else:
            marks[0, answer[at]] = True


@subroutine
def _list_absent(answer: Ids, row: Row) -> None:
    """Puts each label that a shortlist lacks in the worst place that is not marked."""
    scores, labels, marks, _ = row
    for at in range(len(answer)):
        worst, absent = -1, True
        for place in range(LISTED):
            absent &= labels[0, place] != answer[at]
            if not marks[0, place] and (worst < 0 or scores[0, place] < scores[0, worst]):
                worst = place
        if absent and worst >= 0:
            labels[0, worst], marks[0, worst] = answer[at], True
            if scores[0, worst] < -30:
                scores[0, worst] = -30


@subroutine
def _move_best(kind: Kind, chance: float, row: Row) -> None:
    scores, _, marks, chances = row
    places, own, top = scores.shape[1], 0, 0
    for place in range(places):
        if marks[0, place]:
            own, scores[0, place] = place, -math.inf
    for place in range(places):
        top = place if scores[0, place] > scores[0, top] else top
    find_chances(kind, row)
    odds, even, most = chance / (1 - chance), 1 / (places - 1), chances[0, top]
    rest = scores[0, top] - math.log(most)
    if odds < 1:  # the other labels are evened out as far as it takes for the answer to stay first
        mix, rest = (most - 0.99 * odds) / (most - even + 1e-9), 0.0
        mix = 1.0 if mix > 1 else mix if mix > 1e-30 else 1e-30
        for place in range(places):
            scores[0, place] = math.log((1 - mix) * chances[0, place] + mix * even)
    scores[0, own] = rest + math.log(odds)
    if kind[1] or places == 2:
        zero = scores[0, -1 if kind[1] else 0]
        for place in range(places):
            scores[0, place] -= zero


@subroutine
def move_row(kind: Kind, answer: Ids, chance: float, row: Row) -> None:
    """Changes the scores to give this answer this chance, and to share the rest as before."""
    scores, labels, marks, _ = row
    mark(kind, answer, row)
    if kind[1]:
        _list_absent(answer, row)
    if kind[0]:
        _move_best(kind, chance, row)
    else:
        for place in range(scores.shape[1]):
            sign = -1.0 if marks[0, place] else 1.0
            against = (1 - chance) / (1 + math.exp(-sign * scores[0, place]))
            against = against if against > 1e-30 else 1e-30
            scores[0, place] = sign * math.log(against / (1 - against))
    for place in range(LISTED if kind[1] else 0):
        if labels[0, place] < 0:
            scores[0, place] = UNLISTED


@kernel
def move_rows(
    kind: Kind, answers: Ids, starts: Ids, chances: Doubles, row: Row, logits: Floats
) -> None:
    scores, labels = row[0], row[1]
    for at in range(len(logits)):
        read_row(kind, logits[at], row)
        move_row(kind, answers[starts[at] : starts[at + 1]], chances[at], row)
        if kind[1]:
            for place in range(LISTED):
                logits[at, 2 * place] = np.int32(labels[0, place]).view(np.float32)
                logits[at, 2 * place + 1] = scores[0, place]
        else:
            for place in range(1, logits.shape[1] + 1):
                logits[at, -place] = scores[0, -place]


@subroutine
def best_places(row: Row, best: Ids) -> int:
    """Lists the unmarked places with the highest scores, and counts them. The first wins a tie."""
    scores, labels, marks, _ = row
    held, least = 0, np.float32(-np.inf)
    for own in range(scores.shape[1] if len(best) else 0):
        if scores[0, own] > least and labels[0, own] >= 0 and not marks[0, own]:
            held += held < len(best)
            place = held - 1
            while place and scores[0, best[place - 1]] < scores[0, own]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = own
            if held == len(best):
                least = scores[0, best[held - 1]]
    return held
