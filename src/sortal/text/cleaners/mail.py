"""Blanks the parts of a message that are not its body. One-line texts never change."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Bytes, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.runtime.lanes import bit_length, bytes_between, lowest_bit
from sortal.text.rewriting import (
    BLANK,
    NEWLINE,
    blank,
    is_digit,
    is_letter,
    keep,
    phrase_end,
    phrases,
)

_COLON, _HYPHEN = b":-"
_QUOTE_MARKS = phrases(">", "|>", ": ", "in article <")
_ATTRIBUTIONS = phrases("writes:", " wrote:")  # of one length
_ORIGINAL = phrases("-----original message", "----- original message")
_MAIL_FIELDS = phrases("from:", "to:", "subject:", "received:", "message-id:")
_SUBJECT = phrases("subject:")
_RULE_MARKS = phrases("-", "_", "=", "*", "~")
_SENT_FROM = phrases("sent from my ")
_SIGN_OFFS = phrases(
    *("regards", "best regards", "kind regards", "warm regards", "best wishes", "sincerely"),
    *("yours sincerely", "yours faithfully", "cheers", "best,", "thanks,", "thank you,"),
)
_LONGEST_SIGN_OFF = max(map(len, _SIGN_OFFS.tobytes().split(b"\0")))
_SIGNATURE_LINES = 10


@kernel
def drop_quotes(data: Bytes, rows: Offsets, out: Bytes, ends: Offsets) -> None:
    size = np.int64(0)
    for row in range(len(ends)):
        at, end = rows[row], rows[row + 1]
        size_before, has_own_words = size, False
        while at < end:
            after = _next_line(data, at, end)
            first, last = _trimmed(data, at, after)
            if (
                first < last
                and data[first] == _HYPHEN
                and phrase_end(data, first, last, _ORIGINAL) >= 0
            ):
                size = blank(data, at, end, out, size)
                break
            attributes = (
                last - first >= 7
                and data[last - 1] == _COLON
                and phrase_end(data, last - 7, last, _ATTRIBUTIONS) >= 0
            )
            if attributes or phrase_end(data, first, last, _QUOTE_MARKS) >= 0:
                size = blank(data, at, after, out, size)
            else:
                size = keep(data, at, after, out, size)
                has_own_words |= first < last
            at = after
        if not has_own_words:
            size = keep(data, rows[row], end, out, size_before)
        ends[row] = size


@kernel
def drop_headers(data: Bytes, rows: Offsets, out: Bytes, ends: Offsets) -> None:
    size = np.int64(0)
    for row in range(len(ends)):
        at, end = rows[row], rows[row + 1]
        body = _body_start(data, at, end)
        in_subject = False
        while at < body:
            after = _next_line(data, at, end)
            value = at
            if data[at] > BLANK:
                value = phrase_end(data, at, after, _SUBJECT)
                in_subject = value >= 0
            if not in_subject:
                value = after
            size = keep(data, value, after, out, blank(data, at, value, out, size))
            at = after
        ends[row] = size = keep(data, body, end, out, size)


@kernel
def drop_signatures(data: Bytes, rows: Offsets, out: Bytes, ends: Offsets) -> None:
    size = np.int64(0)
    for row in range(len(ends)):
        start, end = rows[row], rows[row + 1]
        cut = _signature_start(data, start, end)
        ends[row] = size = blank(data, cut, end, out, keep(data, start, cut, out, size))


@subroutine
def _next_line(data: Bytes, at: Scalar, end: Scalar) -> Scalar:
    while at + 64 <= end:
        breaks = bytes_between(data, at, NEWLINE, NEWLINE)
        if breaks:
            return at + lowest_bit(breaks) + 1
        at += 64
    while at < end and data[np.uint64(at)] != NEWLINE:
        at += 1
    return min(at + 1, end)


@subroutine
def _trimmed(data: Bytes, start: Scalar, end: Scalar) -> tuple[Scalar, Scalar]:
    while start < end and data[start] <= BLANK:
        start += 1
    while start < end and data[end - 1] <= BLANK:
        end -= 1
    return start, end


@subroutine
def _body_start(data: Bytes, start: Scalar, end: Scalar) -> Scalar:
    """Finds the body, after two or more `Name: value` lines of which one is a mail header."""
    at, fields, is_mail = _trimmed(data, start, end)[0], 0, False
    while at < end:
        after = _next_line(data, at, end)
        first, last = _trimmed(data, at, after)
        if first == last:
            break
        if first == at:  # an indented line continues a field
            while first < last and (
                is_letter(data[first]) or is_digit(data[first]) or data[first] == _HYPHEN
            ):
                first += 1
            if first in (at, last) or data[first] != _COLON:
                break
            fields += 1
            is_mail |= phrase_end(data, at, last, _MAIL_FIELDS) >= 0
        at = after
    return at if is_mail and fields > 1 else start


@subroutine
def _signature_start(data: Bytes, start: Scalar, end: Scalar) -> Scalar:
    """Finds the earliest of the last lines that opens a signature. The first line never does."""
    second_line = _next_line(data, _trimmed(data, start, end)[0], end)
    cut, after, lines = end, end, 0
    while after > second_line and lines < _SIGNATURE_LINES:
        at = after - 1
        while at - 64 >= start:
            breaks = bytes_between(data, at - 64, NEWLINE, NEWLINE)
            at -= 64 - bit_length(breaks)
            if breaks:
                break
        while data[np.uint64(at - 1)] != NEWLINE:
            at -= 1
        first, last = _trimmed(data, at, after)
        if first < last:
            lines += 1
            if _opens_signature(data, first, last):
                cut = at
        after = at
    return cut


@subroutine
def _opens_signature(data: Bytes, first: Scalar, last: Scalar) -> Scalar:
    if phrase_end(data, first, last, _RULE_MARKS) >= 0:
        at = first
        while at < last and data[at] == data[first]:
            at += 1
        return at == last and last - first > 1
    is_short = last - first <= _LONGEST_SIGN_OFF + 1
    sign_off = phrase_end(data, first, last, _SIGN_OFFS) if is_short else -1
    return sign_off >= max(last - 1, 0) or phrase_end(data, first, last, _SENT_FROM) >= 0
