"""Reads an e-mail as a mail client shows it."""

from __future__ import annotations

import email
import encodings
import re
from collections.abc import Iterable
from email.errors import HeaderParseError
from email.header import decode_header
from email.policy import EmailPolicy
from functools import lru_cache
from html.parser import HTMLParser
from typing import Any

import webencodings

from sortal.tables.formats.mbox import trimmed
from sortal.tables.formats.source import Source, encoding_of

_ADDRESS = re.compile(r'[^\s<>(),"]+@[^\s<>(),"]+')
_ENCODED_WORDS = re.compile(r"(?:=\?[^?\s]+\?[bqBQ]\?[ ->@-~]*\?=(?:\s+(?==\?))?)+")
# Python's codecs of these names lack characters that the Encoding Standard's decoders have.
_WIDER_CODECS = {"gbk": "gb18030", "iso-2022-jp": "iso2022_jp_ext"}
_PLAIN_TYPE = re.compile(
    r'[\w.+-]+/[\w.+-]+(;\s*[\w-]+=([\w.+-]+|"[\w.+=/:@ -]+"))*|7bit|8bit|base64|quoted-printable',
    re.ASCII,
)


class _Policy(EmailPolicy):
    """The standard policy parses a header each time it is read, which is most of the work."""

    def header_fetch_parse(self, name: str, value: str) -> Any:
        is_type = name.lower() in ("content-type", "content-transfer-encoding")
        if is_type and _PLAIN_TYPE.fullmatch(value):
            return "".join(value.splitlines())
        return _parsed_header(name, value)


_POLICY, _parsed_header = _Policy(), lru_cache(64)(EmailPolicy().header_fetch_parse)


def mail_row(data: bytes, headers: Iterable[str], file: Source, line: int | None) -> dict[str, Any]:
    """Returns an e-mail's subject, body, sender, number of attachments and named `headers`."""
    try:
        message: Any = email.message_from_bytes(trimmed(data), policy=_POLICY)
        shown = _shown_parts(message, file)
        # Raw headers, since the standard parsers fail on real ones such as `Lee, Ann <a@b>`.
        raw = {name.lower(): value for name, value in reversed(list(message.raw_items()))}
        charset = shown[0][0].get_content_charset("") if shown else ""
        texts = [text for _, text in shown]
        body_parts = {id(part) for part, _ in shown}
        return {
            **{name: _header(raw.get(name.lower(), ""), charset, file) for name in headers},
            "subject": _header(raw.get("subject", ""), charset, file),
            "body": "\n".join([text.rstrip() for text in texts[:-1]] + texts[-1:]),
            "sender": "".join(_ADDRESS.findall(raw.get("from", "")[:1000])[-1:]).lower(),
            "attachments": sum(id(part) not in body_parts for part in message.iter_attachments()),
        }
    except (ValueError, LookupError, AttributeError, AssertionError, RecursionError) as error:
        raise file.error(f"it is not an e-mail that can be read ({error}).", line) from None


def _shown_parts(part: Any, file: Source) -> list[tuple[Any, str]]:
    """Returns each part that is shown as text, with its text. Of alternatives, plain text wins."""
    kind = part.get_content_type()
    if part.is_attachment():
        return []
    if not part.is_multipart():
        is_text = kind in ("text/plain", "text/html") or kind.startswith("multipart/")  # if broken
        return [(part, text)] if is_text and (text := _text_of(part, file)).strip() else []
    if kind.startswith("message/") and kind != "message/rfc822":  # such as a delivery report
        return []
    found = list(filter(None, (_shown_parts(child, file) for child in part.get_payload())))
    if kind == "multipart/alternative":
        return min(found, key=lambda shown: shown[0][0].get_content_subtype() == "html", default=[])
    # A text with a file's name, after the body, was attached.
    parts = [pair for shown in found for pair in shown]
    return parts[:1] + [pair for pair in parts[1:] if not pair[0].get_filename()]


def _text_of(part: Any, file: Source) -> str:
    text = _decoded(part.get_payload(decode=True), part.get_content_charset(""), file)
    if part.get_content_subtype() == "html":
        page = _VisibleText()
        page.feed(text)
        page.close()
        return " ".join("".join(page.pieces).split())
    if str(part.get_param("format")).lower() == "flowed":
        return _unwrapped(text, delete_space=str(part.get_param("delsp")).lower() == "yes")
    return text


def _decoded(data: bytes, charset: str, file: Source) -> str:
    """Decodes with the charset's superset, since senders use its characters without saying so."""
    codec = encodings.search_function(charset.lower())  # None for "unknown-8bit"
    name = codec.name if codec else None
    web = webencodings.lookup(charset) or webencodings.lookup(name or "")
    # Browsers refuse some charsets that mail has, and take UTF-16 for little-endian.
    if web and web.name != "replacement" and name != "utf-16":
        name = _WIDER_CODECS.get(web.name, web.codec_info.name)
    name = name or file.reading.encoding or encoding_of(data)
    return data.decode(name, "replace").removeprefix("\ufeff") if name else ""


def _header(raw: str, body_charset: str, file: Source) -> str:
    """Returns a header's text. Bytes outside encoded words are UTF-8, or else as in the body."""

    def spelled(words: re.Match[str]) -> str:
        try:
            pieces = decode_header(words[0])
        except HeaderParseError:
            return words[0]
        return "".join(_decoded(data, (c or "").partition("*")[0], file) for data, c in pieces)

    data = re.sub("[\r\n]", "", raw).encode("ascii", "surrogateescape")
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = _decoded(data, body_charset, file)
    return _ENCODED_WORDS.sub(spelled, text).strip()


def _unwrapped(text: str, delete_space: bool) -> str:
    """Joins the lines of `format=flowed` text (RFC 3676), where a last space means "continued"."""
    pieces, continued_depth = [], None
    for line in re.split("\r?\n", text):
        content = line.lstrip(">")
        depth, content = len(line) - len(content), content.removeprefix(" ")
        is_signature = content == "-- "
        if depth != continued_depth or is_signature:
            pieces.append("\n" + ">" * depth + " " * bool(depth))
        continued = content.endswith(" ") and not is_signature
        pieces.append(content[:-1] if continued and delete_space else content)
        continued_depth = depth if continued else None
    return "".join(pieces)[1:]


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
