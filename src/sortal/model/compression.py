"""Compresses whole numbers of which many are small or zero, for model files and exports.

The code is that of JPEG's coefficients. For each number that is not zero, a Huffman code gives the
bit lengths of its distance from the last one and of its magnitude, and their bits follow. An export
has to decode it too, which rules out the compression libraries.
"""

from __future__ import annotations

import heapq

import numpy as np

from sortal.runtime.arrays import Array, Hashes, Ids, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import bit_length

# A stream starts with a shift and then four bits for each symbol: the length of its code, or 0.
# A symbol has 4 bits for the distance, 5 for the magnitude, and 1 that says if the shift applies.
_SYMBOLS, _LONGEST_CODE = 1 << 10, 12
_HEADER = 1 + _SYMBOLS // 16
TABLE_SIZE = 1 << _LONGEST_CODE
# With these limits, a number and the code of the next one fit in 64 bits.
_PIECE, _LARGEST = 1 << 11, (1 << 28) - 1
_WORTHWHILE = 0.8  # of the bytes that the numbers would take otherwise
_SAMPLE = 1 << 14


def compressed(numbers: Array, plain_bytes: int) -> Hashes | None:
    """Returns the stream for int16 or int32 numbers, if it is well below `plain_bytes`."""
    flat = np.ascontiguousarray(numbers).reshape(-1)
    if not len(flat) or max(int(flat.max()), -int(flat.min())) > _LARGEST:
        return None
    shift, places = _common_shift(flat), np.empty(_PIECE + 1, np.int32)
    counts = np.zeros(_SYMBOLS, np.int64)
    _write(flat, shift, places, counts, counts, np.empty(0, np.uint64))
    lengths, symbols = _code_lengths(counts), np.arange(_SYMBOLS)
    bits = int(counts @ (lengths + (symbols & 15) + (symbols >> 4 & 31)))
    stream = np.zeros(_HEADER + bits // 64 + 2, np.uint64)
    if stream.nbytes > _WORTHWHILE * plain_bytes:
        return None
    stream[0] = shift
    stream[1:_HEADER] = (lengths[::2] | lengths[1::2] << 4).astype(np.uint8).view(np.uint64)
    order = np.argsort(lengths, kind="stable")
    spans, codes = np.where(lengths, TABLE_SIZE >> lengths, 0)[order], np.empty_like(lengths)
    codes[order] = (spans.cumsum() - spans) >> (_LONGEST_CODE - lengths[order])
    _write(flat, shift, places, lengths, codes, stream[_HEADER:])
    return stream


def expanded(stream: Hashes, size: int, dtype: type[np.int16 | np.int32]) -> Array | None:
    """Returns the numbers of a stream, or None if it does not hold exactly so many."""
    numbers = np.zeros(size, dtype)
    return numbers if expand(stream, np.empty(TABLE_SIZE, np.int32), numbers) else None


def differences(numbers: Array) -> Array:
    """Returns what `cumsum` undoes, in the same type, even where that wraps round."""
    return np.diff(numbers, prepend=numbers.dtype.type(0))


def ranked(numbers: Array) -> tuple[Ids, Ids]:
    """Returns each number's place in a list of values, counted from its middle, and that list.

    The numbers are -1 or more. The commoner one is, the nearer to the middle it lies.
    """
    counts = np.bincount(numbers.reshape(-1) + 1)
    ranks, places = np.arange(len(counts), dtype=np.int32), np.empty(len(counts), np.int32)
    places[np.argsort(-counts, kind="stable")] = ranks >> 1 ^ -(ranks & 1)
    values = np.empty_like(places)
    values[places + len(values) // 2] = ranks - 1
    return np.roll(places, -1).take(numbers), values


def _common_shift(numbers: Array) -> int:
    """Returns the low zero bits that are best left out. An update ends them in some weights."""
    some = numbers[:: len(numbers) // _SAMPLE | 1]
    some = some[some != 0]
    return max(range(15), key=lambda bits: bits * np.count_nonzero(some % (1 << bits) == 0))


def _code_lengths(counts: Offsets) -> Offsets:
    """Returns Huffman's lengths, with the rarest symbols counted up until none is too long."""
    least, used = int(counts.sum()) // TABLE_SIZE + 1, np.flatnonzero(counts).tolist()
    while True:
        lengths = np.zeros(_SYMBOLS, np.int64)
        trees = sorted((max(int(counts[symbol]), least), [symbol]) for symbol in used)
        while len(trees) > 1:
            (count, symbols), (other_count, others) = heapq.heappop(trees), heapq.heappop(trees)
            lengths[symbols + others] += 1
            heapq.heappush(trees, (count + other_count, symbols + others))
        if lengths.max() <= _LONGEST_CODE:
            return np.maximum(lengths, counts > 0)
        least *= 2


@kernel
def _write(
    numbers: Array, shift: int, places: Ids, lengths: Offsets, codes: Offsets, words: Hashes
) -> None:
    """Fills `words`. If that is empty, it counts the symbols in `codes` instead."""
    bit = 0
    for start in range(0, len(numbers), _PIECE):
        piece, found, last = numbers[start : start + _PIECE], 0, -1
        for at in range(np.uint64(len(piece) - 1)):  # no branch, as zeros cannot be predicted
            places[np.uint64(found)] = at
            found += piece[at] != 0
        places[found] = len(piece) - 1  # even if it is zero, which keeps distances short
        for place in places[: found + 1]:
            number, distance, last = np.int64(piece[np.uint32(place)]), place - last, place
            shifted = number & ((1 << shift) - 1) == 0
            magnitude = abs(number) >> shift * shifted
            far, size = bit_length(distance) - 1, bit_length(magnitude)
            symbol = np.uint64(far | size << 4 | shifted << 9)
            if not len(words):
                codes[symbol] += 1
                continue
            # Neither needs its leading 1, and the magnitude has its sign there.
            bits = (codes[symbol] << far | distance - (1 << far)) << size
            bits |= magnitude - (np.int64(number > 0) << size >> 1)
            length = lengths[symbol] + far + size
            top, word, used = np.uint64(bits << 64 - length), np.uint64(bit >> 6), bit & 63
            words[word] |= top >> np.uint64(used)
            words[word + np.uint64(1)] = top << np.uint64(1) << np.uint64(63 - used)
            bit += length


@subroutine
def _top(window: np.uint64, bits: Scalar) -> Scalar:
    return np.int64(window >> np.uint64(1) >> np.uint64(63 - bits))


@kernel
def expand(stream: Hashes, table: Ids, numbers: Array) -> bool:
    """Writes into `numbers`, which are zeros. Returns whether the stream was sound.

    It checks its own bounds, since a stream comes from a file.
    """
    if len(stream) < _HEADER + 2:
        return False
    filled, shift = 0, np.int64(stream[0]) & 15
    for length in range(1, _LONGEST_CODE + 1):
        for symbol in range(_SYMBOLS):
            if np.int64(stream[1 + (symbol >> 4)]) >> 4 * (symbol & 15) & 15 == length:
                far, size = symbol & 15, symbol >> 4 & 31
                fields = length + far + size | length << 8 | far << 12 | size << 16
                for _ in range(min(TABLE_SIZE >> length, TABLE_SIZE - filled)):
                    table[filled], filled = fields | shift * (symbol >> 9) << 24, filled + 1
    for rest in range(filled, TABLE_SIZE):
        table[rest] = 0
    at, bit, end = -1, 64 * _HEADER, 64 * (len(stream) - 1)
    entry: Scalar = table[_top(stream[_HEADER], _LONGEST_CODE)]
    while at < len(numbers) - 1 and bit < end and entry:
        word, used = np.uint64(bit >> 6), bit & 63
        following = np.uint64(_top(stream[word + np.uint64(1)], used))
        window = stream[word] << np.uint64(used) | following
        whole, far, size = entry & 63, entry >> 12 & 15, entry >> 16 & 31
        bits = _top(window << np.uint64(entry >> 8 & 15), far + size)
        at += 1 << far | bits >> size
        if at >= len(numbers):
            return False
        lead = 1 << size >> 1
        magnitude = (bits & (1 << size) - 1 | lead) << (entry >> 24)
        numbers[np.uint64(at)] = -magnitude if bits & lead else magnitude
        entry = table[np.uint64(_top(window << np.uint64(whole), _LONGEST_CODE))]
        bit += whole
    return at == len(numbers) - 1
