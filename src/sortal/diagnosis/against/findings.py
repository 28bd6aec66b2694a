"""Measures how a new model differs from an old one: in its metric, its labels and its answers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.diagnosis.against.labels import WorseLabel, worse_labels
from sortal.diagnosis.against.learned import fair_rows
from sortal.diagnosis.against.pair import Pair, respelled
from sortal.diagnosis.against.scoring import LOSSES, scored
from sortal.diagnosis.outcomes import Answer, Outcomes
from sortal.metrics import correct
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Bools
from sortal.tables.dataset import Dataset, Inputs, Label
from sortal.training.comparing.paired import LEVEL, flip_p, margin

_EXAMPLES, _CHARACTERS = 10, 300


@dataclass(frozen=True)
class ChangedText:
    row: int  # among the data rows, from 0
    text: str
    label: Answer
    old: Answer
    new: Answer


@dataclass(frozen=True)
class Changes:
    """Counts the rows whose answer changed. Those not fixed or broken are wrong in a new way."""

    rows: int
    fixed: int
    broken: int
    fixed_examples: tuple[ChangedText, ...]  # those of which both models were surest
    broken_examples: tuple[ChangedText, ...]


@dataclass(frozen=True)
class Against:
    metric: str
    rows: int  # that were compared
    left_out: int  # because only one model learned from them
    value: float
    old_value: float
    difference: float  # new minus old, with its 95% interval
    low: float
    high: float
    p_value: float
    worse: bool  # these two are by more than chance
    better: bool
    flatters_old: bool  # by rows that it learned from, and that could not be left out
    flatters_new: bool
    worse_labels: tuple[WorseLabel, ...]
    added_labels: tuple[Label, ...]
    dropped_labels: tuple[Label, ...]
    changed: Changes

    @property
    def drop(self) -> float:
        """Returns by how much the new model is worse."""
        return self.difference if self.metric in LOSSES else -self.difference


def compare_with(outcomes: Outcomes, old: FittedModel, inputs: Inputs) -> Against:
    """Compares in the new model's metric. `inputs` are the same rows, as the old one reads them."""
    new, pair = outcomes.model, Pair.of(outcomes, old, inputs)
    fair = fair_rows(new, outcomes.inputs.texts, old, inputs.texts)
    pair = pair.take(fair.kept)
    metric, value, old_value, gains = scored(new, pair)
    parts, difference = np.bincount(pair.units, gains), value - old_value
    p_value = flip_p(parts) if difference * parts.sum() > 0 else 1.0
    # Where no answer changed in n texts, up to 3 in n still may (the rule of three).
    reach = max(margin(parts), min(3 / len(np.unique(pair.units)), 1))
    # The test is exact on few rows and the margin is not, so the test says which side 0 is on.
    reach = min(reach, 0.999 * abs(difference)) if p_value < LEVEL else max(reach, abs(difference))
    gained = (difference > 0) != (metric in LOSSES)
    before, now = dict.fromkeys(respelled(old, new, outcomes.truth.labels)), set(new.labels)
    return Against(
        metric=metric,
        rows=len(pair.rows),
        left_out=int((~fair.kept).sum()),
        value=value,
        old_value=old_value,
        difference=difference,
        low=difference - reach,
        high=difference + reach,
        p_value=p_value,
        worse=p_value < LEVEL and not gained,
        better=p_value < LEVEL and gained,
        flatters_old=fair.flatter_old,
        flatters_new=fair.flatter_new,
        worse_labels=worse_labels(pair),
        added_labels=tuple(label for label in new.labels if label not in before),
        dropped_labels=tuple(label for label in before if label not in now),
        changed=_changes(pair, outcomes.dataset),
    )


def _changes(pair: Pair, dataset: Dataset) -> Changes:
    right, was_right = correct(pair.truth, pair.new), correct(pair.truth, pair.old)
    fixed, broken = right & ~was_right, was_right & ~right
    changed = ~pair.truth.task.correct(pair.new, pair.old)
    counts = int(changed.sum()), int(fixed.sum()), int(broken.sum())
    return Changes(*counts, _examples(pair, fixed, dataset), _examples(pair, broken, dataset))


def _examples(pair: Pair, among: Bools, dataset: Dataset) -> tuple[ChangedText, ...]:
    places = np.flatnonzero(among)
    places = places[np.argsort(-pair.sureness[places], kind="stable")]
    firsts = np.sort(np.unique(pair.units[places], return_index=True)[1])  # of each text's copies
    few = pair.take(places[firsts[:_EXAMPLES]])
    texts = [dataset.inputs.texts[row][:_CHARACTERS] for row in few.rows.tolist()]
    answers = [few.truth.with_values(own).answers() for own in (few.truth.values, few.old, few.new)]
    return tuple(map(ChangedText, dataset.origins.rows[few.rows].tolist(), texts, *answers))
