"""Scores a sample of new traffic, and runs every comparison on it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.diagnosis.drift.findings import Findings
from sortal.diagnosis.drift.mix import label_mix
from sortal.diagnosis.drift.new_topics import new_topics
from sortal.diagnosis.drift.sample import Sample
from sortal.diagnosis.drift.shares import signal
from sortal.model.fitted import FittedModel
from sortal.model.profile import Rate
from sortal.runtime.progress import report
from sortal.tables.dataset import Inputs
from sortal.training.profiling import rate_of, unknown_shares

# The least changes that matter, however many rows show them.
_LESS_ACCEPTED, _MORE_UNSURE = 0.05, 0.03
_MORE_UNKNOWN, _MORE_UNKNOWN_TIMES = 0.005, 0.25


def check_traffic(model: FittedModel, inputs: Inputs, seed: int) -> Findings:
    report("Predicting")
    sample, profile, promise = Sample.of(model, inputs, seed), model.profile, model.promise
    chosen, new = sample.chosen, sample.new
    promised = Rate(promise.share, profile.trials) if promise and profile else None
    accepted = rate_of(chosen.accepted, sample.forms)
    unsure = unknown = None
    alone = np.arange(len(new))
    if profile and len(new):
        doubted = rate_of(chosen.confidence[new] < profile.doubt, alone)
        unsure = signal(doubted, profile.unsure, _MORE_UNSURE)
    read = sample.read
    if len(read) and (shares := unknown_shares(model, sample.texts.take(read))) is not None:
        before = profile.unknown if profile else None
        least = max(_MORE_UNKNOWN, _MORE_UNKNOWN_TIMES * before.value if before else 0)
        unknown = signal(rate_of(shares, alone[: len(read)]), before, least)
    report("Looking for new topics")
    found = Findings(
        len(inputs),
        len(sample.rows),
        int(sample.forms.max()) + 1,
        profile is not None,
        label_mix(model, sample),
        signal(accepted, promised, _LESS_ACCEPTED, rising=False),
        unsure,
        unknown,
        (),
    )
    return replace(found, new_topics=new_topics(model, sample, seed, drifted=bool(found.reasons)))
