"""Authorises requests by the token or, without one, by this machine's host names."""

from __future__ import annotations

import base64
import hmac
import ipaddress
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from sortal.errors import SortalError

TOKEN_VARIABLE = "SORTAL_TOKEN"


def find_token(file: Path | None) -> str | None:
    """Reads the token. An empty one is refused: an unset secret must not open the service."""
    source, token = TOKEN_VARIABLE, os.environ.get(TOKEN_VARIABLE)
    if file is not None:
        try:
            source, token = str(file), file.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise SortalError(f"Cannot read the token in {file}: {error.strerror}.") from None
    if token is None:
        return None
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise SortalError(
            f"The token in {source} is {'not one line of ASCII' if token else 'empty'}. "
            "Make one with `openssl rand -hex 32`."
        )
    return token


def has_token(authorization: bytes, token: bytes) -> bool:
    """Checks a bearer token or, since a browser cannot send one for a page, a Basic password."""
    scheme, _, given = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            given = base64.b64decode(given).partition(b":")[2]
        except ValueError:
            return False
    elif scheme.lower() != b"bearer":
        return False
    return hmac.compare_digest(given.strip(), token)


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def host_names(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(_name_in, ("localhost", *names)))


@lru_cache(maxsize=64)
def is_own_host(header: bytes, names: frozenset[str]) -> bool:
    """Checks the Host header: a page can point its name at 127.0.0.1, but cannot hide the name."""
    name = _name_in(header.decode("latin-1"))
    return name in names or is_loopback(name)


def _name_in(host: str) -> str:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")
