"""Among very many labels, a row's logits are a shortlist: its best few labels, with their scores.

A shortlist is one structured array, rows by `LISTED`, so it is sliced and joined like any logits.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Ids

LISTED = 32
UNLISTED = np.float32(-1e4)  # the score in an empty place, whose label is -1
_OFFERED = 8  # places that a second shortlist may fill in a blend
ENTRY = np.dtype([("label", np.int32), ("score", np.float32)])


def shortlist(labels: Ids, scores: Array) -> Array:
    entries = np.empty(labels.shape, ENTRY)
    entries["label"], entries["score"] = labels, np.where(labels < 0, UNLISTED, scores)
    return entries


def is_shortlist(scores: Array) -> bool:
    return scores.dtype == ENTRY


def best_listed(labels: Ids, scores: Array) -> Array:
    """Returns shortlists of each row's highest scores, the best first."""
    some = np.argpartition(-scores, min(LISTED, scores.shape[1]) - 1, axis=1)[:, :LISTED]
    listed = shortlist(np.take_along_axis(labels, some, 1), np.take_along_axis(scores, some, 1))
    return np.take_along_axis(listed, np.lexsort((listed["label"], -listed["score"])), 1)


def weighted_sum(weights: Iterable[float], tables: Iterable[Array], bias: Array) -> Array:
    """Returns a blend's logits. Shortlists are added up on their `joint_labels`."""
    total = bias
    for weight, table in zip(weights, tables, strict=True):
        if not is_shortlist(table):
            total = total + weight * table
        elif not is_shortlist(total):
            total = shortlist(table["label"], weight * table["score"] + total)
        else:
            labels = joint_labels(total, table)
            total = best_listed(
                labels, scores_of(total, labels) + weight * scores_of(table, labels)
            )
    return total


def joint_labels(first: Array, second: Array) -> Ids:
    """Returns the first lists' labels, with the second lists' best few in place of the worst."""
    own, offered = first["label"], second["label"][:, :_OFFERED]
    is_new = (offered >= 0) & ~(offered[:, :, None] == own[:, None, :-_OFFERED]).any(axis=2)
    is_offered = (own[:, -_OFFERED:, None] == offered[:, None]).any(axis=2)
    last = np.where(is_new, offered, np.where(is_offered, -1, own[:, -_OFFERED:]))
    return np.hstack([own[:, :-_OFFERED], last])


def shifted(logits: Array, shifts: Floats) -> Floats:
    """Returns each column's logit plus its label's shift, for shortlists or for whole tables."""
    is_listed = is_shortlist(logits)
    return np.asarray(logits["score"] + shifts[logits["label"]] if is_listed else logits + shifts)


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
    lowest[np.isinf(lowest)] = 0  # an empty list favours no label
    same = (listed["label"][:, None] == labels[:, :, None]) & (labels >= 0)[:, :, None]
    found: Floats = np.where(same, scores[:, None], lowest[:, None, None]).max(axis=2)
    return found


def marked(listed: Array, rows: Array, labels: Array) -> Bools:
    """Returns which places in the shortlists hold one of these pairs of a row and a label."""
    pairs, places = np.nonzero(listed["label"][rows] == labels[:, None])
    marks = np.zeros(listed.shape, np.bool_)
    marks[rows[pairs], places] = True
    return marks
