"""Builds the scorer's tables inside a module, from what `packing` stored."""

from __future__ import annotations

from typing import Any

import numpy as np

from sortal.export.layout import item
from sortal.features.weighting import fill_curves
from sortal.model.folded_weights import add_weights
from sortal.model.linear_kernel import number_grams
from sortal.runtime.arrays import Bytes, Floats, Hashes, Scalar
from sortal.runtime.kernels import allocating_subroutine
from sortal.text.characters import CharacterTable
from sortal.text.index import add_keys
from sortal.text.ngrams import LONGEST_NGRAM
from sortal.text.tokeniser import spell_token


@allocating_subroutine
def unpack(steps: Any) -> None:
    (characters, starts, gaps, curves), coded, sums, indexes, weights, words = steps
    for run in range(len(starts)):
        for code in range(
            starts[run], starts[run + 1] if run + 1 < len(starts) else len(characters)
        ):
            characters[code] = gaps[run] + code
    fill_curves(curves)
    for step in range(coded[3]):
        target, values, codes = item(coded, step)
        for at in range(len(codes)):
            target[at] = values[codes[at]] if len(values) else codes[at]
    for step in range(sums[3]):
        offsets, sizes = item(sums, step)
        for at in range(len(sizes)):
            offsets[at + 1] = offsets[at] + sizes[at]
    for step in range(indexes[3]):
        slots, keys = item(indexes, step)
        held, firsts = np.empty(len(keys) + 2, np.uint64), np.empty(len(keys) + 1, np.int64)
        none: Scalar = np.int64(0)
        add_keys(slots, held, none, keys, none, np.empty(len(keys), np.int32), firsts, none)
    _add_all(weights[0])
    _add_all(weights[1])
    _add_all(weights[2])
    for step in range(words[3]):
        rows, grams, slots, spellings, shortest, longest = item(words, step)
        _sum_words(rows, grams, slots, spellings, shortest, longest, characters)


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
    codes, numbers = np.empty(room, np.int32), np.empty(room * LONGEST_NGRAM, np.int32)
    units, hashes = np.empty(room, np.uint64), np.empty(room, np.uint64)
    start: Scalar = np.int64(0)
    word = 0
    for end in range(len(spellings)):
        if spellings[end] == 0:
            size = spell_token(spellings, start, end, characters, codes, np.int64(1))
            count = number_grams(codes, size, shortest, longest, slots, units, hashes, numbers)
            for gram in numbers[:count]:
                for column in range(rows.shape[1] if 0 <= gram < len(grams) else 0):
                    rows[word, column] += grams[gram, column]
            start, word = end + 1, word + 1
