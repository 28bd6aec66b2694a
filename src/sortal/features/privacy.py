"""Says which terms and categories a model may spell. The rest are kept as hashes."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Array, Bools, Ids
from sortal.tables.texts import Texts
from sortal.text.hashing import code_points

# A card or phone number recurs in replies and reminders, so two texts do not make it common.
TEXTS_TO_SPELL_A_NUMBER = 20
_DIGITS_OF_A_NUMBER = 2  # some countries write phone numbers in pairs


def count_digits(units: Texts) -> Ids:
    """Returns the number of digits, of any script, in each unit, and a last 0 for the unit -1."""
    codes, offsets = code_points(units)
    is_digit = np.bincount(codes[codes > 127], minlength=128) > 0
    is_digit[:128] = True
    is_digit[is_digit] = [chr(code).isdecimal() for code in np.flatnonzero(is_digit).tolist()]
    counts: Ids = np.add.reduceat(np.append(is_digit[codes], False), offsets, dtype=np.int32)
    counts[:-1] *= np.diff(offsets) > 0  # `reduceat` gives an empty unit the next one's first
    return counts


def may_spell(texts: Array, parts: Ids, digits: Ids) -> Bools:
    """Returns whether each term is common enough, given how many different texts hold it.

    `parts` has a row of units for each term, and `digits` is from `count_digits`.
    """
    is_number = sum(digits.take(units) for units in parts.T) >= _DIGITS_OF_A_NUMBER
    return np.asarray((texts >= TEXTS_TO_SPELL_A_NUMBER) | ((texts > 1) & ~np.asarray(is_number)))
