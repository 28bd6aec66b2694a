"""Sets a threshold for each level of a taxonomy, so that answers of all depths keep one promise.

The errors that a promise allows can be spent on deeper answers or on more answers. Asking more of
the deep levels than of the top moves them from the first to the second.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from sortal.model.decisions import DecisionRule, RepeatCuts
from sortal.model.level_scores import ending_at
from sortal.model.promises import LevelPromise, Promise
from sortal.model.repeats import Repeats
from sortal.model.taxonomy import Taxonomy, depths_of, mass_at
from sortal.runtime.arrays import Array, Bools, Doubles, Hashes, Ids
from sortal.training.bound import lowest_among, lowest_passing, worth_of_a_row
from sortal.training.held_out import HeldOutPredictions

_SLOPES = (1, 10, 100)  # the odds that the deepest level needs, over those that the top needs
_DEPTH_WORTH = 0.25  # the part of an answer's worth that lies in its levels below the top
_TINY = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOutPaths(HeldOutPredictions):
    """Its `confidence` is that of the top level, which decides whether a row is accepted."""

    masses: Doubles  # rows by levels, along the predicted path
    tree: Taxonomy  # of the targets' labels, some of which the model may lack
    trunk: int  # the levels that all of the model's labels share

    @classmethod
    def along(
        cls, held: HeldOutPredictions, masses: Doubles, tree: Taxonomy, trunk: int = 0
    ) -> HeldOutPaths:
        own = replace(held.without_logits(), confidence=masses[:, 0])
        return cls(**vars(own), masses=masses, tree=tree, trunk=trunk)

    @property
    def shared(self) -> Ids:
        """Returns how many levels of each predicted path are right."""
        return self.tree.shared_levels(self.targets.values, self.predicted)

    @property
    def lengths(self) -> Array:
        lengths: Array = (self.masses >= 0).sum(axis=1)
        return lengths

    def keeps(self, promise: Promise) -> bool:
        """Tells whether these rows bear the promise out, together and at each level."""
        assert promise.precision is not None
        depths, levels = depths_of(self.masses, promise.thresholds), len(promise.levels)
        marks = [(self.shared >= own)[depths >= own] for own in range(2, levels + 1)]
        marks.append((self.shared >= depths)[depths > 0])
        return all(right.sum() >= promise.precision * len(right) for right in marks)


def promise_by_level(precision: float, held: HeldOutPaths) -> Promise:
    """Returns the most useful thresholds that can be shown to keep the precision.

    Each slope is one search from strict to lenient, and the searches divide the risk.
    """
    floors = _floors(precision, held)
    found = [_thresholds(precision, held, floors, slope) for slope in _SLOPES]

    def worth(thresholds: list[float]) -> float:
        depths = depths_of(held.masses, thresholds)
        lost = (held.lengths - depths) / np.maximum(held.lengths - 1 - held.trunk, 1)
        return float(np.sum((depths > 0) * (1 - _DEPTH_WORTH * lost)))

    best = max(found, key=worth)
    return Promise(precision, best[0] if best else None, levels=tuple(map(LevelPromise, best)))


def _floors(precision: float, held: HeldOutPaths) -> list[float]:
    """Returns the least that each level may ask for, down to the last that can be given.

    A level must keep the precision by itself, or easy top-level answers would pay for poor deep
    ones. The top needs no floor, since an answer that is right is right at the top.
    """
    floors = [0.0] * (held.trunk + 1)
    for level in range(len(floors), held.masses.shape[1]):
        own = held.take(held.masses[:, level] >= 0)
        floor = lowest_among(precision, own.masses[:, level], own.shared > level, own.units)
        if floor is None:
            break
        floors.append(floor)
    return floors


def _thresholds(
    precision: float, held: HeldOutPaths, floors: list[float], slope: float
) -> list[float]:
    """Lowers all levels' thresholds together, for as long as all answers keep the precision."""
    levels = np.arange(len(floors))
    below = np.maximum(levels - held.trunk, 0)
    masses, factors = held.masses[:, levels], slope ** (below / max(below[-1], 1))
    odds = np.where(masses >= floors, masses / (1 + _TINY - masses) / factors, -1)
    odds = np.minimum.accumulate(odds, axis=1)  # at which the row's answer reaches each level
    rows, reached = np.nonzero(odds >= 0)
    # A row adds an answer as it reaches the top, and an error as it reaches its first wrong level.
    steps = odds[rows, reached], reached == 0, reached == held.shared[rows]
    right = held.shared >= (odds >= 0).sum(axis=1)
    least = lowest_passing(precision, *steps, worth_of_a_row(right, held.units), len(_SLOPES))
    if least is None:
        return []
    thresholds: list[float] = np.maximum(floors, least * factors / (1 + least * factors)).tolist()
    return thresholds


def by_level(
    rule: DecisionRule,
    new: HeldOutPaths,
    repeats: HeldOutPredictions,
    keys: Hashes | None,
    weights: Doubles,
) -> tuple[DecisionRule, Bools, HeldOutPredictions, Bools]:
    """Gives the rule its parents for repeats, and the share of answers that ends at each level.

    Also returns which rows of both kinds are accepted, and the arguments for `shortfalls`.
    """
    promise, tree, cuts = rule.promise, new.tree, None
    assert promise is not None
    again = tree.lengths[repeats.predicted] * promise.admits_repeats(repeats.confidence)
    if rule.repeats and keys is not None and len(repeats) and promise.accepts_some:
        cuts, parents = _cut_repeats(promise, tree, rule.repeats, repeats, keys[repeats.rows])
        again = np.where(again, again, parents)
    depths = depths_of(new.masses, promise.thresholds) * promise.admits(new.confidence, new.novelty)
    held = new.bare().with_predictions(new.logits, new.predicted, new.confidence).joined(repeats)
    depths, truth = np.append(depths, again), held.targets.values
    right = tree.shared_levels(truth, held.predicted) >= depths
    thresholds = zip_longest(range(1, len(new.masses.T) + 1), promise.thresholds)
    levels = (LevelPromise(own, *ending_at(at, depths, right, weights)) for at, own in thresholds)
    rule = replace(rule, promise=replace(promise, levels=tuple(levels)), repeat_cuts=cuts)
    whole, accepted = depths == tree.lengths[held.predicted], depths > 0
    # A label does not fall short by being given as a parent, nor by being given for its children.
    targets = held.targets.with_values(np.where(whole & right, held.predicted, truth))
    judged = whole | ~np.isin(truth, truth[accepted])
    return rule, accepted, replace(held, targets=targets).take(judged), whole[judged]


def _cut_repeats(
    promise: Promise, tree: Taxonomy, table: Repeats, held: HeldOutPredictions, keys: Hashes
) -> tuple[RepeatCuts, Ids]:
    """Finds a parent for the repeats that are too doubtful to accept whole, by their own labels.

    Also returns the depth of each held-out repeat's answer. `keys` are those of `held`.
    """
    assert promise.precision is not None
    entries, whole = table.find(keys, keys), promise.admits_repeats(held.confidence)
    # A user's group has one vote on a text, which is left out when the group is scored.
    voters = held.units if held.split == "groups" else np.arange(len(held))
    pairs = np.column_stack([entries, voters])
    _, votes, own = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    truth, count = tree.paths[held.targets.values[votes]], tree.paths.max() + 2
    cast = np.sort(entries[votes, None] * count + truth, axis=None)
    totals = np.bincount(entries[votes] + 1, minlength=len(table) + 1)[1:]

    def masses(entries: Array, answers: Array, left_out: Array | None = None) -> Doubles:
        path = tree.paths[answers]
        wanted = entries[:, None] * count + path
        agree = np.searchsorted(cast, wanted, "right") - np.searchsorted(cast, wanted)
        others = totals[entries, None] - (left_out is not None)
        shares = (agree - (path == left_out)) / (np.maximum(others, 0) + 1)
        is_parent = np.arange(1, tree.levels + 1) < tree.lengths[answers, None]
        return tree.past_the_trunk(np.where(is_parent & (entries[:, None] >= 0), shares, -1.0))

    scored = masses(entries, held.predicted, truth[own.ravel()])
    doubtful = HeldOutPaths.along(held, scored, tree, tree.trunk).take(~whole)
    thresholds = promise_by_level(promise.precision, doubtful).thresholds
    stored = masses(np.arange(len(table)), table.answers)
    depths = depths_of(stored, thresholds)
    cuts = RepeatCuts(depths, np.maximum(mass_at(stored, depths), table.confidence))
    return cuts, depths_of(scored, thresholds)
