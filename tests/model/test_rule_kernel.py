"""Compares the rule's kernels with a slow twin in NumPy, on made-up rules of every kind."""

import itertools

import numba
import numpy as np
import pytest

from sortal.model.costs import Costs, FalseAlarmCap
from sortal.model.decisions import DecisionRule, RepeatCuts
from sortal.model.linear_kernel import KNOWN, KNOWN_WORD, NOVELTY, REPEAT
from sortal.model.promises import LabelPromises, LevelPromise, Promise
from sortal.model.repeats import Repeats, recognised
from sortal.model.rule_kernel import decide_row, rank_row
from sortal.model.taxonomy import Taxonomy, depths_of, mass_at
from sortal.runtime.kernels import allocating_kernel
from sortal.task import MULTI_LABEL, SINGLE_LABEL, MultiLabel
from sortal.task.many import OneOfMany, SomeOfMany, listing
from sortal.task.rows import as_floats
from sortal.task.shortlists import LISTED, marked, shortlist

ROWS, ENTRIES, WEIGHTS = 300, 40, (0.3, 0.6, 0.4, -0.5)


def moved_best(wide, values, chances):
    wide, own = wide.copy(), (np.arange(len(values)), values)
    wide[own], odds, even = -np.inf, chances / (1 - chances), 1 / (wide.shape[1] - 1)
    rest = SINGLE_LABEL.probabilities(wide[doubtful := odds < 1])
    top = rest.max(axis=1, keepdims=True)
    mix = np.clip((top - 0.99 * odds[doubtful, None]) / (top - even + 1e-9), 1e-30, 1)
    wide[doubtful] = np.log((1 - mix) * rest + mix * even)
    wide[own] = -np.inf
    wide[own] = np.logaddexp.reduce(wide, axis=1) + np.log(odds)
    return wide


def moved_each(logits, given, chances):
    against = (1 - chances[:, None]) * MULTI_LABEL.probabilities(np.where(given, -logits, logits))
    against = np.maximum(against, 1e-30)
    return np.log(against / (1 - against)) * (1 - 2 * given)


def slow_with_repeats(rule, logits, evidence):
    task, (rows, entries), logits = rule.task, recognised(evidence), logits.copy()
    own, values, chances = (
        logits[rows],
        rule.repeats.answers[entries],
        rule.repeats.confidence[entries],
    )
    if task.shortlisted:
        own, places = listing(own, *task.pairs(values))
        if task.exclusive:
            wide = moved_best(np.pad(own["score"], ((0, 0), (0, 1))), places, chances)
            scores = wide[:, :-1] - wide[:, -1:]
        else:
            scores = moved_each(own["score"], marked(own, *task.pairs(values)), chances)
        logits[rows] = shortlist(own["label"], scores)
    elif task.exclusive:
        wide = moved_best(task.label_logits(own), values, chances)
        logits[rows] = np.diff(wide) if own.shape[1] == 1 else wide
    else:
        logits[rows] = moved_each(own, values, chances)
    return logits


def slow_choose(rule, logits):
    task, rows = rule.task, np.arange(len(logits))
    if not task.exclusive:
        return task.choose(logits, rule.shifts)
    chances, labels = task.probabilities(logits), task.column_labels(logits)
    if isinstance(rule.stakes, Costs):
        best = (chances @ rule.stakes.table()).argmin(axis=1)
    else:
        best = (task.label_logits(logits) + rule.shifts[labels]).argmax(axis=1)
    return labels[rows, best], chances[rows, best]


def slow_decide(rule, logits, evidence):
    task, promise, repeats, tree = rule.task, rule.promise, rule.repeats, rule.taxonomy
    values, confidence = slow_choose(rule, logits)
    known = (evidence[:, KNOWN] > 0) & ((evidence[:, KNOWN_WORD] > 0) | (not rule.needs_known_word))
    accepted, masses = known.copy(), tree and tree.masses(task, logits, values)
    if promise:
        accepted &= promise.admits(masses[:, 0] if tree else confidence, evidence[:, NOVELTY])
        accepted &= promise.admits_labels(task, values, confidence)
    rows, entries = recognised(evidence)
    values[rows], confidence[rows] = repeats.answers[entries], repeats.confidence[entries]
    if rule.stakes is not None:
        voted = rows[~repeats.corrected[entries]]
        moved = slow_with_repeats(rule, logits[voted], evidence[voted])
        values[voted], confidence[voted] = slow_choose(rule, moved)
    passes = promise is None or (
        promise.admits_repeats(confidence[rows])
        & promise.admits_labels(task, values[rows], confidence[rows], repeats=True)
    )
    accepted[rows] = known[rows] & (repeats.corrected[entries] | passes)
    if tree is None:
        return values, confidence, accepted, None, confidence
    depths = depths_of(masses, promise.thresholds) * accepted
    sure = mass_at(masses, depths)
    depths[rows], sure[rows] = tree.lengths[values[rows]] * accepted[rows], confidence[rows]
    if (cuts := rule.repeat_cuts) is not None:
        doubtful = known[rows] & ~accepted[rows]
        rows, entries = rows[doubtful], entries[doubtful]
        depths[rows], sure[rows] = cuts.depths[entries], cuts.confidence[entries]
    return values, confidence, depths > 0, depths, np.where(depths > 0, sure, confidence)


def slow_next_best(rule, logits, evidence, k, without):
    task, moved = rule.task, slow_with_repeats(rule, logits, evidence)
    labels, chances = task.column_labels(moved), task.probabilities(moved)
    gone = labels < 0
    for row, label in zip(*task.pairs(without), strict=True) if without is not None else ():
        gone[row] |= labels[row] == label
    order = np.argsort(np.where(gone, np.inf, -task.label_logits(moved)), 1, kind="stable")[:, :k]
    return (
        np.take_along_axis(np.where(gone, -1, labels), order, 1),
        np.take_along_axis(chances * ~gone, order, 1),
    )


def made_up(task, count, promised, stakes):
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, (ROWS, task.outputs(count))).astype(np.float32)
    if task.shortlisted:
        listed = np.argsort(random.random((ROWS, count)))[:, :LISTED].astype(np.int32)
        listed[::3, 3:] = -1
        logits = shortlist(listed, random.normal(-4, 3, listed.shape))
    evidence = np.zeros((ROWS, 4), np.float32)
    evidence[:, [KNOWN, KNOWN_WORD]] = random.random((ROWS, 2)) < 0.9
    evidence[:, NOVELTY] = random.integers(0, 11, ROWS) / 10
    evidence[::2, REPEAT] = random.integers(1, ENTRIES + 1, ROWS // 2)
    owners = np.arange(ENTRIES) if task.exclusive else random.integers(0, ENTRIES, 2 * ENTRIES)
    answers = task.values_of(owners, random.integers(0, count, len(owners)), ENTRIES, count)
    chances, corrected = random.uniform(0.2, 0.99, ENTRIES), random.random(ENTRIES) < 0.2
    repeats = Repeats(np.arange(ENTRIES, dtype=np.uint64), answers, chances, corrected)
    names, promise, tree, cuts = tuple(map(str, range(count))), None, None, None
    if promised == "pooled":
        promise = Promise(0.9, 0.6, 0.8, repeat_threshold=0.7)
    elif promised == "unmet":
        promise = Promise(0.9)
    elif promised == "labels":
        new, again = random.uniform(0.2, 0.9, (2, count))
        promise = Promise(None, labels=LabelPromises(new, new, again, new, new, new))
    elif promised:
        top = "all>" if promised == "trunk" else ""
        names = tuple(f"{top}{n % 2}>{n % 4}" + f">{n}" * (n > 0) for n in range(count))
        tree = Taxonomy.of(names, ">")
        levels = tuple(map(LevelPromise, [0.7, 0.65, 0.6, None][: tree.levels]))
        promise = Promise(0.9, 0.7, 0.8, repeat_threshold=0.7, levels=levels)
        if promised == "cuts":
            cuts = RepeatCuts(random.integers(0, 3, ENTRIES, np.int32), np.sqrt(chances))
    shifts = random.normal(0, 1, count).astype(np.float32)
    if stakes == "table":
        stakes = Costs("table", random.uniform(1, 9, (count, count)) * (1 - np.eye(count)))
    elif stakes:
        stakes = FalseAlarmCap(0, 0.1)
    rule = DecisionRule(task, shifts, promise, repeats, promised != "pooled", tree, cuts, stakes)
    return rule, names, logits, evidence


TASKS = [
    *((SINGLE_LABEL, count) for count in (2, 3, 21)),
    (MULTI_LABEL, 1),
    (MULTI_LABEL, 2),
    (MultiLabel(True, WEIGHTS), 5),
    (OneOfMany(), 50),
    (SomeOfMany(True, WEIGHTS), 50),
]
CASES = [
    (task, count, promised, stakes)
    for (task, count), promised, stakes in itertools.product(
        TASKS, [None, "pooled", "unmet", "labels", "cuts", "trunk"], [None, "cap", "table"]
    )
    if (task.exclusive or promised not in ("cuts", "trunk"))
    and (stakes != "table" or (task == SINGLE_LABEL and count > 2))
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_batch_and_one_row_are_decided_as_the_twin_decides(case):
    rule, names, logits, evidence = made_up(*case)
    values, confidence, accepted, depths, sure = slow_decide(rule, logits, evidence)
    before, found = logits.copy(), rule.decide(logits, evidence)
    assert found.values.tolist() == values.tolist() and found.values.dtype == values.dtype
    assert found.accepted.tolist() == accepted.tolist()
    np.testing.assert_allclose(found.confidence, confidence, atol=1e-5)
    answers = rule.task.names(values, np.array(names, object))
    if rule.taxonomy:
        assert found.depths.tolist() == depths.tolist()
        np.testing.assert_allclose(found.path_confidence, sure, atol=1e-5)
        answers = [
            ">".join(a.split(">")[: d or None]) for a, d in zip(answers, depths, strict=True)
        ]
    for row in range(ROWS):
        one = rule.decide_one(logits[row : row + 1], evidence[row : row + 1], names, ">")
        assert one[::2] == (answers[row], accepted[row]) and abs(one[1] - sure[row]) < 1e-5
        numbers = np.empty(max(LISTED, len(names)), np.int32)
        count, *rest, _ = decide_one(rule.arguments, as_floats(logits)[row], evidence[row], numbers)
        assert numbers[:count].tolist() == rule.task.pairs(values[row : row + 1])[1].tolist()
        assert tuple(rest) == one[1:]
    assert np.array_equal(logits, before)
    chosen, slow = rule.choose(logits), slow_choose(rule, logits)
    assert chosen[0].tolist() == slow[0].tolist() and np.allclose(chosen[1], slow[1], atol=1e-5)


@allocating_kernel
def rank_one(rule, logits, evidence, labels, chances):
    return rank_row(rule, logits, evidence, labels, chances)


@allocating_kernel
def decide_one(rule, logits, evidence, labels):
    return decide_row(rule, logits, evidence, labels)


@pytest.mark.parametrize(("task", "count"), TASKS, ids=str)
@pytest.mark.parametrize("k", [1, 5])
def test_labels_are_ranked_as_the_twin_ranks(task, count, k):
    rule, _, logits, evidence = made_up(task, count, "pooled", "cap")
    k, (values, confidence, *_) = min(k, count), slow_decide(rule, logits, evidence)
    moved, slow = (
        rule.with_repeats(logits.copy(), evidence),
        slow_with_repeats(rule, logits, evidence),
    )
    assert np.array_equal(task.column_labels(moved), task.column_labels(slow))
    np.testing.assert_allclose(task.label_logits(moved), task.label_logits(slow), atol=1e-4)

    labels, chances = slow_next_best(rule, logits, evidence, k, values)
    found = rule.next_best(logits, evidence, k, values)
    assert np.array_equal(found[0], labels) and np.allclose(found[1], chances, atol=1e-5)
    if task.exclusive:
        labels = np.column_stack([values, labels])[:, :k]
        chances = np.column_stack([confidence, chances])[:, :k]
    else:
        labels, chances = slow_next_best(rule, logits, evidence, k, None)
    found = rule.best_labels(logits, evidence, k)
    assert np.array_equal(found[0], labels) and np.allclose(found[1], chances, atol=1e-5)
    for row, flat in enumerate(as_floats(logits)):
        own = np.empty(k, np.int32), np.empty(k)
        assert rank_one(rule.arguments, flat, evidence[row], *own) == (labels[row] >= 0).sum()
        assert np.array_equal(own[0], found[0][row]) and np.array_equal(own[1], found[1][row])


def test_every_rule_has_the_same_types():
    rules = [made_up(*case)[0] for case in CASES] + [DecisionRule(SINGLE_LABEL, np.zeros(2))]
    assert len({numba.typeof(rule.arguments) for rule in rules}) == 1
