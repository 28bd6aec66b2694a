"""Finds copies of a text, whatever ids and dates were filled in, and replies that quote one."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Bools, Hashes, Ids, Offsets
from sortal.runtime.kernels import kernel
from sortal.tables.texts import Texts
from sortal.text.cleaners import CLEANERS
from sortal.text.hashing import absorb, chain, finish
from sortal.text.index import Index
from sortal.text.rewriting import BLANK, NEWLINE
from sortal.text.tokens import Tokens, is_punctuation, tokenise

_FEWEST_PLAIN_WORDS = 3
_FEWEST_TOKENS = 4  # of a line that tells where it came from
_MOST_HOLDERS = 12  # a line in more rows is boilerplate
_LEAST_QUOTED = 0.7  # of a text; to quote a few lines of it is only to share its subject


def copy_keys(tokens: Tokens, seed: int = 0) -> Hashes:
    """Hashes each text without case, spacing, punctuation or a minority of words with digits."""
    units, keys = tokens.units, np.empty(len(tokens), np.uint64)
    digits = np.append(0, ((units.data >= ord("0")) & (units.data <= ord("9"))).cumsum())
    words, salt = ~is_punctuation(units), np.uint64(seed % (1 << 63) + 1)
    plain = words & (np.diff(digits[units.offsets]) == 0)
    _keys(tokens.hashes, words, plain, tokens.ids, tokens.offsets, salt, keys)
    return keys


def without_quotes(texts: Texts) -> Texts | None:
    """Returns the texts with their quoted lines blanked, or None if they quote nothing."""
    before = texts.data[texts.offsets[0] : texts.offsets[-1]]
    if NEWLINE not in before:
        return None
    own = CLEANERS["quotes"](texts)
    return None if np.array_equal(before, own.data[own.offsets[0] : own.offsets[-1]]) else own


def quotations(texts: Texts) -> tuple[Offsets, Offsets]:
    """Returns pairs of rows: a text, and a reply that quotes most of it."""
    if (unquoted := without_quotes(texts)) is None:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    lines, own = texts.lines(), unquoted.lines()
    quoted = np.maximum.reduceat(own.data[: own.offsets[-1]], own.offsets[:-1]) <= BLANK
    tokens, rows = tokenise(lines), np.searchsorted(texts.offsets, lines.offsets[:-1], "right") - 1
    sizes, numbers = np.diff(tokens.offsets), Index(len(lines)).add(copy_keys(tokens))[0]
    telling = (sizes >= _FEWEST_TOKENS) & (np.bincount(numbers)[numbers] <= _MOST_HOLDERS)
    rows, sizes, numbers, quoted = rows[telling], sizes[telling], numbers[telling], quoted[telling]

    # Of the replies that quote a line, the longest stands for all: it holds the most of its thread.
    totals, quoter = np.bincount(rows, sizes), np.full(len(lines), -1)
    quotes = np.flatnonzero(quoted)
    quotes = quotes[np.argsort(totals[rows[quotes]], kind="stable")]
    quoter[numbers[quotes]] = rows[quotes]
    found = quoter[numbers] >= 0
    pairs, pair_of = np.unique((rows * len(texts) + quoter[numbers])[found], return_inverse=True)
    originals, replies = np.divmod(pairs, len(texts))
    most = np.bincount(pair_of, sizes[found]) >= _LEAST_QUOTED * totals[originals]
    return originals[most], replies[most]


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
