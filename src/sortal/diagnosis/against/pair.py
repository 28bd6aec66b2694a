"""Puts two models' answers for the same rows among one list of labels."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.diagnosis.outcomes import Outcomes
from sortal.errors import SortalError
from sortal.metrics import AREAS
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Array, Doubles, Ids, Offsets
from sortal.tables.dataset import Inputs, Label, Targets, taken
from sortal.tables.names import Spellings
from sortal.tables.wording import listed, quoted
from sortal.task import Task
from sortal.task.many import task_for


@dataclass(frozen=True, eq=False)
class Pair:
    """Each array has an entry for each row. Both models' answers are stored as `truth`'s are."""

    rows: Offsets  # their places in the data set
    truth: Targets
    new: Array
    old: Array
    sureness: Doubles  # the product of their confidences
    units: Ids  # the same number for the copies of a text
    # Only for a metric of probabilities, and models that have the same labels.
    new_logits: Array | None = None
    old_logits: Array | None = None

    @classmethod
    def of(cls, outcomes: Outcomes, old: FittedModel, inputs: Inputs) -> Pair:
        """`inputs` are the same rows, as the old model reads them."""
        given, chosen = outcomes.truth, old.predict(inputs)
        own, names = given.task, respelled(old, outcomes.model, given.labels)
        logits = (
            _logits(outcomes, old, inputs, names) if outcomes.model.card.metric in AREAS else ()
        )
        rows, old_labels = old.task.pairs(chosen.values)
        used = [names[label] for label in np.unique(old_labels).tolist()]
        numbers = {label: at for at, label in enumerate(dict.fromkeys([*given.labels, *used]))}
        renumbered = np.array([numbers.get(name, -1) for name in names])[old_labels]
        task = _common_task(own, old.task)
        truth, new, before = (
            task.values_of(*pairs, len(given), len(numbers))
            for pairs in (
                own.pairs(given.values),
                own.pairs(outcomes.predicted),
                (rows, renumbered),
            )
        )
        targets = Targets(tuple(numbers), truth, task)
        sureness = outcomes.confidence * chosen.confidence
        return cls(outcomes.rows, targets, new, before, sureness, outcomes.duplicates(), *logits)

    def take(self, places: Array) -> Pair:
        arrays = {name: taken(own, places) for name, own in vars(self).items() if name != "truth"}
        return replace(self, truth=self.truth.take(places), **arrays)


def respelled(old: FittedModel, new: FittedModel, known: tuple[Label, ...]) -> list[Label]:
    """Returns the old model's labels, spelled as in `known` where they are among those."""
    marks, names = (old.schema.level_separator, new.schema.level_separator), list(old.labels)
    if marks[0] and marks[1]:
        names = [str(name).replace(marks[0], marks[1]) for name in names]
    exact, spellings = set(known), Spellings(known)
    found = [name if name in exact else spellings.find(name) for name in names]
    if all(label is None for label in found):
        raise SortalError(
            "The two models have no label in common, so they cannot be compared. "
            f"The old one has {listed(list(map(quoted, old.labels)), 5)}."
        )
    return [name if label is None else label for name, label in zip(names, found, strict=True)]


def _logits(
    outcomes: Outcomes, old: FittedModel, inputs: Inputs, names: list[Label]
) -> tuple[Array, ...]:
    """Returns both models' logits in the new one's order of labels, if they can be matched."""
    new, numbers = outcomes.model, {label: at for at, label in enumerate(outcomes.model.labels)}
    if type(new.task) is not type(old.task) or len(names) != len(numbers) or {*names} != {*numbers}:
        return ()
    assert outcomes.evidence is not None
    order = np.array([numbers[name] for name in names])
    logits: Array = old.rule.with_repeats(*old.scorer.score(inputs))
    if old.task.shortlisted:
        logits["label"] = np.append(order, -1)[logits["label"]]
    else:
        logits = old.task.label_logits(logits)[:, np.argsort(order)]
    return new.rule.with_repeats(outcomes.logits.copy(), outcomes.evidence), logits


def _common_task(one: Task, other: Task) -> Task:
    """Returns a task that can store the answers of both."""
    return task_for(one.exclusive and other.exclusive, one.shortlisted or other.shortlisted)
