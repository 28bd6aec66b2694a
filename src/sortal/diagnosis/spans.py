"""Runs of tokens, as the user wrote them."""

from __future__ import annotations

import numpy as np

from sortal.tables.texts import Texts
from sortal.text.characters import fold_hard_rows
from sortal.text.tokeniser import scan
from sortal.text.tokens import Tokens


def as_written(texts: Texts, tokens: Tokens, start: int, length: int) -> str:
    """`start` is a place in `tokens.ids`. The run lies in one text, and comes back on one line."""
    row = int(np.searchsorted(tokens.offsets, start, side="right")) - 1
    found, first = scan(fold_hard_rows(texts.slice(row, row + 1))), start - tokens.offsets[row]
    written = found.texts.data[found.starts[first] : found.ends[first + length - 1]]
    return " ".join(written.tobytes().decode(errors="replace").split())
