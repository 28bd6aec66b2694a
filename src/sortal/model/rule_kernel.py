"""The decision rule as kernels, which Python and an exported module both run.

`rule` is `DecisionRule.arguments`: the task's kind, the shifts, the settings, the table of costs,
the labels' thresholds, the taxonomy's paths, and three arrays with an entry for each repeat.

A plain rule picks one of all the labels, with no stakes or taxonomy, and its `work` can be None.
numba then leaves out the other branches, and so compiles in a fraction of the time.
"""

from __future__ import annotations

import numpy as np

from sortal.model.linear_kernel import KNOWN, KNOWN_WORD, NOVELTY, REPEAT
from sortal.model.taxonomy import add_up, choose_depths, level_trunk
from sortal.runtime.arrays import Bools, Doubles, Floats, Ids
from sortal.runtime.kernels import allocating_kernel, allocating_subroutine, kernel, subroutine
from sortal.task.kernels import (
    SIGNS,
    best_of,
    choose_cheapest,
    choose_each,
    choose_listed,
    confidences,
)
from sortal.task.rows import Kind, Row, best_places, find_chances, mark, move_row, new_row, read_row

# The settings start with a multi-label task's weights, and end with a threshold for each level.
AT_LEAST_ONE, NEEDS_WORD, STAKES, TRUNK, MAX_NOVELTY, LEAST, LEAST_AGAIN, LEVELS = range(
    SIGNS, SIGNS + 8
)
CONFIDENCE, CUT_CONFIDENCE, CUT_DEPTH = range(3)  # of a repeat; the last two only with cuts

Rule = tuple[Kind, Floats, Doubles, Doubles, Doubles, Ids, Ids, Doubles, Bools]
Work = tuple[Row, Doubles, Doubles, Ids]  # then a row for sums, and room for two single numbers


@allocating_kernel
def new_work(kind: Kind, outputs: int, levels: int) -> Work:
    row = new_row(kind, outputs)
    sums = np.empty((1, row[0].shape[1] + levels + SIGNS), np.float64)
    return row, sums, np.empty(1, np.float64), np.empty(1, np.int32)


@subroutine
def _repeat(rule: Rule, evidence: Floats) -> tuple[int, Ids]:
    """Returns a text's entry among the repeats, or -1, and that entry's labels."""
    answers, entry = rule[6], int(evidence[REPEAT]) - 1
    if not 0 <= entry < len(rule[8]):
        entry, start, stop = -1, 0, 0
    elif rule[0][0]:
        start, stop = entry, entry + 1
    else:  # the array begins with where in it each answer starts
        start, stop = answers[entry], answers[entry + 1]
    return entry, answers[start:stop]


@subroutine
def _choose(rule: Rule, work: Work, answer: Ids) -> tuple[int, float]:
    """Writes the answer's labels, and returns their count and the confidence."""
    kind, shifts, settings, costs, _, paths, _, _, _ = rule
    row, sums, confidence, _ = work
    scores, labels, marks, chances = row
    if kind[0]:
        if kind[1] or len(costs) or len(paths):
            find_chances(kind, row)
        if kind[1]:
            choose_listed(scores, labels, shifts, chances, answer, confidence)
        elif len(costs):
            choose_cheapest(chances, costs, sums, answer, confidence)
        else:
            answer[0], confidence[0] = best_of(scores[0], shifts)
        return 1, confidence[0]
    choose_each(scores, shifts, settings[AT_LEAST_ONE] > 0, marks, sums)
    confidences(sums, settings[:SIGNS], confidence)
    count = 0
    for place in range(marks.shape[1]):
        if marks[0, place] and labels[0, place] >= 0:
            at, count = count, count + 1
            while at and answer[at - 1] > labels[0, place]:
                answer[at] = answer[at - 1]
                at -= 1
            answer[at] = labels[0, place]
    return count, confidence[0]


@subroutine
def _path_length(paths: Ids, label: int) -> int:
    length = 0
    for level in range(paths.shape[1]):
        length += paths[label, level] >= 0
    return length


@subroutine
def _decide(
    rule: Rule, logits: Floats, evidence: Floats, work: Work | None, answer: Ids
) -> tuple[int, float, bool, int, float]:
    """Returns the count of labels, their confidence, `accepted`, the depth and its confidence."""
    kind, shifts, settings, _, thresholds, paths, _, repeats, corrections = rule
    entry, remembered = _repeat(rule, evidence)
    again = entry >= 0
    corrected = again and corrections[entry]
    # Under stakes a repeat is chosen afresh, since its rarer label may be the costlier one to miss.
    if corrected or (again and settings[STAKES] == 0):
        count, confidence = len(remembered), repeats[entry, CONFIDENCE]
        for at in range(count):
            answer[at] = remembered[at]
    elif work is None:
        count, (answer[0], confidence) = 1, best_of(logits, shifts)
    else:
        read_row(kind, logits, work[0])
        if again:
            move_row(kind, remembered, repeats[entry, CONFIDENCE], work[0])
        count, confidence = _choose(rule, work, answer)

    top, depth, sure = confidence, 0, confidence
    if work is not None and len(paths) and not again:
        (_, labels, _, chances), masses, _, depths = work
        add_up(chances, labels, answer, paths, masses)
        level_trunk(masses, int(settings[TRUNK]))
        choose_depths(masses, settings[LEVELS:], depths)
        top, depth = masses[0, 0], depths[0]
    passes = not top < settings[LEAST_AGAIN if again else LEAST]
    passes &= again | (evidence[NOVELTY] <= settings[MAX_NOVELTY])
    for at in range(count if len(thresholds) else 0):
        passes &= confidence >= thresholds[answer[at], int(again)]
    known = (evidence[KNOWN] > 0) & ((evidence[KNOWN_WORD] > 0) | (settings[NEEDS_WORD] == 0))
    accepted = known & (corrected | passes)

    if work is not None and len(paths):
        if not again:
            depth *= accepted
            sure = work[1][0, depth - 1] if depth else confidence
        elif accepted:
            depth = _path_length(paths, answer[0])
        elif known and repeats.shape[1] > CUT_DEPTH and repeats[entry, CUT_DEPTH] > 0:
            depth, sure = int(repeats[entry, CUT_DEPTH]), repeats[entry, CUT_CONFIDENCE]
        accepted = depth > 0
    return count, confidence, accepted, depth, sure


@kernel
def decide_rows(
    rule: Rule,
    logits: Floats,
    evidence: Floats,
    work: Work | None,
    found: tuple[Ids, Ids, Doubles, Bools, Ids, Doubles],
) -> int:
    """Fills the answers' labels, end to end, and what `_decide` gives. Returns how many labels."""
    (answers, counts, confidence, accepted, depths, sure), end = found, 0
    for at in range(len(logits)):
        own = _decide(rule, logits[at], evidence[at], work, answers[end:])
        counts[at], confidence[at], accepted[at], depths[at], sure[at] = own
        end += counts[at]
    return end


@subroutine
def _answer(
    rule: Rule, logits: Floats, evidence: Floats, work: Work | None, labels: Ids
) -> tuple[int, float, bool, int]:
    count, _, accepted, depth, sure = _decide(rule, logits, evidence, work, labels)
    if depth and depth >= _path_length(rule[5], labels[0]):
        depth = 0
    return count, sure, accepted, depth


@allocating_subroutine
def decide_row(
    rule: Rule, logits: Floats, evidence: Floats, labels: Ids
) -> tuple[int, float, bool, int]:
    """Writes one answer's labels, and returns their count, `confidence`, `accepted` and a depth.

    The depth is how many levels to keep of a path that is cut short, or 0 for a whole label.
    """
    work = new_work(rule[0], len(logits), rule[5].shape[1])
    return _answer(rule, logits, evidence, work, labels)


@kernel
def decide_first(
    rule: Rule, logits: Floats, evidence: Floats, work: Work | None, labels: Ids
) -> tuple[int, float, bool, int]:
    """Does what `decide_row` does for a table's first row. Python calls it sooner that way."""
    return _answer(rule, logits[0], evidence[0], work, labels)


@subroutine
def _next_best(
    rule: Rule,
    logits: Floats,
    evidence: Floats,
    without: Ids,
    sway: Floats,
    row: Row,
    best: Ids,
    chances: Doubles,
) -> int:
    """Lists the likeliest labels that are not in `without`, then -1s, and counts the former."""
    kind, (scores, labels, _, every) = rule[0], row
    entry, remembered = _repeat(rule, evidence)
    read_row(kind, logits, row)
    if entry >= 0:
        move_row(kind, remembered, rule[7][entry, CONFIDENCE], row)
    find_chances(kind, row)
    for place in range(scores.shape[1] if len(sway) else 0):
        scores[0, place] += sway[labels[0, place]]
    mark(kind, without, row)
    count = best_places(row, best)
    for at in range(len(best)):
        chances[at] = every[0, best[at]] if at < count else 0.0
        best[at] = labels[0, best[at]] if at < count else -1
    return count


@kernel
def rank_rows(
    rule: Rule,
    logits: Floats,
    evidence: Floats,
    without: tuple[Ids, Ids],
    sway: Floats,
    row: Row,
    best: Ids,
    chances: Doubles,
) -> None:
    """`sway` is empty, or shifts that change the order but not the chances."""
    answers, starts = without
    for at in range(len(logits)):
        own = answers[starts[at] : starts[at + 1]]
        _next_best(rule, logits[at], evidence[at], own, sway, row, best[at], chances[at])


@subroutine
def _rank(
    rule: Rule,
    logits: Floats,
    evidence: Floats,
    work: Work | None,
    row: Row,
    best: Ids,
    chances: Doubles,
) -> int:
    """Of exclusive labels the chosen one comes first, though a shift may have made it win."""
    first = int(rule[0][0] and len(best) > 0)
    if first:
        chances[0] = _decide(rule, logits, evidence, work, best)[1]
    if first == len(best):
        return first
    rest = best[first:], chances[first:]
    return first + _next_best(rule, logits, evidence, best[:first], rule[1][:0], row, *rest)


@kernel
def best_rows(
    rule: Rule,
    logits: Floats,
    evidence: Floats,
    work: Work | None,
    row: Row,
    best: Ids,
    chances: Doubles,
) -> None:
    for at in range(len(logits)):
        _rank(rule, logits[at], evidence[at], work, row, best[at], chances[at])


@allocating_subroutine
def rank_row(rule: Rule, logits: Floats, evidence: Floats, labels: Ids, chances: Doubles) -> int:
    """Fills `labels` and `chances` for one row as `best_rows` does, and counts the labels."""
    work = new_work(rule[0], len(logits), rule[5].shape[1])
    return _rank(rule, logits, evidence, work, work[0], labels, chances)
