"""Among very many labels, a row's logits are a shortlist: its best few labels, with their scores.

A shortlist is one structured array, rows by `LISTED`, so it is sliced and joined like any logits.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids

LISTED = 32
UNLISTED = np.float32(-1e4)  # the score in an empty place, whose label is -1
ENTRY = np.dtype([("label", np.int32), ("score", np.float32)])


def shortlist(labels: Ids, scores: Array) -> Array:
    entries = np.empty(labels.shape, ENTRY)
    entries["label"], entries["score"] = labels, np.where(labels < 0, UNLISTED, scores)
    return entries


def is_shortlist(scores: Array) -> bool:
    return scores.dtype == ENTRY


def weighted_sum(weights: Iterable[float], tables: Iterable[Array], bias: Floats) -> Array:
    """Returns a blend's logits. A shortlist cannot be added to another, so it comes alone."""
    total: Array = bias
    for weight, table in zip(weights, tables, strict=True):
        if is_shortlist(table):
            return shortlist(table["label"], weight * table["score"] + bias)
        total = total + weight * table
    return total


def spread_out(labels: Ids, values: Array, count: int, rest: Array | float) -> Array:
    """Returns rows by all `count` labels. `rest` is for the unlisted ones, and may be a column."""
    table = np.empty((len(labels), count), values.dtype)
    table[:] = rest
    rows, places = np.nonzero(labels >= 0)
    table[rows, labels[rows, places]] = values[rows, places]
    return table


def unlisted_share(labels: Ids, chances: Doubles, count: int) -> Doubles:
    """Returns for each row what its shortlist leaves, shared evenly among the other labels."""
    others = np.maximum(count - (labels >= 0).sum(axis=1), 1)
    share: Doubles = np.maximum(1 - chances.sum(axis=1), 0) / others
    return share


def scores_of(listed: Array, labels: Array) -> Floats:
    """Returns the scores of each row's `labels`. One that is not listed gets the row's lowest."""
    scores = listed["score"]
    lowest = scores.min(axis=1, where=listed["label"] >= 0, initial=np.inf)
    same = listed["label"][:, None] == labels[:, :, None]
    found: Floats = np.where(same, scores[:, None], lowest[:, None, None]).max(axis=2)
    return found


def marked(listed: Array, rows: Array, labels: Array) -> Bools:
    """Returns which places in the shortlists hold one of these pairs of a row and a label."""
    pairs, places = np.nonzero(listed["label"][rows] == labels[:, None])
    marks = np.zeros(listed.shape, np.bool_)
    marks[rows[pairs], places] = True
    return marks
