"""Turns one member's scores on the held-out rows into probabilities and decisions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.model.decisions import decide
from sortal.runtime.arrays import Array, Bools, Doubles, Floats
from sortal.training.blend import Blend, fit_blend
from sortal.training.contests import Contests
from sortal.training.folds import Split
from sortal.training.shards.job import Job
from sortal.training.shifts import fit_shifts


@dataclass(frozen=True, eq=False)
class Calibration:
    blend: Blend
    shifts: Floats
    # Each half of the rows is decided by what was fitted to the other half.
    predicted: Array
    confidence: Doubles


def calibrate(job: Job, scores: Floats, metric: str) -> Calibration:
    held, intake, settings = job.intake.held, job.intake, job.settings
    assert held is not None and held.weights is not None and held.groups is not None
    targets, weights = held.targets, held.weights.astype(np.float64)
    support = intake.labelling.support / intake.rows
    # A label that only held-out rows have is an error, but says nothing about the scores.
    learnable = np.array(intake.labelling.rows) > targets.support()
    usable = weights * (targets.multi_label or learnable[targets.values])
    contests = Contests.of([scores], targets, usable, support, settings.seed)

    def fit(rows: Bools) -> tuple[Blend, Floats]:
        blend = fit_blend(contests.among(rows), lambda member, others: 0)
        seen = blend.logits([scores], rows), targets.take(rows), weights[rows]
        return blend, fit_shifts(*seen, support, metric, settings.balance)

    predicted, confidence = np.empty_like(targets.values), np.empty(len(targets))
    for own in held.groups % 2 == 0, held.groups % 2 == 1:
        blend, shifts = fit(~own)
        logits = blend.logits([scores], own)
        predicted[own], confidence[own] = decide(logits, shifts, targets.multi_label)
    return Calibration(*fit(np.ones(len(targets), np.bool_)), predicted, confidence)


def held_split(job: Job) -> Split:
    held = job.intake.held
    assert held is not None and held.groups is not None
    return Split("random", (), held.groups, held.groups)
