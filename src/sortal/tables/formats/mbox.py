"""Splits a mailbox into its e-mails, without parsing them."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO

from sortal.tables import limits
from sortal.tables.formats.source import Source, peek

_HEADER_NAME = re.compile(rb"^([!-9;-~]+):", re.MULTILINE)
_BLANK_LINE = re.compile(rb"\n\r?\n")
# A sentence may start with "From" too, but seldom has a time and then a header on the next line.
_SEPARATOR = re.compile(
    rb"From (?:(?:-|[^\s@]+@\S+|MAILER-DAEMON)? *|.* \d\d?:\d\d\b.*)\r?\n[!-9;-~]+:"
)
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)


def starts_a_mailbox(head: bytes) -> bool:
    return bool(_SEPARATOR.match(trimmed(head)))


def split_mailbox(stream: IO[bytes], file: Source) -> Iterator[tuple[int, bytes]]:
    """Yields the first line's number and the bytes of each e-mail in an mbox file."""
    stream.seek(0)
    if trimmed(head := peek(stream, 1 << 16)) and not starts_a_mailbox(head):
        raise file.error(
            "it is not a mailbox, which starts with a line such as "
            "'From ann@example.org Mon Jan 1 09:30:00 2024' and then an e-mail's headers."
        )
    message, start, number = bytearray(), 1, 1
    line = file.read_line_bytes(stream, number).removeprefix(BOM_UTF8)
    while True:
        following = file.read_line_bytes(stream, number + 1)
        if not line or (line.startswith(b"From ") and _SEPARATOR.match(line + following)):
            if message.strip():  # the blank line before a separator is no part of the e-mail
                whole = re.sub(rb"(?<=\n)\r?\n\Z", b"", bytes(message))
                yield start, _ESCAPED_FROM.sub(rb"\1", whole)
            if not line:
                return
            message, start = bytearray(), number
        else:
            message += line
            if len(message) > limits.TEXT_BYTES:
                raise file.too_long(start)
        line, number = following, number + 1


def header_names(data: bytes) -> list[str]:
    """Returns the names of an e-mail's headers, far sooner than parsing it would."""
    headers = _BLANK_LINE.split(trimmed(data), maxsplit=1)[0]
    return [name.decode() for name in _HEADER_NAME.findall(headers)]


def trimmed(data: bytes) -> bytes:
    """Returns the bytes from the first header on, or the headers would be taken for the body."""
    return data.removeprefix(BOM_UTF8).lstrip()
