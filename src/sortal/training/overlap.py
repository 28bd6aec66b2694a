"""Which test rows the training data has already given away."""

from __future__ import annotations

import numpy as np

from sortal.features.corpus import Corpus
from sortal.model.evaluation import Overlap, share_of
from sortal.runtime.arrays import Bools
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.training.duplicates import find_duplicates


def seen_before(training: Texts, test: Texts) -> Bools:
    groups = find_duplicates(Corpus(Inputs(Texts.joined([training, test]))))
    return np.isin(groups[len(training) :], groups[: len(training)])


def overlap(training: Texts, test: Texts, right: Bools) -> Overlap:
    seen = seen_before(training, test)
    return Overlap(int(seen.sum()), share_of(right[seen]), share_of(right[~seen]))
