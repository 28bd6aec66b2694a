"""`Texts` holds many texts as one UTF-8 buffer, the form that kernels read."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from sortal.runtime.arrays import Array, Bools, Bytes, Offsets

_encode_any = partial(str.encode, errors="replace")
_SHORT = 64  # bytes a text, below which an index for each byte beats an object for each text

# The bytes that occur in the UTF-8 of any white space.
_IN_SPACES = np.zeros(256, np.bool_)
_IN_SPACES[[*range(33), *range(0x80, 0x8B), *b"\x9a\x9f\xa0\xa8\xa9\xaf\xc2\xe1\xe2\xe3"]] = True


@dataclass(frozen=True, eq=False)
class Texts:
    """Text `i` is `data[offsets[i]:offsets[i + 1]]`. `data` is read-only and valid UTF-8."""

    data: Bytes
    offsets: Offsets

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> Texts:
        """Raises `TypeError` if an item is not a string."""
        for encode in str.encode, _encode_any:
            data = io.BytesIO()  # grows in place, where joining pieces would hold the text twice
            with suppress(UnicodeEncodeError):  # a lone surrogate, such as half of a cut emoji
                sizes = np.fromiter(map(data.write, map(encode, strings)), np.int64, len(strings))
                break
        return cls._of(data.getvalue(), sizes)

    @classmethod
    def from_encoded(cls, encoded: Sequence[bytes | memoryview]) -> Texts:
        return cls._of(b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded)))

    @classmethod
    def _of(cls, data: bytes, sizes: Offsets) -> Texts:
        offsets = np.zeros(len(sizes) + 1, np.int64)
        sizes.cumsum(out=offsets[1:])
        return cls(np.frombuffer(data, np.uint8), offsets)

    @classmethod
    def joined(cls, pieces: Sequence[Texts]) -> Texts:
        """Returns the rows of one piece after another's."""
        sizes = np.concatenate([np.diff(piece.offsets) for piece in pieces])
        data = b"".join(p.data[p.offsets[0] : p.offsets[-1]].data for p in pieces)
        return cls._of(data, sizes)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> str:
        return self.encoded(row).decode()

    def __iter__(self) -> Iterator[str]:
        content = self.data[self.offsets[0] : self.offsets[-1]].tobytes()
        bounds = (self.offsets - self.offsets[0]).tolist()
        return map(bytes.decode, map(content.__getitem__, map(slice, bounds, bounds[1:])))

    @property
    def size(self) -> int:
        """Returns the total size of the texts in bytes."""
        return int(self.offsets[-1] - self.offsets[0])

    def encoded(self, row: int) -> bytes:
        return self.data[self.offsets[row] : self.offsets[row + 1]].tobytes()

    def slice(self, start: int, stop: int) -> Texts:
        """Returns consecutive rows without a copy, so `offsets` need not start at 0."""
        return Texts(self.data, self.offsets[start : stop + 1])

    def take(self, rows: Array) -> Texts:
        starts, stops = self.offsets[:-1][rows], self.offsets[1:][rows]
        sizes = stops - starts
        breaks = np.flatnonzero(starts[1:] != stops[:-1])
        if 2 * len(breaks) + 2 < len(sizes):  # rows that are neighbours are copied together
            runs = starts[np.append(0, breaks + 1)].tolist(), stops[np.append(breaks, -1)].tolist()
            return Texts._of(b"".join(map(self.data.data.__getitem__, map(slice, *runs))), sizes)
        if sizes.sum() < _SHORT * len(sizes):
            shifts = np.repeat(stops - sizes.cumsum(), sizes)
            return Texts._of(self.data[shifts + np.arange(len(shifts))].tobytes(), sizes)
        spans = map(slice, starts.tolist(), stops.tolist())
        return Texts.from_encoded(list(map(self.data.data.__getitem__, spans)))

    def lines(self) -> Texts:
        """Returns a row for each line, with its break, without a copy. Empty texts have none."""
        first, starts = self.offsets[0], np.empty(self.size + 1, np.bool_)
        np.equal(self.data[first : self.offsets[-1]], ord("\n"), out=starts[1:])
        starts[self.offsets - first] = True
        return Texts(self.data, first + np.flatnonzero(starts))

    def blank(self) -> Bools:
        """Returns which texts are empty or all white space."""
        starts, stops = self.offsets[:-1], self.offsets[1:]
        blank: Bools = starts == stops
        doubtful = np.flatnonzero(~blank)
        for step in range(12):  # nearly every text gives itself away in its first bytes
            places = np.minimum(starts[doubtful] + step, stops[doubtful] - 1)
            doubtful = doubtful[_IN_SPACES[self.data[places]]]
            if not len(doubtful):
                break
        blank[doubtful] = [self[row].isspace() for row in doubtful.tolist()]
        return blank


def is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")
