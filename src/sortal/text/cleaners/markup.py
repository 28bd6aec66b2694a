"""Cleans HTML: removes tags, comments, scripts and styles, and decodes entities."""

from __future__ import annotations

from html.entities import name2codepoint

import numpy as np

from sortal.runtime.arrays import Bytes, Offsets, Scalar
from sortal.runtime.kernels import kernel, subroutine
from sortal.text.rewriting import (
    BLANK,
    PADDING,
    blank,
    is_digit,
    is_letter,
    keep,
    packed,
    phrase_end,
    phrases,
    put,
)

_LESS, _GREATER, _AMPERSAND, _SLASH, _EQUALS, _HASH, _SEMICOLON, _X = b"<>&/=#;x"
_PADDING = ord(PADDING)
_APOSTROPHES = (ord("'"), ord("’"))
# Feeds often carry their tags escaped.
_OPENS, _CLOSES = phrases("<", "&lt;"), phrases(">", "&gt;")
_DECLARATIONS = phrases("!doctype", "?xml")
_IN_NAMES = phrases("-", ":")
# Parts whose content is not text.
_HIDDEN_STARTS = phrases("<!--"), phrases("<style"), phrases("<script")
_HIDDEN_ENDS = phrases("-->"), phrases("</style>"), phrases("</script>")

_ENTITIES = sorted((packed(name), code) for name, code in {**name2codepoint, "apos": 39}.items())
_NAMES, _CODES = np.array(_ENTITIES, np.int64).T.copy()
# Browsers read the numbers from 128 to 159 as Windows-1252.
_WINDOWS = np.array([ord(bytes([n]).decode("cp1252", "ignore") or " ") for n in range(128, 160)])


@kernel
def strip_html(data: Bytes, rows: Offsets, out: Bytes, ends: Offsets) -> None:
    size = np.int64(0)
    for row in range(len(ends)):
        done, end = rows[row], rows[row + 1]
        at, unclosed = done, np.int64(0)
        while at < end:
            if data[np.uint64(at)] != _LESS and data[np.uint64(at)] != _AMPERSAND:
                at += 1
                continue
            after, unclosed = _hidden_end(data, at, end, unclosed)
            if after < 0:
                after = _tag_end(data, at, end)
            code = BLANK
            if after < 0 and data[at] == _AMPERSAND:
                code, after = _entity(data, at + 1, end)
            if after < 0:
                at += 1
                continue
            size = keep(data, done, at, out, size)
            if code == BLANK:
                size = blank(data, at, after, out, size)
            else:
                # The tokeniser wants the t of "n't" right after the apostrophe.
                place = after - 1 if code in _APOSTROPHES else at
                for each in range(at, after):
                    size = put(code if each == place else _PADDING, out, size)
            at = done = after
        ends[row] = size = keep(data, done, end, out, size)


@subroutine
def _hidden_end(data: Bytes, start: Scalar, end: Scalar, unclosed: Scalar) -> tuple[Scalar, Scalar]:
    """Finds a comment's, style's or script's end. `unclosed` marks kinds not to seek again."""
    for kind in range(len(_HIDDEN_STARTS)):
        inside = phrase_end(data, start, end, _HIDDEN_STARTS[kind])
        if inside >= 0 and not unclosed >> kind & 1:
            for at in range(inside, end):
                if data[at] == _HIDDEN_ENDS[kind][0]:
                    after = phrase_end(data, at, end, _HIDDEN_ENDS[kind])
                    if after >= 0:
                        return after, unclosed
            unclosed |= 1 << kind
    return -1, unclosed


@subroutine
def _tag_end(data: Bytes, start: Scalar, end: Scalar) -> Scalar:
    """Finds a tag's end, or gives -1 for a look-alike: `<ann@example.com>`, `a <b and c> d`."""
    at = phrase_end(data, start, end, _OPENS)
    if at < 0 or at == end:
        return -1
    has_values = phrase_end(data, at, end, _DECLARATIONS) >= 0
    at += has_values or data[at] == _SLASH
    if at == end or not is_letter(data[at]):
        return -1
    while at < end and (
        is_letter(data[at]) or is_digit(data[at]) or phrase_end(data, at, end, _IN_NAMES) >= 0
    ):
        at += 1
    is_spaced, is_bare = False, True
    # Stopping at the next opening keeps the whole pass linear.
    while at < end and phrase_end(data, at, end, _OPENS) < 0:
        after = phrase_end(data, at, end, _CLOSES)
        if after >= 0 and (data[at] == _GREATER) == (data[start] == _LESS):
            return after if is_bare or has_values else -1
        if data[at] > BLANK and data[at] != _SLASH:
            if not is_spaced:
                break
            is_bare = False
        is_spaced |= bool(data[at] <= BLANK)
        has_values |= data[at] == _EQUALS
        at += 1
    return -1


@subroutine
def _entity(data: Bytes, start: Scalar, end: Scalar) -> tuple[Scalar, Scalar]:
    """Returns the code point of the entity after an ampersand, and its end or else -1."""
    stop = start
    while stop < min(end, start + 9) and data[stop] != _SEMICOLON:
        stop += 1
    if stop == end or stop - start < 2 or data[stop] != _SEMICOLON:
        return 0, -1
    if data[start] == _HASH:
        code = _number(data, start + 1, stop)
    else:
        name = 0
        for at in range(start, stop):
            name = name << 8 | data[at]
        place = min(np.searchsorted(_NAMES, name), len(_NAMES) - 1)
        code = _CODES[place] if _NAMES[place] == name and stop - start <= 8 else -1
    if code < 0 or code > 0x10FFFF or 0xD800 <= code < 0xE000:
        return 0, -1
    if 128 <= code < 160:
        code = _WINDOWS[code - 128]
    return BLANK if code < BLANK or code == 0xA0 else code, stop + 1


@subroutine
def _number(data: Bytes, start: Scalar, stop: Scalar) -> Scalar:
    is_hex = data[start] | 32 == _X
    base, number = 16 if is_hex else 10, 0
    for at in range(start + is_hex, stop):
        digit = data[at] - 48 if is_digit(data[at]) else (data[at] | 32) - 87
        if not 0 <= digit < base or not (is_digit(data[at]) or is_letter(data[at])):
            return -1
        number = number * base + digit
    return number
