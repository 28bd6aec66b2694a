"""Many texts as one UTF-8 buffer, the form that kernels read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sortal.runtime.arrays import Array, Bytes, Offsets


@dataclass(frozen=True, eq=False)
class Texts:
    """Text `i` is `data[offsets[i]:offsets[i + 1]]`. `data` is read-only and valid UTF-8."""

    data: Bytes
    offsets: Offsets

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> Texts:
        """Raises `TypeError` if an item is not a string."""
        try:
            return cls.from_encoded(list(map(str.encode, strings)))
        except UnicodeEncodeError:  # a lone surrogate, such as half of a cut emoji
            return cls.from_encoded([str.encode(text, errors="replace") for text in strings])

    @classmethod
    def from_encoded(cls, encoded: Sequence[bytes]) -> Texts:
        offsets = np.zeros(len(encoded) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> str:
        return self.encoded(row).decode()

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    @property
    def size(self) -> int:
        """Bytes of text."""
        return int(self.offsets[-1] - self.offsets[0])

    def encoded(self, row: int) -> bytes:
        return self.data[self.offsets[row] : self.offsets[row + 1]].tobytes()

    def slice(self, start: int, stop: int) -> Texts:
        """Consecutive rows, without a copy: `offsets` need not start at 0."""
        return Texts(self.data, self.offsets[start : stop + 1])

    def take(self, rows: Array) -> Texts:
        return Texts.from_encoded([self.encoded(row) for row in rows.tolist()])
