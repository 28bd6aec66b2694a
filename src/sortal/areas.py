"""Scores how well a label's rows are ranked above the rest, by ROC AUC and average precision.

Both equal scikit-learn's. Only the scores of a label's own rows are sorted. They are its *cuts*,
and every other score is counted into a *slot*: above the first cut, on it, between it and the next,
and so on down. So no table of rows by labels is sorted, and shortlists are never spread out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from sortal.metrics import area_baseline, averaged_labels, positive_label, ratio
from sortal.runtime.arrays import Array, Bools, Doubles, Ids, Offsets
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import Targets
from sortal.task.shortlists import is_shortlist, unlisted_share

_BLOCK_CELLS = 1 << 16  # in the cache, working a block out again is quicker than keeping it
_BANDS = 1 << 15  # of all labels together, so that their guide stays in the cache
_BITS_OF_ONE = 0x3FF << 52
_TEAMS = 4  # of blocks that are counted at once; fixed, so that threads change no sum


@dataclass(frozen=True, eq=False)
class Area:
    """One of the two metrics, with what its interval and a paired test need."""

    value: float  # NaN if no label has rows both with and without it
    baseline: float  # of giving every text the same answer
    parts: Doubles  # of each row, in the value
    pulls: Doubles  # of each row: how far the value would fall without it, to first order
    unseen: float  # the variance to add for kinds of rows that so few may not include
    luck: float  # how far above its true value the metric tends to be on so few rows

    @classmethod
    def mean(cls, folds: Sequence[Area]) -> Area:
        """Averages the folds that have a value. Their rows follow one another."""
        some = [own for own in folds if not np.isnan(own.value)] or folds
        value, baseline, unseen, luck = np.mean(
            [(own.value, own.baseline, own.unseen, own.luck) for own in some], axis=0
        ).tolist()
        parts, pulls = np.hstack([(own.parts, own.pulls) for own in folds]) / len(some)
        return cls(value, baseline, parts, pulls, unseen / len(some), luck)

    def take(self, order: Array) -> Area:
        return replace(self, parts=self.parts[order], pulls=self.pulls[order])


class LabelCurve(NamedTuple):
    """What flagging a label from each threshold gives, strictest first."""

    thresholds: Doubles
    precision: Doubles
    recall: Doubles


class _Block(NamedTuple):
    scores: Doubles
    labels: Ids  # of each score; a single row if all rows have the same
    rest: Doubles | None  # each row's score for the labels off its shortlist


class Areas:
    """Ranks the rows for each label, by the probabilities that `logits` give.

    The model knows the first `known` labels. `label_rows` chooses the positive one of two.
    A learner's `raw` scores have no scale, so exclusive labels then go by their lead over the rest.
    """

    def __init__(
        self,
        truth: Targets,
        logits: Array,
        weights: Array | None = None,
        *,
        known: int | None = None,
        label_rows: Sequence[float] | Array = (),
        raw: bool = False,
    ) -> None:
        task, step = truth.task, max(_BLOCK_CELLS // logits.shape[1], 1)
        self._weights = np.ones(len(truth)) if weights is None else weights.astype(np.float64)
        self._spans = [slice(at, at + step) for at in range(0, len(truth), step)]
        self._count, self._task, self._logits, self._raw = len(truth.labels), task, logits, raw
        width = self._count if is_shortlist(logits) else task.label_logits(logits[:0]).shape[1]
        self._known = known or width

        rows, labels = task.pairs(truth.values)
        usable = (labels < self._known) & (self._weights[rows] > 0)
        self._rows, self._labels = rows[usable], labels[usable]
        self._place_own_rows()
        self._every = self._count_all()
        own = np.bincount(self._slots, self._weights[self._rows], len(self._owners))
        self._own: Doubles = own.astype(np.float64)
        self._support, self._total = self._by_label(self._own), self._weights.sum()
        others = np.count_nonzero(self._weights) - np.bincount(self._labels, minlength=self._count)
        self._against = np.where(others > 0, self._total - self._support, 0)
        among = label_rows if len(label_rows) else self._support
        self.positive = positive_label(task, np.asarray(among)[: self._known])

    def per_label(self, metric: str) -> Doubles:
        """Returns NaN for a label that has no rows here, or that the model does not know."""
        values = ratio(self._by_label(self._own * self._worth(metric)), self._support)
        defined = (self._support > 0) & ((self._against > 0) | (metric != "roc_auc"))
        return np.where(defined, np.clip(values, 0, 1), np.nan)

    def score(self, metric: str) -> float:
        """Returns the positive label's of two, and else the mean over labels; NaN if none."""
        values = self.per_label(metric)[self.averaged]
        return float(values.mean()) if len(values) else np.nan

    def baseline(self, metric: str) -> float:
        return area_baseline(metric, self._support[self.averaged] / self._total)

    @cached_property
    def averaged(self) -> Bools:
        return averaged_labels(self._support, self._against, self.positive)

    def curve(self, label: int) -> LabelCurve:
        start, stop = self._starts[label : label + 2]
        on_cuts = slice(2 * start + label + 1, 2 * stop + label, 2)
        recall = self._hits[on_cuts] / self._support[label]
        return LabelCurve(self._cuts[start:stop], self._precision[on_cuts], recall)

    def area(self, metric: str) -> Area:
        """Also works out each row's part, from the metric's derivative by that row's weight."""
        weights, owners, own = self._weights, self._owners, self._own
        if not self.averaged.any():
            return Area(np.nan, self.baseline(metric), 0 * weights, 0 * weights, np.nan, np.nan)
        values, share = np.nan_to_num(self.per_label(metric)), self.averaged / self.averaged.sum()
        per_hit, count = ratio(share, self._support), weights.sum() ** 2 / (weights @ weights)
        if metric == "roc_auc":
            beaten = ratio(self._hits - own / 2, self._support[owners]) - values[owners]
            as_any = beaten * ratio(share, self._against)[owners]
            as_own = self._worth(metric) * per_hit[owners] - as_any
            # One more row of each side, ranked at random.
            sides = per_hit**2 + ratio(share, self._against) ** 2
            unseen, luck = sides @ ((values - 0.5) ** 2 + 1 / 12), 0.0
        else:
            gain = ratio(own, self._flagged)
            as_any = -self._from_below(gain * self._precision) * per_hit[owners]
            as_own = (self._precision + self._from_below(gain)) * per_hit[owners]
            # Half a row that is found, and half a row that is missed.
            unseen = per_hit**2 @ (values**2 + (1 - values) ** 2) / 2
            luck = share @ (1 - values) * np.log(count) / count
        parts = self._gathered(as_any) + np.bincount(self._rows, as_own[self._slots], len(weights))
        due = np.bincount(self._rows, (values * per_hit)[self._labels], len(weights))
        return Area(
            self.score(metric),
            self.baseline(metric),
            parts * weights,
            (parts - due) * weights,
            float(unseen * (self._total / count) ** 2),
            float(luck),
        )

    def _block(self, number: int) -> _Block:
        task, logits = self._task, self._logits[self._spans[number]]
        if is_shortlist(logits):
            chances, labels = np.ascontiguousarray(task.probabilities(logits)), logits["label"]
            rest = unlisted_share(labels, chances, self._known) * task.exclusive
            return _Block(chances, np.ascontiguousarray(labels), rest)
        if self._raw:
            scores = np.array(task.label_logits(logits), np.float64, order="C")
            if task.exclusive:
                _to_leads(scores)
        else:
            scores = np.ascontiguousarray(task.probabilities(logits))
        return _Block(scores, np.arange(scores.shape[1], dtype=np.int32)[None], None)

    def _place_own_rows(self) -> None:
        def own_scores(number: int) -> Doubles:
            (scores, listed, rest), span = self._block(number), self._spans[number]
            among = slice(*np.searchsorted(self._rows, [span.start, span.stop]))
            rows, labels = self._rows[among] - span.start, self._labels[among]
            if rest is None:
                return scores[rows, labels]
            found = listed[rows] == labels[:, None]
            return np.where(found.any(axis=1), scores[rows, found.argmax(axis=1)], rest[rows])

        scores = np.concatenate(parallel_map(own_scores, range(len(self._spans))))
        order = np.argsort(-scores)
        small = self._labels.astype(np.min_scalar_type(self._count))  # which numpy sorts by radix
        order = order[np.argsort(small[order], kind="stable")]
        self._rows, self._labels, scores = self._rows[order], self._labels[order], scores[order]
        new = np.ones(len(order), np.bool_)
        new[1:] = (scores[1:] != scores[:-1]) | (self._labels[1:] != self._labels[:-1])
        self._cuts, every = scores[new], np.arange(self._count + 1)
        self._starts = np.searchsorted(self._labels[new], every)
        self._guide = np.empty((self._count, min(len(self._cuts), _BANDS) // self._count + 2), int)
        _fill_guide(self._starts, self._cuts, self._guide)
        self._slots = 2 * new.cumsum() - 1 + self._labels
        self._on_cuts, self._bounds = self._slots[new], 2 * self._starts + every
        self._owners = np.repeat(every[:-1], np.diff(self._bounds))

    def _count_all(self) -> Doubles:
        """Returns the weight of all rows in each slot."""
        rests: dict[int, Doubles] = {}

        def count(first: int) -> Doubles:
            slots = np.zeros(len(self._owners))
            for number in range(first, len(self._spans), _TEAMS):
                if (rest := self._carry(number, self._weights, slots, to_slots=True)) is not None:
                    rests[number] = rest
            return slots

        every: Doubles = reduce(np.add, parallel_map(count, range(min(len(self._spans), _TEAMS))))
        if rests:
            order = np.argsort(rest := -np.concatenate([rests[at] for at in sorted(rests)]))
            so_far = np.append(0, self._weights[order].cumsum())
            down_to = np.full(len(every), so_far[-1])
            for slots, side in (self._on_cuts - 1, "left"), (self._on_cuts, "right"):
                down_to[slots] = so_far[np.searchsorted(rest[order], -self._cuts, side)]  # type: ignore[call-overload]
            before = np.roll(down_to, 1)
            before[self._bounds[:-1]] = 0
            every += down_to - before
        return every

    def _gathered(self, table: Doubles) -> Doubles:
        """Returns for each row the sum, over the labels, of the entries of its slots."""
        sums = np.zeros(len(self._weights))
        found = [self._carry(at, sums, table, to_slots=False) for at in range(len(self._spans))]
        rests = [rest for rest in found if rest is not None]
        if rests:  # over all labels, the sum is a staircase with a step on each side of each cut
            order, rest = np.argsort(self._cuts), np.concatenate(rests)
            sums += table[self._bounds[1:] - 1].sum()
            for slots, side in (self._on_cuts - 1, "left"), (self._on_cuts, "right"):
                steps = np.append(0, (table[slots] - table[slots + 1])[order].cumsum())
                sums += steps[np.searchsorted(self._cuts[order], rest, side)]  # type: ignore[call-overload]
        return sums

    def _carry(self, number: int, rows: Doubles, slots: Doubles, to_slots: bool) -> Doubles | None:
        """Adds a block's `rows` to their `slots`, or the reverse. Returns the block's `rest`."""
        scores, labels, rest = self._block(number)
        where = labels, self._guide, self._cuts, rows[self._spans[number]], slots, to_slots
        _carry(scores, 1.0, *where)
        if rest is not None:  # the caller gives every label the rest, so the listed give it back
            _carry(rest[:, None].copy(), -1.0, *where)
        return rest

    def _worth(self, metric: str) -> Doubles:
        """Returns what a row of the label scores in each slot. The metric is the mean of that."""
        if metric != "roc_auc":
            return self._precision
        ahead = self._flagged - self._hits - (self._every - self._own) / 2
        return 1 - ratio(ahead, self._against[self._owners])

    @cached_property
    def _hits(self) -> Doubles:
        return self._from_above(self._own)

    @cached_property
    def _flagged(self) -> Doubles:
        return self._from_above(self._every)

    @cached_property
    def _precision(self) -> Doubles:
        return np.clip(ratio(self._hits, self._flagged), 0, 1)

    def _by_label(self, slots: Doubles) -> Doubles:
        return np.add.reduceat(slots, self._bounds[:-1])

    def _from_above(self, slots: Doubles) -> Doubles:
        _accumulate(sums := slots.astype(np.float64), self._bounds)
        return sums

    def _from_below(self, slots: Doubles) -> Doubles:
        sums: Doubles = self._by_label(slots)[self._owners] - self._from_above(slots) + slots
        return sums


@subroutine
def _band(score: float, bands: int) -> int:
    """Parts the probabilities from 1 down to 2 ** -32 about evenly by their logarithm."""
    bits: Any = np.float64(score).view(np.int64)
    below_one = _BITS_OF_ONE - max(bits, 0)
    return int(min((max(below_one, 0) >> 32) * bands >> 25, bands - 1))


@subroutine
def _slot(score: float, label: int, guide: Offsets, cuts: Doubles) -> int:
    """Searches only the cuts in the score's band. Most scores are low, where cuts are few."""
    band = _band(score, guide.shape[1] - 1)
    at, stop = guide[label, band], guide[label, band + 1]
    left = stop - at
    if left == 0:
        return int(2 * at + label)
    while left > 1:
        half = left >> 1
        at += half if cuts[at + half - 1] > score else 0
        left -= half
    return int(2 * at + label + np.int64(cuts[at] >= score) + np.int64(cuts[at] > score))


@kernel
def _fill_guide(starts: Offsets, cuts: Doubles, guide: Offsets) -> None:
    """Notes where each label's cuts in each band start."""
    for label in range(len(guide)):
        at = starts[label]
        for band in range(guide.shape[1]):
            while at < starts[label + 1] and _band(cuts[at], guide.shape[1] - 1) < band:
                at += 1
            guide[label, band] = at


@kernel
def _carry(
    scores: Doubles,
    sign: float,
    labels: Ids,
    guide: Offsets,
    cuts: Doubles,
    rows: Doubles,
    slots: Doubles,
    to_slots: bool,
) -> None:
    """A lone row of labels, or a lone column of scores, repeats."""
    down, across = min(len(labels) - 1, 1), min(scores.shape[1] - 1, 1)
    for row in range(len(scores)):
        for place in range(labels.shape[1]):
            label = labels[row * down, place]
            if label >= 0:
                slot = _slot(scores[row, place * across], label, guide, cuts)
                if to_slots:
                    slots[slot] += sign * rows[row]
                else:
                    rows[row] += sign * slots[slot]


@kernel
def _accumulate(slots: Doubles, bounds: Offsets) -> None:
    for label in range(len(bounds) - 1):
        for slot in range(bounds[label] + 1, bounds[label + 1]):
            slots[slot] += slots[slot - 1]


@kernel
def _to_leads(scores: Doubles) -> None:
    """Subtracts from each score the best of the others in its row."""
    for row in range(len(scores)):
        best = second = -np.inf
        for score in scores[row]:
            best, second = max(best, score), max(second, min(best, score))
        for place in range(scores.shape[1]):
            scores[row, place] -= second if scores[row, place] == best else best
