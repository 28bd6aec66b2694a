"""Finds the replies that quote most of another text."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Offsets
from sortal.tables.texts import Texts
from sortal.text.cleaners import CLEANERS
from sortal.text.forms import text_keys
from sortal.text.index import Index
from sortal.text.rewriting import BLANK, NEWLINE
from sortal.text.tokens import tokenise

_FEWEST_TOKENS = 4  # of a line that tells where it came from
_MOST_HOLDERS = 12  # a line in more rows is boilerplate
_LEAST_QUOTED = 0.7  # of a text; to quote a few lines of it is only to share its subject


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
    sizes, numbers = np.diff(tokens.offsets), Index(len(lines)).add(text_keys(tokens)[1])[0]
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
