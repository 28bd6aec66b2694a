"""How far a text is from the training texts, whatever its scores say."""

from __future__ import annotations

import numpy as np

from sortal.features.vocabulary import Vocabulary
from sortal.runtime.arrays import Floats
from sortal.text.tokens import is_punctuation


def word_strangeness(lexicon: Vocabulary) -> Floats:
    """From 0 for a common word towards the 1 of an unknown one; -1 for ASCII punctuation.

    A text's strangeness is the mean over its distinct words.
    """
    values = (1 / (1 + lexicon.frequencies)).astype(np.float32)
    punctuation = is_punctuation(lexicon.units)[lexicon.parts[:, 0]]
    values[np.flatnonzero(lexicon.spelled)[punctuation]] = -1
    return values
