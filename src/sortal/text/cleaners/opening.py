"""Cuts a long text down to its opening, which often says what the rest is about."""

from __future__ import annotations

import numpy as np

from sortal.runtime.arrays import Bytes, Offsets
from sortal.runtime.kernels import kernel
from sortal.text.rewriting import BLANK

OPENING = 400  # characters; blanks do not count, since other cleaners leave many
_LONGEST_WORD = 64  # bytes; a longer run may be a script without spaces, and is cut anywhere


@kernel
def keep_opening(data: Bytes, rows: Offsets, out: Bytes, ends: Offsets) -> None:
    size = np.uint64(0)
    for row in range(len(ends)):
        seen = 0
        for at in range(np.uint64(rows[row]), np.uint64(rows[row + 1])):
            out[size] = byte = data[at]
            seen += (byte > BLANK) & (byte & 0xC0 != 0x80)
            if seen > OPENING:
                break
            size += np.uint64(1)
        if seen > OPENING:
            for back in range(np.uint64(_LONGEST_WORD)):
                if out[size - back] <= BLANK:
                    size -= back
                    break
        ends[row] = size
