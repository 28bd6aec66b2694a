"""A bounded sample of new traffic, with its predictions and which of its rows are copies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.errors import SortalError
from sortal.model.decisions import Predictions
from sortal.model.fitted import FittedModel
from sortal.model.repeats import keys_of
from sortal.runtime.arrays import Bools, Doubles, Floats, Offsets
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.text.preparation import Preparation

_MOST_ROWS = 100_000  # enough to give any share to within a third of a point
_MOST_PROBABILITIES = 1_500_000
_MOST_READ, _MOST_BYTES = 12_000, 4_000_000


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Offsets  # their places in the input, rising. Everything else counts within the sample
    texts: Texts
    chosen: Predictions
    probabilities: Floats | None  # of some rows, if they are calibrated to the training mix
    forms: Offsets  # the same number for texts that differ only in punctuation and ids
    clumps: Doubles  # how many rows are taken to have come together with each, itself included
    new: Offsets  # a row for each form that the model does not recognise, in random order
    read: Offsets  # the first of those, whose words are looked at

    @staticmethod
    def of(model: FittedModel, inputs: Inputs, seed: int) -> Sample:
        """Leaves out the rows without a text, as training did."""
        random, rows = np.random.default_rng(seed), np.flatnonzero(~inputs.texts.blank())
        if not len(rows):
            raise SortalError("There are no texts in the data, so nothing can be compared.")
        if len(rows) > _MOST_ROWS:
            rows = np.sort(random.choice(rows, _MOST_ROWS, replace=False, shuffle=False))
        inputs = inputs.take(rows)
        keys = keys_of(inputs, Preparation().tokens(inputs.texts))
        _, firsts, forms, copies = np.unique(keys[1], True, True, True)
        table = model.rule.repeats
        known = table.find(*keys) >= 0 if table else np.zeros(len(rows), np.bool_)
        # Copies of a new text are one event. A stock text is expected to come again and again.
        new = random.permutation(firsts[~known[firsts]])
        usual = copies[forms[new]].mean() if len(new) else 1.0
        clumps = np.minimum(copies[forms], np.where(known, usual, np.inf))
        sizes = np.diff(inputs.texts.offsets)[new[:_MOST_READ]]
        read = new[:_MOST_READ][sizes.cumsum() - sizes < _MOST_BYTES]
        kept = random.random(len(rows)) * len(rows) * len(model.labels) < _MOST_PROBABILITIES
        return Sample(rows, inputs.texts, *_scored(model, inputs, kept), forms, clumps, new, read)


def _scored(model: FittedModel, inputs: Inputs, kept: Bools) -> tuple[Predictions, Floats | None]:
    """Returns the predictions, and the probabilities of the `kept` rows, from one pass."""
    task, card = model.task, model.card
    is_plain = card.calibrated and card.estimate and not (card.estimate.weighted or card.balance)
    if not is_plain or card.teaching or task.shortlisted or not task.exclusive:
        return model.predict(inputs), None
    parts = []
    for batch in model.batches(inputs):
        logits, evidence = model.scorer.score(batch)
        own, (wanted, kept) = model.rule.decide(logits, evidence), np.split(kept, [len(batch)])
        chances = task.probabilities(model.rule.with_repeats(logits[wanted], evidence[wanted]))
        parts.append((own.values, own.confidence, own.accepted, chances.astype(np.float32)))
    values, confidence, accepted, probabilities = map(np.concatenate, zip(*parts, strict=True))
    return Predictions(values, confidence, accepted), probabilities
