"""Cuts rows into pieces of work."""

from __future__ import annotations

import itertools

import numpy as np

from sortal.runtime.arrays import Offsets


def chunks(offsets: Offsets, size: int) -> list[tuple[int, int]]:
    """Returns ranges of rows, each about `size` long by `offsets`, whatever the threads."""
    rows = len(offsets) - 1
    pieces = int(offsets[-1] - offsets[0]) // size + 1
    if pieces == 1:
        return [(0, rows)]
    cuts = np.searchsorted(offsets, np.linspace(offsets[0], offsets[-1], pieces + 1).astype(int))
    return list(itertools.pairwise(sorted({0, rows, *cuts.tolist()})))
