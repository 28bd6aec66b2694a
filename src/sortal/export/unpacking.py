"""Builds the scorer's tables inside a module, from what `packing` stored."""

from __future__ import annotations

from typing import Any

import numpy as np

from sortal.export.layout import item
from sortal.features.weighting import fill_curves
from sortal.model.compression import TABLE_SIZE, expand
from sortal.model.folded_weights import add_weights
from sortal.model.term_kernel import hash_grams
from sortal.runtime.arrays import Bytes, Floats, Hashes, Ids, Scalar
from sortal.runtime.kernels import allocating_subroutine
from sortal.text.characters import CharacterTable
from sortal.text.hashing import chain
from sortal.text.index import add_keys, number_of
from sortal.text.ngrams import LONGEST_NGRAM
from sortal.text.tokeniser import spell_token


@allocating_subroutine
def unpack(steps: Any) -> None:
    (characters, starts, gaps, curves), streams, coded, sums, terms, indexes, weights, words = steps
    for run in range(len(starts)):
        for code in range(
            starts[run], starts[run + 1] if run + 1 < len(starts) else len(characters)
        ):
            characters[code] = gaps[run] + code
    fill_curves(curves)
    _expand_all(streams[0])
    _expand_all(streams[1])
    for step in range(coded[3]):
        target, values, codes = item(coded, step)
        for at in range(len(codes)):
            target[at] = values[np.uint16(codes[at])] if len(values) else np.uint16(codes[at])
    for step in range(sums[3]):
        offsets, sizes = item(sums, step)
        for at in range(len(sizes)):
            offsets[at + 1] = offsets[at] + sizes[at]
    for step in range(terms[3]):
        _hash_terms(*item(terms, step))
    for step in range(indexes[3]):
        slots, keys, others = item(indexes, step)
        taken = 0
        for at in range(len(keys)):
            if keys[at] == 0 and taken < len(others):
                keys[at], taken = others[taken], taken + 1
        held, firsts = np.empty(len(keys) + 2, np.uint64), np.empty(len(keys) + 1, np.int64)
        none: Scalar = np.int64(0)
        add_keys(slots, held, none, keys, none, np.empty(len(keys), np.int32), firsts, none)
    _add_all(weights[0])
    _add_all(weights[1])
    for step in range(words[3]):
        rows, grams, slots, spellings, shortest, longest = item(words, step)
        _sum_words(rows, grams, slots, spellings, shortest, longest, characters)


@allocating_subroutine
def _expand_all(steps: Any) -> None:
    table = np.empty(TABLE_SIZE, np.int32)
    for step in range(steps[3]):
        numbers, stream, in_runs = item(steps, step)
        expand(stream, table, numbers)
        for at in range(1, len(numbers) if in_runs else 0):
            numbers[at] += numbers[at - 1]


@allocating_subroutine
def _hash_terms(keys: Hashes, gaps: Ids, places: Ids, units: Hashes) -> None:
    """`places` has a row for each term, counted from the middle of `units`, where 0 is padding."""
    for term in range(len(gaps)):
        key = units[places[term, 0] + len(units) // 2]
        for part in range(1, places.shape[1]):
            unit = units[places[term, part] + len(units) // 2]
            key = chain(key, unit) if unit else key
        keys[term + gaps[term]] = key


@allocating_subroutine
def _add_all(steps: Any) -> None:
    for step in range(steps[3]):
        rows, present, scales, weights, factors = item(steps, step)
        numbers, count = np.empty(len(weights) + 1, np.int32), 0
        for number in range(8 * len(present)):
            numbers[count] = number
            count += present[number >> 3] >> (number & 7) & 1
        add_weights(rows, numbers[:count], scales, weights, factors)


@allocating_subroutine
def _sum_words(
    rows: Floats,
    grams: Floats,
    slots: Hashes,
    spellings: Bytes,
    shortest: int,
    longest: int,
    characters: CharacterTable,
) -> None:
    """Gives each word the sum of its character n-grams' rows. A zero byte ends each spelling."""
    room = len(spellings) + 2
    codes, units = np.empty(room, np.int32), np.empty(room, np.uint64)
    keys = np.empty(room * LONGEST_NGRAM, np.uint64)
    start: Scalar = np.int64(0)
    word = 0
    for end in range(len(spellings)):
        if spellings[end] == 0:
            size = spell_token(spellings, start, end, characters, codes, np.int64(1))
            for at in range(hash_grams(codes, size, shortest, longest, units, keys, np.int64(0))):
                gram = number_of(slots, keys[at])
                for column in range(rows.shape[1] if 0 <= gram < len(grams) else 0):
                    rows[word, column] += grams[gram, column]
            start, word = end + 1, word + 1
