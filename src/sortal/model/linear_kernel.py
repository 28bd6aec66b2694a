"""Turns bytes into scores in one kernel, from the parts that training uses one at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from sortal.learners.tree.head import search
from sortal.model.term_kernel import (
    LOOK_AHEAD,
    drop_tokens,
    hash_grams,
    keep_known,
    look_up,
    note_terms,
    take_counts,
)
from sortal.runtime.arrays import Bytes, Floats, Hashes, Ids, Offsets, Scalar, Tallies
from sortal.runtime.kernels import allocating_kernel, allocating_subroutine, subroutine
from sortal.runtime.lanes import NARROW, WIDE, load, prefetch, spread, store, zeros
from sortal.text.characters import CODE_MASK, CharacterTable, read_character
from sortal.text.forms import keys_of_scan
from sortal.text.index import number_of
from sortal.text.ngrams import lengthen, seen_slots, tally
from sortal.text.tokeniser import BLOCK_TOKENS, hash_tokens, spell_token, split_row
from sortal.text.tokens import ASCII_PUNCTUATION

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
_GRAMS_AT_ONCE = 512
_CACHED = 1 << 17  # weights; a channel with more has its rows fetched ahead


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
    sums: Floats,
) -> Scalar:
    """Adds entries' weights to `sums`; returns their part of the squared length."""
    stride, squares = outputs + 1, np.float32(0)
    if outputs <= NARROW:
        few = load(sums, 0, zeros(NARROW))
        for entry in range(np.uint64(entries)):
            row, count = base + _row(numbers[entry], terms) * stride, counts[entry]
            few = few + spread(curve[count, 0], few) * load(table, row, few)
            squares += curve[count, 1] * table[np.uint64(row + outputs)]
        store(sums, 0, few)
        return squares
    for lane in range(0, outputs, 2 * WIDE):
        low, high = load(sums, lane, zeros(WIDE)), load(sums, lane + WIDE, zeros(WIDE))
        # If one vector holds the rest, it is read twice: the next line might miss the cache.
        second, squares = WIDE * (lane + WIDE < outputs), np.float32(0)
        for entry in range(np.uint64(entries)):
            row, count = base + _row(numbers[entry], terms) * stride, counts[entry]
            value = spread(curve[count, 0], low)
            low = low + value * load(table, row + lane, low)
            high = high + value * load(table, row + lane + second, low)
            squares += curve[count, 1] * table[np.uint64(row + outputs)]
        store(sums, lane, low)
        store(sums, lane + WIDE, high)
    return squares


@subroutine
def _row(number: Scalar, terms: Scalar) -> Scalar:
    """Returns a term's row in a table of so many. An unknown term's is the last, of zeros."""
    return min(np.int64(np.uint32(number)), terms)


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
    terms: Scalar,
    numbers: Ids,
    counts: Tallies,
    entries: Scalar,
    curve: Floats,
    channel: Scalar,
    features: Any,
    found: Scalar,
) -> Scalar:
    """Appends each known term's column, value and channel to `features`; returns their count."""
    values, whole = features  # the same three rows, as floats and as integers
    for entry in range(entries):
        at = base + 2 * _row(numbers[entry], terms)
        if table[at] and found < values.shape[1]:
            whole[0, found], whole[2, found] = table[at] - 1, channel
            values[1, found] = curve[counts[entry], 0] * np.sqrt(table[at + 1])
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


@subroutine
def _read_block(
    block: Any, rows: Offsets, repeats: Hashes, salts: Hashes, evidence: Floats
) -> tuple[Scalar, Scalar]:
    """Tokenises the first few texts, and notes repeats. Returns the counts of texts and tokens."""
    data, characters, hashes, starts, ends, bounds = block
    texts = tokens = np.int64(0)
    while tokens < BLOCK_TOKENS and texts < min(len(evidence), BLOCK_TOKENS):
        bounds[texts + 1] = tokens = split_row(
            data, rows[texts], rows[texts + 1], characters, hashes, starts, ends, tokens
        )
        texts += 1
    hash_tokens(data, hashes, starts, ends, bounds[0], tokens)
    for text in range(texts if len(repeats) else 0):
        at = bounds[text]
        exact, form = keys_of_scan(data, hashes[at:], starts[at:], ends[at:], bounds[text + 1] - at)
        repeat = number_of(repeats, exact + salts[text] if len(salts) else exact)
        evidence[text, REPEAT] = 1 + (repeat if repeat >= 0 else number_of(repeats, form))
    return texts, tokens


@subroutine
def _drop_and_measure(block: Any, texts: Scalar, unwanted: Hashes) -> Scalar:
    """Drops unwanted tokens. Returns the room that the rest, or any one's characters, need."""
    _, _, hashes, starts, ends, bounds = block
    end = bounds[0]
    for text in range(texts if len(unwanted) else 0):
        start, end = end, bounds[text + 1]
        bounds[text + 1] = drop_tokens(unwanted, start, end, bounds[text], hashes, starts, ends)
    needed = bounds[texts]
    for token in range(np.uint64(bounds[texts])):
        needed = max(needed, ends[token] - starts[token] + 2)
    return needed


@subroutine
def _find_terms(block: Any, texts: Scalar, slots: Hashes, weights: Any, work: Any) -> None:
    """Looks up the block's n-grams, even those across two texts, which no text will count.

    Row 0 of `found` is each token's number. Then each length has the two rows of `keep_known`.
    """
    hashes, bounds, plan, table = block[2], block[5], weights[0], weights[2]
    ngrams, ids, found, outputs = work[0][0], work[1], work[2], plan[0, OUTPUTS]
    for length in range(1, plan[0, LONGEST_OF_ALL] + 1):
        count = lengthen(ngrams, hashes, bounds[0], bounds[texts], length)
        numbers, known = found[0] if length == 1 else ids[0], found[2 * length - 1]
        look_up(slots, ngrams, count, numbers, ids[1])
        count = keep_known(numbers, count, known, found[2 * length])
        for channel in range(1, len(plan)):
            base, terms = plan[channel, BASE], plan[channel, TERMS]
            if length <= plan[channel, LONGEST] and terms * outputs > _CACHED:
                for at in range(np.uint64(count)):
                    place = base + _row(known[at], terms) * (outputs + 1)
                    prefetch(table, place)
                    prefetch(table, place + outputs)


@subroutine
def _add_terms(
    weights: Any, of_grams: Scalar, work: Any, entries: Scalar, tree: Any, noted: Scalar
) -> Scalar:
    """Adds a text's entries to each channel's sums. Returns how many features a tree now has."""
    plan, curves, table, sums, features = weights
    numbers, counts, upto = work[1][0], work[3], work[4]
    for channel in range(1, len(plan)):
        base = plan[channel, GRAM_BASE if of_grams else BASE]
        terms = plan[channel, GRAMS if of_grams else TERMS]
        if terms:
            own = entries if of_grams else upto[plan[channel, LONGEST]]
            curve = curves[plan[channel, CURVE]]
            sums[channel, -1] += add_entries(
                table, base, terms, plan[0, OUTPUTS], numbers, counts, own, curve, sums[channel]
            )
            if tree is not None:  # numba compiles each case without the other's code
                noted = _note_features(
                    table, base, terms, numbers, counts, own, curve, channel, features, noted
                )
    return noted


@subroutine
def _other_words(hashes: Hashes, start: Scalar, end: Scalar, spelled: Scalar, work: Any) -> Scalar:
    """Lists in `ids[2]` a token of each distinct word whose number is not below `spelled`."""
    keys, ids, found, counts, _, seen, firsts = work
    count = np.uint64(0)
    for token in range(np.uint64(start), np.uint64(end)):
        keys[0, count], ids[2, count] = hashes[token], token
        count += np.uint64(np.uint32(found[0, token]) >= spelled)
    words, none = np.int64(count), np.int64(0)
    if words > 1:
        words = tally(keys[0], none, words, seen, keys[1], counts, firsts, none)
        for word in range(words):
            ids[2, word] = ids[2, firsts[word]]
    return words


@subroutine
def _score_block(
    block: Any,
    texts: Scalar,
    gram_slots: Hashes,
    weights: Any,
    novelty: Floats,
    tree: Any,
    tallies: Tallies,
    work: Any,
    scores: Floats,
    evidence: Floats,
) -> None:
    data, characters, hashes, starts, ends, bounds = block
    plan, _, _, sums, features = weights
    keys, ids, found, counts, upto, _, _ = work
    numbers, others, codes = ids[0], ids[2], ids[3]
    shortest_gram, longest_gram, none = plan[0, SHORTEST_GRAM], plan[0, LONGEST_GRAM], bounds[0]
    for text in range(texts):
        start, end = bounds[text], bounds[text + 1]
        known: Scalar = -1
        for token in range(start, end):
            if _is_word(data, starts[token], characters):
                known = np.int64(found[0, token] >= 0)
                if known:
                    break
        if evidence[text, KNOWN_WORD] < 1:
            evidence[text, KNOWN_WORD] = known

        entries = none
        for length in range(1, len(upto)):
            if start + length <= end:
                first, last = found[2 * length, start], found[2 * length, end - length + 1]
                entries = note_terms(found[2 * length - 1], first, last, tallies, numbers, entries)
            upto[length] = entries
        take_counts(tallies, numbers, entries, counts)
        for channel in range(1, len(plan)):
            for lane in range(0, plan[0, OUTPUTS], WIDE):
                store(sums[channel], lane, zeros(WIDE))
            sums[channel, -1] = 0
        noted = _add_terms(weights, none, work, entries, tree, none)

        spelled = plan[0, WORDS_SPELLED] if longest_gram else len(tallies)
        count = (
            _other_words(hashes, start, end, spelled, work)
            if longest_gram or len(novelty)
            else none
        )
        if len(novelty):  # a text's novelty is the mean over its distinct words
            words, novelties = 0, 0.0
            for entry in range(upto[1]):
                value: Scalar = novelty[_row(numbers[entry], len(novelty) - 1)]
                words += value >= 0
                novelties += max(value, 0)
            for word in range(count):
                words += found[0, others[word]] < 0
                novelties += found[0, others[word]] < 0
            evidence[text, NOVELTY] = novelties / words if words else 1

        grams = none
        for word in range(count if longest_gram else 0):
            token = others[word]
            size = spell_token(data, starts[token], ends[token], characters, codes, none + 1)
            grams = hash_grams(codes, size, shortest_gram, longest_gram, keys[1], keys[0], grams)
            if grams >= _GRAMS_AT_ONCE or word == count - 1:
                look_up(gram_slots, keys[0], grams, numbers, ids[1])
                grams = keep_known(numbers, grams, numbers, ids[1])
                for entry in range(np.uint64(grams)):
                    counts[entry] = 1
                noted, grams = _add_terms(weights, none + 1, work, grams, tree, noted), none

        for channel in range(1, len(plan)):
            if sums[channel, -1] > 0:
                evidence[text, KNOWN] = 1
                shrink = np.float32(1 / np.sqrt(sums[channel, -1]) if plan[channel, L2] else 1)
                for output in range(np.uint64(plan[0, OUTPUTS])):
                    scores[text, output] += sums[channel, output] * shrink
                sums[channel, -1] = shrink
        if tree is not None:
            values, whole = features[0][1], features[1]
            for at in range(noted):
                values[at] *= sums[whole[2, at], -1]
            write_shortlist(tree, whole[0][:noted], values[:noted], scores[text])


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
    tallies: Tallies,
    salts: Hashes,
    scores: Floats,
    evidence: Floats,
) -> None:
    """Adds to `scores` and `evidence`.

    `novelty` is by word number, and below 0 is not counted. `salts`, if any, are added to the
    rows' exact keys before those are looked up in the index `repeats`. Given a `tree`, which is a
    forest with the scale and the bias of its scores, each row of `scores` becomes a shortlist.
    `tallies` has a zero for each term of `slots`, and is used by one call at a time.
    """
    longest, longest_gram = plan[0, LONGEST_OF_ALL], plan[0, LONGEST_GRAM]
    size = 0
    for row in range(len(scores)):
        size = max(size, rows[row + 1] - rows[row])
    most = min(size + BLOCK_TOKENS, rows[len(scores)] - rows[0]) + 2
    spans = np.empty((2, most), np.int64)
    bounds = np.zeros(min(len(scores), BLOCK_TOKENS) + 1, np.int64)  # of each text's tokens
    block = data, characters, np.empty(most, np.uint64), spans[0], spans[1], bounds
    sums = np.empty((len(plan), plan[0, OUTPUTS] + 2 * WIDE + 1), np.float32)
    upto = np.zeros(longest + 1, np.int64)
    space = 0 if tree is None else len(plan) * (size + 2) * (longest + 3 * longest_gram)
    features = np.empty((3, min(space, _MOST_FEATURES)), np.float32)
    weights = plan, curves, table, sums, (features, features.view(np.int32))

    row = held = 0
    while row < len(scores):
        texts, needed = _read_block(block, rows[row:], repeats, salts[row:], evidence[row:])
        if len(unwanted) or longest_gram:
            needed = _drop_and_measure(block, texts, unwanted)
        if needed >= held:  # room follows the tokens, not the bytes
            held = 2 * max(needed, min(most, BLOCK_TOKENS))
            room = max(held * longest, held * longest_gram + _GRAMS_AT_ONCE) + LOOK_AHEAD
            keys, ids = np.empty((2, room), np.uint64), np.empty((4, room), np.int32)
            found = np.empty((2 * longest + 1, held), np.int32)
            seen, counts = np.empty(seen_slots(held), np.int32), np.empty(room, np.uint16)
            work = keys, ids, found, counts, upto, seen, np.empty(held, np.int64)
        _find_terms(block, texts, slots, weights, work)
        _score_block(
            block, texts, gram_slots, weights, novelty, tree, tallies, work,
            scores[row:], evidence[row:],
        )  # fmt: skip
        row += texts
