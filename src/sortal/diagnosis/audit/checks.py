"""Checks labelled data for what would mislead a model, or its measurement."""

from __future__ import annotations

import time

import numpy as np

from sortal.diagnosis.audit.doubts import find_doubts
from sortal.diagnosis.audit.findings import Findings, SeenBefore
from sortal.diagnosis.audit.repeats import distinct_texts, find_repeats, rare_labels
from sortal.diagnosis.audit.shortcuts import find_shortcuts
from sortal.diagnosis.outcomes import having
from sortal.model.recipe import Examples
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset
from sortal.tables.texts import Texts
from sortal.text.preparation import Preparation
from sortal.training.candidates import dense_recipes
from sortal.training.duplicates import find_duplicates
from sortal.training.overlap import seen_before
from sortal.training.settings import Settings
from sortal.training.sources import Sources

_FEWEST_TO_JUDGE = 5  # texts of a label; with fewer, disagreeing is the model's fault


def check_data(dataset: Dataset, test: Texts | None, settings: Settings) -> Findings:
    started = time.perf_counter()
    examples = Examples.of(dataset, seed=settings.seed)
    corpus, targets = examples.rows.corpus, dataset.targets
    report("Looking for duplicates")
    duplicates = find_duplicates(corpus)
    texts = distinct_texts(targets, duplicates)
    judged = ~having(targets.values, np.flatnonzero(texts < _FEWEST_TO_JUDGE))
    dense = list(map(Sources(settings, corpus).attach, dense_recipes(settings.embeddings)))
    agreement, doubtful = find_doubts(dataset, examples, duplicates, judged, dense)
    return Findings(
        dataset,
        agreement,
        doubtful,
        *find_repeats(dataset, duplicates, corpus.tokens(Preparation()).fingerprints),
        rare_labels(targets, texts),
        find_shortcuts(dataset, corpus),
        None if test is None else _overlap(dataset, test),
        time.perf_counter() - started,
    )


def _overlap(dataset: Dataset, test: Texts) -> SeenBefore:
    report("Comparing with the test rows")
    seen = np.flatnonzero(seen_before(dataset.inputs.texts, test))
    return SeenBefore(len(test), tuple(seen.tolist()))
