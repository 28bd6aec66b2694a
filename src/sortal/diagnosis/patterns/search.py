"""Finds the patterns that a model's mistakes share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sortal.diagnosis.chance import LEVEL, Strata
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.patterns.cleaning import with_cleaners_measured
from sortal.diagnosis.patterns.labels import label_clusters, over_predicted
from sortal.diagnosis.patterns.pattern import Pattern
from sortal.diagnosis.patterns.sample import Sample, Slice
from sortal.diagnosis.patterns.slices import LEAST_PHRASE_ODDS, Phrases, named_slices
from sortal.metrics import confusions
from sortal.runtime.arrays import Offsets
from sortal.runtime.progress import report
from sortal.tables.wording import counted

_FEWEST_ERRORS = 4  # fewer could pass no test
_LEAST_ODDS = 1.3  # of an error, over the rest's
_MOST_SLICES = 8
_MOST_OF_A_KIND = 4


def find_patterns(outcomes: Outcomes) -> tuple[Pattern, ...]:
    """Returns the patterns, most excess errors first, and last each common cleaner's effect."""
    report("Looking for error patterns")
    sample = Sample(outcomes)
    found: list[Pattern] = []
    if sample.wrong.sum() >= _FEWEST_ERRORS:
        every = [*_slice_patterns(sample), *label_clusters(sample), *over_predicted(sample)]
        every.sort(key=lambda one: one.size * (one.rest_error_rate or 0) - one.errors)
        for pattern in every:
            stands_out = _odds_ratio(pattern.error_rate, pattern.rest_error_rate) >= _LEAST_ODDS
            has_room = sum(other.kind == pattern.kind for other in found) < _MOST_OF_A_KIND
            if has_room and (stands_out or pattern.kind == "label_cluster"):
                found.append(pattern)
    return tuple(with_cleaners_measured(sample, found))


def _odds_ratio(rate: float, rest: float | None) -> float:
    return rate * (1 - (rest or 0)) / max((rest or 0) * (1 - rate), 1e-9)


def _slice_patterns(sample: Sample) -> Iterator[Pattern]:
    """Yields the most significant slice, then controls for it and searches again.

    Another phrasing of the same slice then has nothing left to explain.
    """
    named, phrases, strata = named_slices(sample), Phrases(sample), sample.by_label()
    for _ in range(_MOST_SLICES):
        tried = {s: _log_p(sample, strata, s) for s in [*named, *phrases.most_promising(strata)]}
        passed = [s for s, log_p in tried.items() if log_p < math.log(LEVEL)]
        if not passed:
            return
        # Of those that pass, the best fit wins, however many it was picked from.
        best = min(passed, key=lambda s: tried[s] - math.log(s.tests))
        yield sample.pattern(_with_confusion(sample, best), math.exp(tried[best]))
        strata = strata.split_by(_counted(sample, best))
        # A slice that fails now could come back only by chance, and one cut of a measure is enough.
        done = {"phrase", best.kind} - {"column", "negation"}
        named = [s for s in passed if s.kind not in done]


def _counted(sample: Sample, found: Slice) -> Offsets:
    return np.flatnonzero(found.members[sample.counted])


def _log_p(sample: Sample, strata: Strata, found: Slice) -> float:
    """Returns the log p-value, corrected for multiple tests, or 0 if the slice is not far worse."""
    rows, wrong = _counted(sample, found), sample.wrong
    plain = _odds_ratio(wrong[found.members].mean(), wrong[~found.members].mean())
    least = LEAST_PHRASE_ODDS if found.kind == "phrase" else _LEAST_ODDS
    if min(plain, strata.odds_ratio(rows)) < least:
        return 0.0
    return strata.log_p(rows) + math.log(found.tests)


def _with_confusion(sample: Sample, found: Slice) -> Slice:
    """Names the slice's usual mistake, if it has one."""
    outcomes, rows = sample.outcomes, np.flatnonzero(found.members & sample.wrong)
    cells = confusions(outcomes.truth.take(rows), outcomes.predicted[rows])
    usual_from = 0.7 if len(outcomes.truth.labels) < 4 else 0.4  # of its mistakes
    if not cells or (usual := cells[0]).rows < usual_from * len(rows):
        return found
    mistake = f"{usual.label} is predicted as {usual.predicted}"
    advice = f"In {usual.rows:,} of {counted(len(rows), 'mistake')}, {mistake}. {found.advice}"
    return replace(found, advice=advice)
