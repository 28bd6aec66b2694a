"""Shares a linear score out among the tokens of each text, with nothing left over."""

from __future__ import annotations

import numpy as np

from sortal.features.weighting import CURVES, curves
from sortal.model.folded_weights import TermWeights, prefetch_weight, squared_scale_of, weight_of
from sortal.runtime.arrays import Array, Floats, Hashes, Ids, Offsets
from sortal.runtime.kernels import allocating_kernel
from sortal.runtime.lanes import prefetch
from sortal.task.shortlists import is_shortlist, scores_of
from sortal.text.character_ngrams import count_in_words
from sortal.text.index import Index, home_slot, number_of
from sortal.text.ngrams import MOST_REPEATS, lengthen
from sortal.text.tokens import Tokens


def token_credits(weights: TermWeights, tokens: Tokens, hashes: Hashes, pairs: Ids) -> Floats:
    """Returns each token's part of the margin of output `pairs[row, 0]` over `pairs[row, 1]`."""
    block, ngrams = weights.block, weights.block.ngrams
    if not len(hashes) or not len(block):
        return np.zeros(len(hashes), np.float32)
    index, storage, curve = weights.index, weights.storage, block.curve
    if ngrams.unit == "subwords":  # a word is then one term: the sum of its n-grams
        index, storage = Index.of(tokens.hashes), weights.of_words(tokens.units)
        curve = CURVES.index("binary")
    lengths = (ngrams.shortest, ngrams.longest) if ngrams.unit == "words" else (1, 1)
    rule = *lengths, index.slots, storage, len(storage), curves()[curve], block.weighting.l2, pairs
    if ngrams.unit != "chars":
        return _attribute(hashes, tokens.offsets, *rule)

    # Each text becomes the run of its words' n-grams, whose parts go back to their words.
    grams = count_in_words(tokens.units, ngrams.shortest, ngrams.longest)
    spelled_out = np.repeat(grams.terms.hashes[grams.ids], grams.counts)
    bounds = np.append(0, grams.counts.cumsum(dtype=np.int64))[grams.offsets]
    sizes = np.diff(bounds)[tokens.ids]
    ends = np.append(0, sizes.cumsum())
    run = spelled_out[np.repeat(bounds[tokens.ids] - ends[:-1], sizes) + np.arange(ends[-1])]
    parts = _attribute(run, ends[tokens.offsets], *rule)
    sums: Floats = np.add.reduceat(np.append(parts, np.float32(0)), ends[:-1]) * (sizes > 0)
    return sums


def margin(scores: Array, pairs: Ids) -> Array:
    """Returns, for each row, one output less another. -1 is no output, which scores 0."""
    rows = np.arange(len(pairs))[:, None]
    picked = scores_of(scores, pairs) if is_shortlist(scores) else scores[rows, pairs]
    picked = picked * (pairs >= 0)
    margins: Array = picked[:, 0] - picked[:, 1]
    return margins


@allocating_kernel
def _attribute(
    hashes: Hashes,
    offsets: Offsets,
    shortest: int,
    longest: int,
    slots: Hashes,
    storage: Floats,
    terms: int,
    curve: Floats,
    l2: bool,
    pairs: Ids,
) -> Floats:
    """A term's part is split evenly between its repeats, and a repeat's between its tokens."""
    most = 0
    for row in range(len(pairs)):
        most = max(most, offsets[row + 1] - offsets[row])
    ngrams, columns = np.empty(most, np.uint64), np.empty(most * longest, np.int32)
    counts, parts = np.zeros(terms, np.int32), np.zeros(len(hashes), np.float32)
    for row in range(len(pairs)):
        units, own = hashes[offsets[row] : offsets[row + 1]], parts[offsets[row] :]
        total, label, rival = 0, pairs[row, 0], pairs[row, 1]
        for length in range(1, longest + 1):
            last = lengthen(ngrams, units, np.int64(0), len(units), length)
            for at in range(last if length >= shortest else 0):
                prefetch(slots, home_slot(slots, ngrams[at]))
            for at in range(last if length >= shortest else 0):
                number = number_of(slots, ngrams[at])
                columns[total] = number if number < terms else -1
                prefetch_weight(storage, max(columns[total], 0), label)
                total += 1
        for entry in range(total):
            counts[max(columns[entry], 0)] += columns[entry] >= 0

        squares, entry = 0.0, 0
        for length in range(shortest, longest + 1):
            for at in range(len(units) - length + 1):
                column = columns[entry]
                entry += 1
                if column >= 0:
                    count = counts[column]
                    level = min(count, MOST_REPEATS)
                    squares += curve[level, 1] * squared_scale_of(storage, column) / count
                    ahead = weight_of(storage, column, label) - weight_of(storage, column, rival)
                    part = curve[level, 0] * ahead / (count * length)
                    for token in range(at, at + length):
                        own[token] += part
        for entry in range(total):
            counts[max(columns[entry], 0)] = 0
        if l2 and squares > 0:
            shrink = np.float32(1 / np.sqrt(squares))
            for at in range(len(units)):
                own[at] *= shrink
    return parts
