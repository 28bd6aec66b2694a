"""Kernels for the members that score themselves in Python: those on chars, and some label trees."""

from __future__ import annotations

from typing import Any

import numpy as np

from sortal.export.layout import item
from sortal.model.column_kernel import add_columns
from sortal.model.entry_kernel import add_entries, write_shortlist
from sortal.model.linear_kernel import KNOWN
from sortal.model.term_kernel import drop_tokens, hash_grams
from sortal.runtime.arrays import Bytes, Doubles, Floats, Offsets, Scalar
from sortal.runtime.kernels import allocating_subroutine
from sortal.runtime.lanes import WIDE
from sortal.text.index import number_of
from sortal.text.ngrams import seen_slots, tally
from sortal.text.tokeniser import hash_tokens, spell_token, split_row


@allocating_subroutine
def add_chars(text: Bytes, arguments: Any, channels: Any, logits: Floats, evidence: Floats) -> None:
    """Adds the scores of character n-grams that are counted over a whole text, not by word."""
    characters, curves, _, _, gram_slots, unwanted, table = arguments[:7]
    size = len(text) + 3
    none: Scalar = np.int64(0)
    for channel in range(channels[3]):
        base, terms, curve, l2, shortest, longest = item(channels, channel)
        hashes, units = np.empty(size, np.uint64), np.empty(size, np.uint64)
        starts, ends, codes = (
            np.empty(size, np.int64),
            np.empty(size, np.int64),
            np.empty(size, np.int32),
        )
        tokens = split_row(text, none, len(text), characters, hashes, starts, ends, none)
        hash_tokens(text, hashes, starts, ends, none, tokens)
        if len(unwanted):
            tokens = drop_tokens(unwanted, none, tokens, none, hashes, starts, ends)
        most, total = (size + 2 * tokens) * longest, none
        numbers, grams = np.empty(most, np.int32), np.empty(most, np.uint64)
        for token in range(tokens):
            end = spell_token(text, starts[token], ends[token], characters, codes, none + 1)
            total = hash_grams(codes, end, shortest, longest, units, grams, total)
        keys, firsts = np.empty(most, np.uint64), np.empty(most, np.int64)
        counts, seen = np.empty(most, np.uint16), np.empty(seen_slots(total), np.int32)
        entries = tally(grams, none, total, seen, keys, counts, firsts, none)
        for entry in range(entries):
            numbers[entry] = number_of(gram_slots, keys[entry])
        sums = np.zeros(len(logits) + WIDE, np.float32)
        squares = add_entries(
            table, base, terms, len(logits), (numbers, counts, entries, curves[curve]), sums
        )
        if squares > 0:
            evidence[KNOWN] = 1
            for output in range(len(logits)):
                logits[output] += sums[output] / (np.sqrt(squares) if l2 else 1)


@allocating_subroutine
def search_listed(
    late: Any,
    folding: Any,
    data: Bytes,
    bounds: Offsets,
    numbers: Doubles,
    listed: Floats,
    logits: Floats,
) -> None:
    """Searches a tree by the features that its readings have `listed`, and the extra columns."""
    _, tree, columns, first, width = late
    extras = np.zeros(width, np.float32)
    add_columns(columns, folding, data, bounds, numbers, extras)
    count = np.int64(listed.view(np.int32)[1])
    features, values = np.empty(count + width, np.int32), np.empty(count + width, np.float32)
    for entry in range(count):
        features[entry], values[entry] = listed.view(np.int32)[2 * entry + 2], listed[2 * entry + 3]
    for column in range(width):
        features[count], values[count] = first + column, extras[column]
        count += extras[column] != 0
    write_shortlist(tree, features[:count], values[:count], logits)
