"""Turns bytes into scores in one kernel.

Short texts go through its first steps together, since the end of each short loop is mispredicted.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sortal.model.entry_kernel import add_entries, note_features, row_of, write_shortlist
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
from sortal.runtime.kernels import allocating_kernel, subroutine
from sortal.runtime.lanes import WIDE, prefetch, store, zeros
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


class _Block(NamedTuple):
    """Holds the tokens of a few texts. Text `i` has tokens `bounds[i]` to `bounds[i + 1]`."""

    data: Bytes
    characters: CharacterTable
    hashes: Hashes
    starts: Offsets
    ends: Offsets
    bounds: Offsets


class _Channels(NamedTuple):
    plan: Offsets
    curves: Floats
    table: Floats
    sums: Floats  # of one text: for each channel the outputs, and last the squared length
    features: Any  # of one text, for a label tree


class _Work(NamedTuple):
    """Holds what grows with a block's tokens."""

    words: Ids  # each token's number, or -1
    known: Ids  # for each length of n-gram, the numbers of those that are known
    before: Ids  # for each length and token, how many of those come before it
    numbers: Ids  # a text's entries are its distinct terms, the short ones first
    counts: Tallies
    upto: Offsets  # where the entries of each length end
    others: Ids  # a token of each distinct word that is unknown, or is still to be spelled
    keys: Hashes  # the rest are scratch
    units: Hashes
    spare: Ids
    seen: Ids
    firsts: Offsets


@subroutine
def _is_word(data: Bytes, start: Scalar, characters: CharacterTable) -> Scalar:
    """Returns whether a token is more than a punctuation mark, Western or East Asian."""
    if data[start] < 0x80:
        return not ASCII_PUNCTUATION[data[start]]
    code = read_character(data, start, characters)[0] & CODE_MASK
    full_width = 0xFF01 <= code <= 0xFF5E and ASCII_PUNCTUATION[code - 0xFEE0]
    return not (code < 0xC0 or 0x2000 <= code < 0x2070 or 0x3000 <= code < 0x3020 or full_width)


@subroutine
def _read_block(
    block: _Block, rows: Offsets, repeats: Hashes, salts: Hashes, evidence: Floats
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
def _drop_and_measure(block: _Block, texts: Scalar, unwanted: Hashes) -> Scalar:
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
def _find_terms(block: _Block, texts: Scalar, slots: Hashes, own: _Channels, work: _Work) -> None:
    """Looks up the block's n-grams, even those across two texts, which no text will count."""
    plan, outputs = own.plan, own.plan[0, OUTPUTS]
    for length in range(1, plan[0, LONGEST_OF_ALL] + 1):
        count = lengthen(work.keys, block.hashes, block.bounds[0], block.bounds[texts], length)
        numbers, known = work.words if length == 1 else work.numbers, work.known[length - 1]
        look_up(slots, work.keys, count, numbers, work.spare)
        count = keep_known(numbers, count, known, work.before[length - 1])
        for channel in range(1, len(plan)):
            base, terms = plan[channel, BASE], plan[channel, TERMS]
            if length <= plan[channel, LONGEST] and terms * outputs > _CACHED:
                for at in range(np.uint64(count)):
                    place = base + row_of(known[at], terms) * (outputs + 1)
                    prefetch(own.table, place)
                    prefetch(own.table, place + outputs // 2)
                    prefetch(own.table, place + outputs)


@subroutine
def _count_terms(start: Scalar, end: Scalar, tallies: Tallies, work: _Work) -> None:
    """Makes the entries of the text with these tokens."""
    entries = np.int64(0)
    for extra in range(len(work.known)):
        if start + extra < end:
            first, last = work.before[extra, start], work.before[extra, end - extra]
            entries = note_terms(work.known[extra], first, last, tallies, work.numbers, entries)
        work.upto[extra + 1] = entries
    take_counts(tallies, work.numbers, entries, work.counts)


@subroutine
def _add_terms(own: _Channels, work: _Work, grams: Scalar, tree: Any, noted: Scalar) -> Scalar:
    """Adds the entries to each channel's sums: so many `grams` or, with -1, those of words.

    Returns how many features are now noted for a tree.
    """
    plan, curves, table, sums, features = own
    for channel in range(1, len(plan)):
        base, terms, entries = plan[channel, GRAM_BASE], plan[channel, GRAMS], grams
        if grams < 0:
            base, terms = plan[channel, BASE], plan[channel, TERMS]
            entries = work.upto[plan[channel, LONGEST]]
        if terms:
            found = work.numbers, work.counts, entries, curves[plan[channel, CURVE]]
            sums[channel, -1] += add_entries(
                table, base, terms, plan[0, OUTPUTS], found, sums[channel]
            )
            if tree is not None:  # numba compiles each case without the other's code
                noted = note_features(table, base, terms, found, channel, features, noted)
    return noted


@subroutine
def _list_others(hashes: Hashes, start: Scalar, end: Scalar, usual: Scalar, work: _Work) -> Scalar:
    """Fills `others` with the words whose number is not below `usual`, and counts them."""
    count = np.uint64(0)
    for token in range(np.uint64(start), np.uint64(end)):
        work.keys[count], work.others[count] = hashes[token], token
        count += np.uint64(np.uint32(work.words[token]) >= usual)
    words, none = np.int64(count), np.int64(0)
    if words > 1:
        words = tally(work.keys, none, words, work.seen, work.units, work.counts, work.firsts, none)
        for word in range(words):
            work.others[word] = work.others[work.firsts[word]]
    return words


@subroutine
def _mean_novelty(novelty: Floats, others: Scalar, work: _Work) -> Scalar:
    """Returns the mean over a text's distinct words. An unknown one counts 1."""
    words, total = 0, 0.0
    for entry in range(work.upto[1]):
        value: Scalar = novelty[row_of(work.numbers[entry], len(novelty) - 1)]
        words, total = words + (value >= 0), total + max(value, 0)
    for word in range(others):
        unknown = work.words[work.others[word]] < 0
        words, total = words + unknown, total + unknown
    return total / words if words else 1.0


@subroutine
def _score_block(
    block: _Block,
    texts: Scalar,
    gram_slots: Hashes,
    own: _Channels,
    novelty: Floats,
    tree: Any,
    tallies: Tallies,
    work: _Work,
    scores: Floats,
    evidence: Floats,
) -> None:
    data, characters, hashes, starts, ends, bounds = block
    plan, sums, none = own.plan, own.sums, np.int64(0)
    shortest, longest = plan[0, SHORTEST_GRAM], plan[0, LONGEST_GRAM]
    for text in range(texts):
        start, end = bounds[text], bounds[text + 1]
        known: Scalar = -1
        for token in range(start, end):
            if _is_word(data, starts[token], characters):
                known = np.int64(work.words[token] >= 0)
                if known:
                    break
        if evidence[text, KNOWN_WORD] < 1:
            evidence[text, KNOWN_WORD] = known

        for channel in range(1, len(plan)):
            for lane in range(0, plan[0, OUTPUTS], WIDE):
                store(sums[channel], lane, zeros(WIDE))
            sums[channel, -1] = 0
        _count_terms(start, end, tallies, work)
        noted = _add_terms(own, work, none - 1, tree, none)

        others = grams = none
        if longest or len(novelty):
            usual = plan[0, WORDS_SPELLED] if longest else len(tallies)
            others = _list_others(hashes, start, end, usual, work)
        if len(novelty):
            evidence[text, NOVELTY] = _mean_novelty(novelty, others, work)
        for word in range(others if longest else 0):
            token = work.others[word]
            size = spell_token(data, starts[token], ends[token], characters, work.spare, none + 1)
            grams = hash_grams(work.spare, size, shortest, longest, work.units, work.keys, grams)
            if grams >= _GRAMS_AT_ONCE or word == others - 1:
                look_up(gram_slots, work.keys, grams, work.numbers, work.spare)
                grams = keep_known(work.numbers, grams, work.numbers, work.spare)
                for entry in range(np.uint64(grams)):
                    work.counts[entry] = 1
                noted, grams = _add_terms(own, work, grams, tree, noted), none

        for channel in range(1, len(plan)):
            if sums[channel, -1] > 0:
                evidence[text, KNOWN] = 1
                shrink = np.float32(1 / np.sqrt(sums[channel, -1]) if plan[channel, L2] else 1)
                for output in range(np.uint64(plan[0, OUTPUTS])):
                    scores[text, output] += sums[channel, output] * shrink
                sums[channel, -1] = shrink
        if tree is not None:
            values, whole = own.features[0][1], own.features[1]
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
    block = _Block(data, characters, np.empty(most, np.uint64), spans[0], spans[1], bounds)
    sums = np.empty((len(plan), plan[0, OUTPUTS] + WIDE + 1), np.float32)
    upto = np.zeros(longest + 1, np.int64)
    space = 0 if tree is None else len(plan) * (size + 2) * (longest + 3 * longest_gram)
    features = np.empty((3, min(space, _MOST_FEATURES)), np.float32)
    own = _Channels(plan, curves, table, sums, (features, features.view(np.int32)))

    row = held = 0
    while row < len(scores):
        texts, needed = _read_block(block, rows[row:], repeats, salts[row:], evidence[row:])
        if len(unwanted) or longest_gram:
            needed = _drop_and_measure(block, texts, unwanted)
        if needed >= held:  # room follows the tokens, not the bytes
            held = 2 * max(needed, min(most, BLOCK_TOKENS))
            room = max(held * longest, held * longest_gram + _GRAMS_AT_ONCE) + LOOK_AHEAD
            keys, ids = np.empty((2, room), np.uint64), np.empty((4, room), np.int32)
            found = np.empty((2 * longest, held), np.int32)
            work = _Work(
                ids[0], found[:longest], found[longest:], ids[1], np.empty(room, np.uint16), upto,
                ids[2], keys[0], keys[1], ids[3], np.empty(seen_slots(held), np.int32),
                np.empty(held, np.int64),
            )  # fmt: skip
        _find_terms(block, texts, slots, own, work)
        _score_block(
            block, texts, gram_slots, own, novelty, tree, tallies, work,
            scores[row:], evidence[row:],
        )  # fmt: skip
        row += texts
