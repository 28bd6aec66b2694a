"""Serves the cleaners' kernels. Writers append to `out` at `size` and return the new size."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Bytes, Scalar
from sortal.runtime.kernels import subroutine

NEWLINE, BLANK = b"\n "
PADDING = "\N{SOFT HYPHEN}"  # takes up a character, and the tokeniser ignores it


def phrases(*lower_case: str) -> Bytes:
    """Packs phrases for `phrase_end`. The first that matches wins, so put longer ones first."""
    return np.frombuffer("".join(phrase + "\0" for phrase in lower_case).encode(), np.uint8)


def packed(word: str) -> int:
    """Packs up to eight ASCII characters into the number that a kernel gets by shifting."""
    return int.from_bytes(word.encode())


@subroutine
def phrase_end(data: Bytes, start: Scalar, end: Scalar, choices: Bytes) -> Scalar:
    """Returns the end of the phrase that matches at `start`, ignoring case, or -1 if none does."""
    at, alike = start, True
    for wanted in choices:
        if wanted == 0:
            if alike:
                return at
            at, alike = start, True
        elif alike:
            alike = at < end and data[at] + 32 * (65 <= data[at] <= 90) == wanted
            at += 1
    return -1


@subroutine
def is_letter(byte: Scalar) -> Scalar:
    return 97 <= byte | 32 <= 122


@subroutine
def is_digit(byte: Scalar) -> Scalar:
    return 48 <= byte <= 57


@subroutine
def keep(data: Bytes, start: Scalar, end: Scalar, out: Bytes, size: Scalar) -> Scalar:
    for step in range(np.uint64(end - start)):
        out[np.uint64(size) + step] = data[np.uint64(start) + step]
    return size + end - start


@subroutine
def blank(data: Bytes, start: Scalar, end: Scalar, out: Bytes, size: Scalar) -> Scalar:
    """Writes a space for each character, but keeps line breaks."""
    for at in range(np.uint64(start), np.uint64(end)):
        out[np.uint64(size)] = NEWLINE if data[at] == NEWLINE else BLANK
        size += data[at] & 0xC0 != 0x80
    return size


@subroutine
def put(code: Scalar, out: Bytes, size: Scalar) -> Scalar:
    """Writes one code point as UTF-8."""
    following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    lead = 0xFF80 >> following & 0xFF if following else 0
    out[size] = lead | code >> 6 * following
    for step in range(following):
        out[size + following - step] = 0x80 | code >> 6 * step & 0x3F
    return size + following + 1
