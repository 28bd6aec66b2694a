"""Lays out a model's arrays in a module's memory, and lets its kernel read them back.

A value is a scalar, an array, None, a tuple of values or a `Many`. It is stored as 64-bit words:
one for a scalar, and for an array its address and its shape.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from sortal.runtime.arrays import Array

STACK_END = 1 << 20  # the code's own constants lie at 0, and its stack grows down towards them
# The data starts with the first free address, the root's address, and an array over the former.
HEAP_POINTER, ROOT, HEAP = STACK_END, STACK_END + 8, STACK_END + 16
_LINE = 64


@dataclass(frozen=True)
class Blank:
    """An array of zeros, which takes no room in the file."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def viewed(self, dtype: Any) -> Blank:
        return Blank(self.offset, self.shape, np.dtype(dtype))

    def part(self, whole: Array, view: Array) -> Blank:
        """Returns the part that lies in this array as `view` does in `whole`."""
        start = view.ctypes.data - whole.ctypes.data if view.size else 0
        return Blank(self.offset + start, view.shape, view.dtype)


@dataclass(frozen=True)
class Many:
    """Any number of values that are of the type of `like`. A kernel reads them with `item`."""

    like: Any
    items: list[Any]


class Layout:
    def __init__(self) -> None:
        self._data, self._blank_bytes = bytearray(_LINE), 0
        self._stored: dict[bytes, int] = {}
        self._blank_words: list[int] = []  # where the addresses of blanks are, still from 0

    def blank(self, shape: tuple[int, ...], dtype: Any) -> Blank:
        found = Blank(self._blank_bytes, shape, np.dtype(dtype))
        self._blank_bytes += _whole_lines(int(np.prod(shape)) * found.dtype.itemsize)
        return found

    def finished(self, root: Any) -> tuple[bytes, int]:
        """Returns the data, which starts at `STACK_END`, and where the free memory starts."""
        address = self._records([root])[0]
        words, blanks = np.frombuffer(self._data, np.int64), STACK_END + len(self._data)
        words[self._blank_words] += blanks
        words[:4] = blanks + self._blank_bytes, address, HEAP_POINTER, 1
        return bytes(self._data), blanks + self._blank_bytes

    def _records(self, items: list[Any]) -> tuple[int, int]:
        """Stores values one after another. Returns their address, and the bytes of each."""
        words = [word for own in items for word in self._words(own)]
        start = len(self._data) // 8
        self._blank_words += [start + at for at, own in enumerate(words) if isinstance(own, Blank)]
        plain = [own.offset if isinstance(own, Blank) else own for own in words]
        return self._append(np.array(plain, np.int64).tobytes()), 8 * len(words) // (
            len(items) or 1
        )

    def _words(self, value: Any) -> list[Any]:
        if value is None:
            return []
        if isinstance(value, tuple):
            return [word for own in value for word in self._words(own)]
        if isinstance(value, Many):
            assert all(type_of(own) == type_of(value.like) for own in value.items)
            return [*self._records(value.items), len(value.items)]
        if isinstance(value, Blank):
            return [value, *value.shape]
        if isinstance(value, np.ndarray):
            content = value.tobytes()
            if (key := hashlib.sha256(content).digest()) not in self._stored:
                self._stored[key] = self._append(content)
            return [self._stored[key], *value.shape]
        return [np.frombuffer(np.asarray(value).tobytes().ljust(8, b"\0"), np.int64)[0]]

    def _append(self, content: bytes) -> int:
        address = STACK_END + len(self._data)
        self._data += content.ljust(_whole_lines(len(content)), b"\0")
        return address


def _whole_lines(size: int) -> int:
    return -(-size // _LINE) * _LINE


def type_of(value: Any) -> Any:
    """Returns a value's numba type. A `Many` is its items' type, address, size and count."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(type_of, value)), type(value))
    if isinstance(value, Many):
        return types.Tuple([types.TypeRef(type_of(value.like)), *[types.int64] * 3])
    if isinstance(value, Blank | np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), len(value.shape), "C")
    return numba.typeof(value)


@intrinsic  # type: ignore[untyped-decorator]
def read(typing: Any, kind: Any, address: Any) -> Any:
    """Reads a value of this type from the words at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cursor, word = [args[1]], context.get_value_type(types.int64)

        def take(own: Any) -> Any:
            pointer = builder.inttoptr(cursor[0], context.get_data_type(own).as_pointer())
            cursor[0] = builder.add(cursor[0], word(8))
            return context.unpack_value(builder, own, pointer)

        def value(own: Any) -> Any:
            if isinstance(own, types.BaseTuple):
                return context.make_tuple(builder, own, [value(part) for part in own])
            if isinstance(own, types.NoneType | types.TypeRef):
                return context.get_dummy_value()
            if not isinstance(own, types.Array):
                return take(own)
            array, cell = (
                context.make_array(own)(context, builder),
                context.get_data_type(own.dtype),
            )
            data = builder.inttoptr(take(types.int64), cell.as_pointer())
            shape = [take(types.int64) for _ in range(own.ndim)]
            strides = [word(context.get_abi_sizeof(cell))]
            for length in shape[:0:-1]:
                strides.insert(0, builder.mul(strides[0], length))
            populate_array(array, data, shape, strides, strides[-1], meminfo=None)
            return array._getvalue()

        return value(kind.instance_type)

    return kind.instance_type(kind, types.int64), emit


@numba.njit(forceinline=True)  # type: ignore[untyped-decorator]
def item(many: Any, number: int) -> Any:
    return read(many[0], many[1] + number * many[2])
