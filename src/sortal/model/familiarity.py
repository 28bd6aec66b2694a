"""Which words a model knows, and whether some texts are too well known to be new."""

from __future__ import annotations

import numpy as np

from sortal.features.vocabulary import Vocabulary
from sortal.model.fitted import FittedModel
from sortal.tables.texts import Texts
from sortal.text.preparation import Preparation

_SAMPLE_ROWS = 1_000
_LEAST_EXPECTED = 30  # unknown words; with fewer, their absence says little
_SHORTFALL = 10  # times fewer than expected. A few odd training texts can explain less


def known_words(model: FittedModel) -> tuple[Preparation, Vocabulary] | None:
    """None for a model of characters alone."""
    if model.lexicon is not None:
        return Preparation(), model.lexicon
    choices = [
        (block.ngrams.preparation, block.vocabulary)
        for member in model.members
        for block in member.featurizer.blocks
        if block.ngrams.unit == "words" and block.ngrams.shortest == 1
    ]
    return max(choices, key=lambda choice: np.count_nonzero(choice[1].lengths == 1), default=None)


def look_learned(model: FittedModel, texts: Texts) -> bool:
    """Returns whether many of them seem to be training rows, and not texts that merely recur."""
    if (sketch := model.sketch) is not None:
        if sketch.finds_training_rows(Preparation().tokens(texts).fingerprints):
            return True
        if sketch.covers(len(texts)):
            return False
    return _lack_new_words(model, texts)


def _lack_new_words(model: FittedModel, texts: Texts) -> bool:
    """Judges by the words, which shows only a file that is nearly all training rows.

    New texts bring about as many unknown words as training texts had words of their own (Good and
    Turing). Training texts bring none, but do bring those.
    """
    if (known := known_words(model)) is None or not len(texts):
        return False
    preparation, vocabulary = known
    sample = texts.take(np.arange(0, len(texts), len(texts) // _SAMPLE_ROWS + 1))
    lone = (vocabulary.lengths == 1) & (vocabulary.frequencies == 1)
    columns = vocabulary.index.find(preparation.tokens(sample).hashes)
    expected = min(lone.sum() * len(sample) / vocabulary.rows, lone[columns[columns >= 0]].sum())
    return bool(expected >= max(_LEAST_EXPECTED, _SHORTFALL * np.count_nonzero(columns < 0)))
