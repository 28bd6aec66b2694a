"""Keys that are equal for copies of a text, whatever ids and dates were filled into each."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Bools, Hashes, Ids, Offsets
from sortal.runtime.kernels import kernel
from sortal.text.hashing import absorb, chain, finish
from sortal.text.tokens import Tokens, is_punctuation

_FEWEST_PLAIN_WORDS = 3


def copy_keys(tokens: Tokens, seed: int = 0) -> Hashes:
    """Blind to case, spacing and punctuation, and to words with digits where most have none."""
    units, keys = tokens.units, np.empty(len(tokens), np.uint64)
    digits = np.append(0, ((units.data >= ord("0")) & (units.data <= ord("9"))).cumsum())
    words, salt = ~is_punctuation(units), np.uint64(seed % (1 << 63) + 1)
    plain = words & (np.diff(digits[units.offsets]) == 0)
    _keys(tokens.hashes, words, plain, tokens.ids, tokens.offsets, salt, keys)
    return keys


@kernel
def _keys(
    hashes: Hashes,
    words: Bools,
    plain: Bools,
    ids: Ids,
    offsets: Offsets,
    salt: np.uint64,
    keys: Hashes,
) -> None:
    for row in range(len(keys)):
        of_words = of_plain = salt
        count = plain_count = 0
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            unit = np.uint32(ids[at])
            longer, plainer = absorb(of_words, hashes[unit]), absorb(of_plain, hashes[unit])
            of_words = longer if words[unit] else of_words
            of_plain = plainer if plain[unit] else of_plain
            count, plain_count = count + words[unit], plain_count + plain[unit]
        mostly_plain = plain_count >= _FEWEST_PLAIN_WORDS and 2 * plain_count >= count
        keys[row] = chain(finish(of_plain if mostly_plain else of_words), salt)
