"""Cleaners take linear time and move no character: they overwrite a text, or cut off its end.

So a token's place in a cleaned text is its place in the original.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sortal.runtime.arrays import Bytes, Offsets, chunks
from sortal.runtime.kernels import subroutine
from sortal.runtime.threads import checkpoint, parallel_map
from sortal.tables.texts import Texts
from sortal.text.characters import CharacterTable
from sortal.text.cleaners.mail import drop_headers, drop_quotes, drop_signatures
from sortal.text.cleaners.markup import strip_html
from sortal.text.cleaners.negation import mark_negation, mark_with_table
from sortal.text.cleaners.opening import keep_opening

_CHUNK_BYTES, _GLANCE = 1 << 20, 1 << 12
MOST_GROWTH = 3  # bytes out for each byte in
_SAMPLE_ROWS, _SAMPLE_BYTES, _FEWEST_SAMPLE_ROWS = 400, 1 << 19, 20
_COMMON = 0.1


@dataclass(frozen=True)
class Cleaner:
    rewrite: Callable[[Bytes, Offsets, Bytes, Offsets], None]  # data and rows to output and ends
    signs: bytes  # it changes no text that has none of these bytes, if there are any
    removes: str = ""  # what it removes, for messages; empty if it only marks

    def __call__(self, texts: Texts) -> Texts:
        def clean(rows: tuple[int, int]) -> Texts:
            checkpoint()
            return self._clean(texts.slice(*rows))

        pieces = parallel_map(clean, chunks(texts.offsets, _CHUNK_BYTES))
        return pieces[0] if len(pieces) == 1 else Texts.joined(pieces)

    def may_change(self, content: bytes) -> bool:
        return not self.signs or any(map(content.__contains__, self.signs))

    def _clean(self, texts: Texts) -> Texts:
        content = texts.data[texts.offsets[0] : texts.offsets[-1]]
        if not any(self.may_change(part.tobytes()) for part in (content[:_GLANCE], content)):
            return texts
        out = np.empty(MOST_GROWTH * texts.size + 1, np.uint8)
        offsets = np.zeros(len(texts) + 1, np.int64)
        self.rewrite(texts.data, texts.offsets, out, offsets[1:])
        out.flags.writeable = False
        return Texts(out, offsets)


# In the order in which they run: markup hides lines, and a quotation can follow a signature.
CLEANERS = {
    "html": Cleaner(strip_html, b"<&", "HTML"),
    "headers": Cleaner(drop_headers, b"\n", "mail headers"),
    "quotes": Cleaner(drop_quotes, b"\n", "quoted replies"),
    "signatures": Cleaner(drop_signatures, b"\n", "signatures"),
    "negation": Cleaner(mark_negation, b" "),
    "opening": Cleaner(keep_opening, b""),
}


@subroutine
def rewrite_numbered(
    number: int, data: Bytes, rows: Offsets, table: CharacterTable, out: Bytes, ends: Offsets
) -> None:
    """Runs one of `CLEANERS` by its place, for a kernel."""
    if number == 0:
        strip_html(data, rows, out, ends)
    elif number == 1:
        drop_headers(data, rows, out, ends)
    elif number == 2:
        drop_quotes(data, rows, out, ends)
    elif number == 3:
        drop_signatures(data, rows, out, ends)
    elif number == 4:
        mark_with_table(data, rows, table, out, ends)
    else:
        keep_opening(data, rows, out, ends)


def common_cleaners(texts: Texts, names: Iterable[str] = CLEANERS) -> tuple[str, ...]:
    """Returns the cleaners that change a tenth or more of an evenly spread sample."""
    if not texts.size:
        return ()
    affordable = max(_SAMPLE_BYTES * len(texts) // texts.size, _FEWEST_SAMPLE_ROWS)
    rows = min(len(texts), _SAMPLE_ROWS, affordable)
    # Steps of the golden ratio fall in with no period that the rows may have.
    spread = (np.arange(rows) * (5**0.5 - 1) / 2 % 1 * len(texts)).astype(np.int64)
    sample = texts if rows == len(texts) else texts.take(spread)
    return tuple(name for name in names if _changed(sample, CLEANERS[name](sample)) >= _COMMON)


def _changed(before: Texts, after: Texts) -> float:
    return sum(map(operator.ne, before, after)) / len(before)
