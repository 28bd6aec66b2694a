"""Names the array types that kernels take."""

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
