"""Turns a text's counted terms into linear scores, or into a label tree's shortlist.

The scoring kernel and the export both call these. `linear_kernel` describes the tables.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sortal.learners.tree.head import search
from sortal.runtime.arrays import Floats, Ids, Scalar, Tallies
from sortal.runtime.kernels import allocating_subroutine, subroutine
from sortal.runtime.lanes import NARROW, WIDE, load, spread, store, zeros

Entries = tuple[Ids, Tallies, Scalar, Floats]  # terms, their counts, how many, and a curve


@subroutine
def add_entries(
    table: Floats,
    base: Scalar,
    terms: Scalar,
    outputs: Scalar,
    found: Entries,
    sums: Floats,
) -> Scalar:
    """Adds entries' weights to `sums`; returns their part of the squared length."""
    numbers, counts, entries, curve = found
    stride, squares = outputs + 1, np.float32(0)
    if outputs <= NARROW:
        few = load(sums, 0, zeros(NARROW))
        for entry in range(np.uint64(entries)):
            row, count = base + row_of(numbers[entry], terms) * stride, counts[entry]
            few = few + spread(curve[count, 0], few) * load(table, row, few)
            squares += curve[count, 1] * table[np.uint64(row + outputs)]
        store(sums, 0, few)
        return squares
    for lane in range(0, outputs, 2 * WIDE):
        # The second vector overlaps the first rather than pass the row, into another cache line.
        second, squares = max(min(outputs - lane - WIDE, WIDE), 0), np.float32(0)
        low, high = load(sums, lane, zeros(WIDE)), load(sums, lane + second, zeros(WIDE))
        for entry in range(np.uint64(entries)):
            row, count = base + row_of(numbers[entry], terms) * stride, counts[entry]
            value = spread(curve[count, 0], low)
            low = low + value * load(table, row + lane, low)
            high = high + value * load(table, row + lane + second, low)
            squares += curve[count, 1] * table[np.uint64(row + outputs)]
        store(sums, lane, low)
        store(sums, lane + second, high)
    return squares


@subroutine
def row_of(number: Scalar, terms: Scalar) -> Scalar:
    """Returns a term's row in a table of so many. An unknown term's is the last, of zeros."""
    return min(np.int64(np.uint32(number)), terms)


@subroutine
def note_features(
    table: Floats,
    base: Scalar,
    terms: Scalar,
    found: Entries,
    channel: Scalar,
    features: Any,
    noted: Scalar,
) -> Scalar:
    """Appends each known term's column, value and channel to `features`; returns their count."""
    numbers, counts, entries, curve = found
    values, whole = features  # the same three rows, as floats and as integers
    for entry in range(entries):
        at = base + 2 * row_of(numbers[entry], terms)
        if table[at] and noted < values.shape[1]:
            whole[0, noted], whole[2, noted] = table[at] - 1, channel
            values[1, noted] = curve[counts[entry], 0] * np.sqrt(table[at + 1])
            noted += 1
    return noted


@allocating_subroutine
def write_shortlist(tree: Any, columns: Ids, values: Floats, out: Floats) -> None:
    """Searches the forest. If it is empty, appends the scaled features to a list in `out`."""
    forest, scale, bias = tree
    if not len(forest[0]):
        numbers = out.view(np.int32)  # the count, then a column and a value by turns
        for entry in range(min(len(columns), len(out) // 2 - 1 - numbers[1])):
            numbers[1] += 1
            numbers[2 * numbers[1]], out[2 * numbers[1] + 1] = columns[entry], scale * values[entry]
        return
    labels, scores = np.empty(len(out) // 2, np.int32), np.empty(len(out) // 2, np.float32)
    search(forest, columns, values, labels, scores)
    for place in range(len(labels)):
        out.view(np.int32)[2 * place] = labels[place]
        out[2 * place + 1] = scale * scores[place] + bias if labels[place] >= 0 else scores[place]
