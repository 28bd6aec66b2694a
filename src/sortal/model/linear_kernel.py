"""Turns bytes into scores in one kernel, from the parts that training uses one at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from sortal.features.matrix import add_product
from sortal.learners.tree.head import search
from sortal.runtime.arrays import Bytes, Floats, Hashes, Ids, Offsets, Scalar, Tallies
from sortal.runtime.kernels import allocating_kernel, allocating_subroutine, subroutine
from sortal.runtime.lanes import WIDE, prefetch
from sortal.text.characters import CODE_MASK, CharacterTable, read_character
from sortal.text.forms import keys_of_scan
from sortal.text.hashing import absorb, finish
from sortal.text.index import home_slot, number_of
from sortal.text.ngrams import lengthen, seen_slots, tally
from sortal.text.tokeniser import scan_row, spell_token
from sortal.text.tokens import ASCII_PUNCTUATION, WORD_EDGE

# A channel is a table with a row for each term: a weight for each output, then the term's squared
# scale. After TERMS rows comes one of zeros, for any other term. A channel of subwords has a second
# such table, of GRAMS character n-grams, for words that the first does not have.
BASE, TERMS, LONGEST, CURVE, L2, GRAM_BASE, GRAMS, CHANNEL_FIELDS = range(8)
# The plan's first row is about all channels.
OUTPUTS, LONGEST_OF_ALL, WORDS_SPELLED, SHORTEST_GRAM, LONGEST_GRAM = range(5)
# What is learned of each text beside its scores: whether it has a known term; whether it has a
# known word (1), only others (0) or no word at all (-1); how unfamiliar its words are; and its
# entry among the model's repeats, plus 1.
KNOWN, KNOWN_WORD, NOVELTY, REPEAT, EVIDENCE_FIELDS = range(5)
_MOST_FEATURES = 1 << 22  # of one text, that a label tree reads


@subroutine
def add_entries(
    table: Floats,
    base: Scalar,
    terms: Scalar,
    outputs: Scalar,
    numbers: Ids,
    counts: Tallies,
    entries: Scalar,
    curve: Floats,
    columns: Ids,
    values: Floats,
    sums: Floats,
    at: Scalar,
) -> Scalar:
    """Adds terms' weights to `sums[at:]`; returns their part of the squared length."""
    squares = np.float32(0)
    stride = outputs + 1
    for entry in range(np.uint64(entries)):
        columns[entry] = min(np.uint32(numbers[entry]), np.uint32(terms))
        values[entry] = curve[counts[entry], 0]
        prefetch(table, base + columns[entry] * stride)
    for entry in range(np.uint64(entries)):
        squares += (
            curve[counts[entry], 1] * table[np.uint64(base + columns[entry] * stride + outputs)]
        )
    add_product(table, base, stride, outputs, columns, values, np.int64(0), entries, sums, at)
    return squares


@subroutine
def number_grams(
    codes: Ids,
    size: Scalar,
    shortest: Scalar,
    longest: Scalar,
    slots: Hashes,
    units: Hashes,
    grams: Hashes,
    numbers: Ids,
) -> Scalar:
    """Numbers the character n-grams of the word in `codes[1:size]`; returns how many there are."""
    codes[0] = codes[size] = WORD_EDGE
    for at in range(size + 1):
        units[at] = finish(absorb(np.uint64(0), np.int64(codes[at])))
    total = np.int64(0)
    for length in range(1, longest + 1):
        last = lengthen(grams, units, np.int64(0), size + 1, length)
        for at in range(last if length >= shortest else 0):
            numbers[total] = number_of(slots, grams[at])
            total += 1
    return total


@subroutine
def drop_tokens(
    slots: Hashes, tokens: Scalar, hashes: Hashes, starts: Offsets, ends: Offsets
) -> Scalar:
    """Removes the tokens that an index holds; returns how many are left."""
    kept = np.int64(0)
    for token in range(tokens):
        hashes[kept], starts[kept], ends[kept] = hashes[token], starts[token], ends[token]
        kept += number_of(slots, hashes[token]) < 0
    return kept


@subroutine
def _is_word(data: Bytes, start: Scalar, characters: CharacterTable) -> Scalar:
    """Returns whether a token is more than a punctuation mark, Western or East Asian."""
    if data[start] < 0x80:
        return not ASCII_PUNCTUATION[data[start]]
    code = read_character(data, start, characters)[0] & CODE_MASK
    full_width = 0xFF01 <= code <= 0xFF5E and ASCII_PUNCTUATION[code - 0xFEE0]
    return not (code < 0xC0 or 0x2000 <= code < 0x2070 or 0x3000 <= code < 0x3020 or full_width)


@subroutine
def _note_features(
    table: Floats,
    base: Scalar,
    columns: Ids,
    values: Floats,
    entries: Scalar,
    channel: Scalar,
    features: Any,
    found: Scalar,
) -> Scalar:
    """Appends each known term's column, value and channel to `features`; returns their count."""
    for entry in range(entries):
        at = base + 2 * columns[entry]
        if table[at] and found < len(features[0]):
            features[0][found], features[2][found] = table[at] - 1, channel
            features[1][found] = values[entry] * np.sqrt(table[at + 1])
            found += 1
    return found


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


@allocating_kernel
def score_texts(
    data: Bytes,
    rows: Offsets,
    characters: CharacterTable,
    curves: Floats,
    plan: Offsets,
    slots: Hashes,
    gram_slots: Hashes,
    unwanted: Hashes,
    table: Floats,
    novelty: Floats,
    repeats: Hashes,
    tree: Any,
    salts: Hashes,
    scores: Floats,
    evidence: Floats,
) -> None:
    """Adds to `scores` and `evidence`.

    `novelty` is by word number, and below 0 is not counted. `salts`, if any, are added to the
    rows' exact keys before those are looked up in the index `repeats`. Given a `tree`, which is a
    forest with the scale and the bias of its scores, each row of `scores` becomes a shortlist.
    """
    outputs = plan[0, OUTPUTS]
    longest, longest_gram = plan[0, LONGEST_OF_ALL], plan[0, LONGEST_GRAM]
    channels, room = len(plan), outputs + WIDE
    size = 0
    for row in range(len(scores)):
        size = max(size, rows[row + 1] - rows[row])
    hashes = np.empty(size + 2, np.uint64)
    starts, ends = np.empty(size + 2, np.int64), np.empty(size + 2, np.int64)
    sums, squares = np.empty(channels * room, np.float32), np.empty(channels, np.float32)
    entries_upto = np.empty(longest + 1, np.int64)

    if tree is not None:  # numba compiles each case without the other's code
        space = min(channels * (size + 2) * (longest + 3 * longest_gram), _MOST_FEATURES)
        features = np.empty(space, np.int32), np.empty(space, np.float32), np.empty(space, np.int32)

    row = needed = 0
    while row < len(scores):
        # Room follows the tokens, not the bytes. A text that needs more starts again with it.
        held = 2 * max(needed, min(size, 256)) + 2
        most = held * max(longest, longest_gram)
        ngrams, units = np.empty(held, np.uint64), np.empty(held, np.uint64)
        keys, firsts = np.empty(most, np.uint64), np.empty(most, np.int64)
        counts, values = np.empty(most, np.uint16), np.empty(most, np.float32)
        numbers, columns = np.empty(most, np.int32), np.empty(most, np.int32)
        gram_numbers, once = np.empty(most, np.int32), np.empty(most, np.uint16)
        seen, codes = np.empty(seen_slots(held), np.int32), np.empty(held, np.int32)

        while row < len(scores):
            none = np.int64(0)
            tokens = scan_row(
                data, rows[row], rows[row + 1], characters, hashes, starts, ends, none
            )
            if len(repeats):
                exact, form = keys_of_scan(data, hashes, starts, ends, tokens)
                repeat = number_of(repeats, exact + salts[row] if len(salts) else exact)
                evidence[row, REPEAT] = 1 + (repeat if repeat >= 0 else number_of(repeats, form))
            if len(unwanted):
                tokens = drop_tokens(unwanted, tokens, hashes, starts, ends)
            needed = tokens
            for token in range(tokens if longest_gram else 0):
                needed = max(needed, ends[token] - starts[token] + 2)
            if needed >= held:
                break

            total = none
            for length in range(1, longest + 1):
                last = lengthen(ngrams, hashes, none, tokens, length)
                for at in range(np.uint64(last)):
                    prefetch(slots, home_slot(slots, ngrams[at]))
                total = tally(ngrams, none, last, seen, keys, counts, firsts, total)
                entries_upto[length] = total
            for entry in range(np.uint64(total)):
                numbers[entry] = number_of(slots, keys[entry])

            known: Scalar = -1
            for entry in range(entries_upto[1]):
                if _is_word(data, starts[firsts[entry]], characters):
                    known = np.int64(numbers[entry] >= 0)
                    if known:
                        break
            if evidence[row, KNOWN_WORD] < 1:
                evidence[row, KNOWN_WORD] = known

            for at in range(np.uint64(len(sums))):
                sums[at] = 0
            found = none
            for channel in range(1, channels):
                squares[channel] = add_entries(
                    table, plan[channel, BASE], plan[channel, TERMS], outputs,
                    numbers, counts, entries_upto[plan[channel, LONGEST]],
                    curves[plan[channel, CURVE]], columns, values, sums, channel * room,
                )  # fmt: skip
                if tree is not None:
                    found = _note_features(
                        table, plan[channel, BASE], columns, values,
                        entries_upto[plan[channel, LONGEST]], channel, features, found,
                    )  # fmt: skip

            for entry in range(entries_upto[1] if longest_gram else 0):
                if 0 <= numbers[entry] < plan[0, WORDS_SPELLED]:
                    continue
                token = firsts[entry]
                end = spell_token(data, starts[token], ends[token], characters, codes, none + 1)
                grams = number_grams(
                    codes, end, plan[0, SHORTEST_GRAM], longest_gram,
                    gram_slots, units, ngrams, gram_numbers,
                )  # fmt: skip
                for at in range(grams):
                    once[at] = 1
                for channel in range(1, channels):
                    if plan[channel, GRAMS]:
                        squares[channel] += add_entries(
                            table, plan[channel, GRAM_BASE], plan[channel, GRAMS], outputs,
                            gram_numbers, once, grams,
                            curves[plan[channel, CURVE]], columns, values, sums, channel * room,
                        )  # fmt: skip
                        if tree is not None:
                            found = _note_features(
                                table, plan[channel, GRAM_BASE], columns, values,
                                grams, channel, features, found,
                            )  # fmt: skip

            for channel in range(1, channels):
                if squares[channel] > 0:
                    evidence[row, KNOWN] = 1
                    shrink = np.float32(1 / np.sqrt(squares[channel]) if plan[channel, L2] else 1)
                    for output in range(np.uint64(outputs)):
                        scores[row, output] += sums[np.uint64(channel * room) + output] * shrink
                    squares[channel] = shrink
            if tree is not None:
                for at in range(found):
                    features[1][at] *= squares[features[2][at]]
                write_shortlist(tree, features[0][:found], features[1][:found], scores[row])

            if len(novelty):  # a text's novelty is the mean over its distinct words
                words, novelties = 0, 0.0
                for entry in range(entries_upto[1]):
                    number: Scalar = np.uint32(numbers[entry])
                    value: Scalar = novelty[min(number, len(novelty) - 1)]
                    words += value >= 0
                    novelties += max(value, 0)
                evidence[row, NOVELTY] = novelties / words if words else 1
            row += 1
