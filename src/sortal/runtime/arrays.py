"""Names the array types that kernels take, and cuts rows into chunks."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Ids = NDArray[np.int32]
Offsets = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Tallies = NDArray[np.uint16]

# Inside a kernel, Python's and NumPy's scalars are the same machine numbers.
Scalar = Any


def chunks(offsets: Offsets, size: int) -> list[tuple[int, int]]:
    """Returns ranges of rows, each about `size` long by `offsets`, whatever the threads."""
    rows = len(offsets) - 1
    pieces = int(offsets[-1] - offsets[0]) // size + 1
    if pieces == 1:
        return [(0, rows)]
    cuts = np.searchsorted(offsets, np.linspace(offsets[0], offsets[-1], pieces + 1).astype(int))
    return list(itertools.pairwise(sorted({0, rows, *cuts.tolist()})))
