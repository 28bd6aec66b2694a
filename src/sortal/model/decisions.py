"""Logits to probabilities, and to the labels that a model stands by."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids
from sortal.runtime.kernels import kernel
from sortal.runtime.lane_math import exp
from sortal.runtime.lanes import WIDE, load, spread, total, zeros


def label_logits(logits: Array, multi_label: bool) -> Array:
    """A column for each label: the one output of two exclusive labels becomes two."""
    if multi_label or logits.shape[-1] > 1:
        return logits
    return np.concatenate([np.zeros_like(logits), logits], axis=-1)


def highest(scores: Floats) -> Ids:
    """A learner's own choice among exclusive labels, with no calibration."""
    labels: Ids = label_logits(scores, multi_label=False).argmax(axis=1).astype(np.int32)
    return labels


def probabilities(logits: Floats, multi_label: bool) -> Doubles:
    wide = label_logits(logits, multi_label).astype(np.float64)
    if multi_label:
        return np.exp(-np.logaddexp(0, -wide))
    wide -= wide.max(axis=1, keepdims=True)
    shares: Doubles = np.exp(wide, out=wide)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def decide(logits: Floats, shifts: Floats, multi_label: bool) -> tuple[Array, Doubles]:
    """Predictions, shaped as `Targets.values`, and their confidences.

    `shifts` favours some labels in the choice; a confidence stays the unshifted probability.
    """
    if multi_label:
        chosen = logits + shifts > 0
        doubt = _for_choice(logits, chosen).min(axis=1, keepdims=True)
        return chosen, probabilities(doubt, multi_label)[:, 0]
    predicted, confidence = np.empty(len(logits), np.int32), np.empty(len(logits))
    choose(logits, shifts, predicted, confidence)
    return predicted, confidence


def least_sure(logits: Floats, chosen: Bools) -> Ids:
    """For each multi-label row, the label whose yes or no is least likely to be right."""
    labels: Ids = _for_choice(logits, chosen).argmin(axis=1).astype(np.int32)
    return labels


def _for_choice(logits: Floats, chosen: Bools) -> Floats:
    return np.where(chosen, logits, -logits)


@kernel
def choose(logits: Floats, shifts: Floats, predicted: Ids, confidence: Doubles) -> None:
    outputs = logits.shape[1]
    for row in range(len(logits)):
        if outputs == 1:
            second = logits[row, 0] + shifts[1] > shifts[0]
            predicted[row] = second
            confidence[row] = 1 / (1 + np.exp(logits[row, 0] * (-1.0 if second else 1.0)))
            continue
        best, lead = 0, logits[row, 0] + shifts[0]
        for label in range(1, outputs):
            if logits[row, label] + shifts[label] > lead:
                best, lead = label, logits[row, label] + shifts[label]
        sums, in_lanes = zeros(WIDE), outputs - outputs % WIDE
        for label in range(0, in_lanes, WIDE):
            sums = sums + exp(
                load(logits, row * outputs + label, sums) - spread(logits[row, best], sums)
            )
        whole = np.float64(total(sums))
        for label in range(in_lanes, outputs):
            whole += np.exp(logits[row, label] - logits[row, best])
        predicted[row] = best
        confidence[row] = 1 / whole
