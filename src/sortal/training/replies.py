"""Finds the rows that quote other rows whole, which would carry their words across a split."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Offsets
from sortal.tables.texts import Texts
from sortal.text.cleaners import CLEANERS, common_cleaners
from sortal.text.index import Index
from sortal.text.rewriting import BLANK
from sortal.text.tokens import tokenise
from sortal.training.copies import copy_keys

_FEWEST_TOKENS = 4  # of a line that tells where it came from
_MOST_HOLDERS = 12  # a line in more rows is boilerplate
_LEAST_QUOTED = 0.7  # of a text; to quote a few lines of it is only to share its subject


def quotations(texts: Texts) -> tuple[Offsets, Offsets]:
    """Pairs of rows: a text, and a reply that quotes most of it."""
    if not common_cleaners(texts, ["quotes"]):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    lines, own = texts.lines(), CLEANERS["quotes"](texts).lines()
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
