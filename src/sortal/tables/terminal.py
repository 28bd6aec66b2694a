"""Text that cannot act on a terminal."""

import json
import re

# Control codes, line separators, direction overrides and, since they cannot be encoded, surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "", as_json: bool = False) -> str:
    r"""Spell out control codes and direction overrides (`\x1b`, `\n`), except those in `keep`."""
    spell = json.dumps if as_json else ascii
    return _ACTIVE.sub(lambda code: code[0] if code[0] in keep else spell(code[0])[1:-1], text)
