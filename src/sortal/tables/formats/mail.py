"""One `.eml` message as a row."""

from __future__ import annotations

import email
import email.policy
import email.utils
from collections.abc import Callable
from email.message import EmailMessage
from html.parser import HTMLParser


def parse_mail(data: bytes, decode: Callable[[bytes], str]) -> dict[str, str | int]:
    """`decode` reads a body that does not name its charset."""
    message = email.message_from_bytes(data, policy=email.policy.default)
    # The raw header, since the strict address parser raises on many a real one.
    sender = next((value for name, value in message.raw_items() if name.lower() == "from"), "")
    return {
        "subject": str(message["subject"] or ""),
        "body": _body(message, decode),
        "sender": email.utils.parseaddr(sender)[1].lower(),
        "attachments": sum(1 for _ in message.iter_attachments()),
    }


def _body(message: EmailMessage, decode: Callable[[bytes], str]) -> str:
    part = message.get_body(("plain", "html"))
    if part is None:
        return ""
    try:
        text: str | None = part.get_content() if part.get_content_charset() else None
    except LookupError:  # such as "unknown-8bit"
        text = None
    if text is None:
        payload = part.get_payload(decode=True)
        text = decode(payload) if isinstance(payload, bytes) else ""
    if part.get_content_subtype() != "html":
        return text
    page = _VisibleText()
    page.feed(text)
    page.close()
    return " ".join("".join(page.pieces).split())


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag not in ("a", "b", "em", "font", "i", "span", "strong", "u"):
            self.pieces.append(" ")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.pieces.append(data)
