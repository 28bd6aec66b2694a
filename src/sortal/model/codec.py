"""Turns frozen dataclasses into JSON and arrays, and back. Reading trusts only the type hints."""

from __future__ import annotations

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Hashable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sortal.errors import SortalError, require
from sortal.learners import HEADS, LEARNERS
from sortal.learners.base import Head, Learner
from sortal.learners.centroids import Centroids
from sortal.model.compression import compressed, differences, expanded, ranked
from sortal.model.finetuning import FinetunedMember
from sortal.model.recipe import Member
from sortal.model.saved_types import CODINGS, FIELDS, TYPES
from sortal.runtime.arrays import Array
from sortal.tables.texts import Texts
from sortal.task import MultiLabel, SingleLabel, Task
from sortal.task.many import OneOfMany, SomeOfMany, label_sets

_CHOICES: dict[Any, tuple[type, ...]] = {
    Head: HEADS,
    Learner: (*LEARNERS.values(), Centroids),
    Member: (Member, FinetunedMember),
    Task: (SingleLabel, MultiLabel, OneOfMany, SomeOfMany),
}
_TAGS = {kind: tag for tag, kind in TYPES.items()}
_WHOLE_NUMBERS = ("uint8", "int8", "uint16", "int16", "int32", "int64")
_PLAIN = (str, bool, int, float)
_SMALL_ARRAY, _SMALL_MODEL = 1 << 12, 1 << 19  # bytes, below which compressing is not worth it
# So that a small file cannot fill the memory, its arrays may grow only so much when it is read.
_MOST_GROWTH, _FREE_BYTES = 64, 1 << 24


class UnknownPartError(SortalError):
    """The description names a type or a field that this version does not have."""


class Encoder:
    """Encodes a model. It stores a shared array once, and integers in as few bytes as fit."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._done: dict[int, tuple[Any, Any]] = {}  # the value too, or its id could be reused
        self._large: list[tuple[Array, str | None, dict[str, Any]]] = []
        self._bytes_to_read = 0

    def encode(self, value: Any, coding: str | None = None) -> Any:
        if value is None or type(value) in _PLAIN:
            return value
        if isinstance(value, tuple):
            return list(map(self.encode, value))
        if isinstance(value, dict):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, self._encode_object(value, coding)
        self._bytes_to_read += value.nbytes if isinstance(value, np.ndarray) else 0
        return self._done[id(value)][1]

    def compress(self) -> None:
        """Makes the arrays smaller, and changes in place the descriptions that were returned."""
        if sum(array.nbytes for array in self.arrays.values()) < _SMALL_MODEL:
            return
        # A vocabulary of words is the start of one with pairs too, so most are stored already.
        wholes: list[tuple[Array, dict[str, Any]]] = []
        for array, coding, described in sorted(self._large, key=lambda own: -own[0].size):
            if found := next((own for whole, own in wholes if _is_corner(array, whole)), None):
                del self.arrays[described["array"]]
                described.update(found, corner=list(array.shape))
                continue
            wholes.append((array, described))
            if coding and array.dtype.kind in "biu":
                self._compress_array(array, coding, described)
        stored = sum(array.nbytes for array in self.arrays.values())
        if (lacking := 2 * self._bytes_to_read // _MOST_GROWTH - stored) > 0:
            self.arrays["padding"] = np.zeros(lacking, np.uint8)

    def _compress_array(self, array: Array, coding: str, described: dict[str, Any]) -> None:
        name, numbers = described["array"], array.astype(_coded_type(array.dtype), copy=False)
        room = self.arrays[name].nbytes
        if coding == "differences":
            numbers = differences(numbers)
        elif coding == "ranks":
            numbers, values = ranked(numbers)
            room -= values.nbytes
        if (stream := compressed(numbers, room)) is not None:
            self.arrays[name] = stream
            described.update(plus=0, coding=coding, shape=list(array.shape))
            if coding == "ranks":
                described["values"] = self._encode_array(values, f"{name}v")

    def _encode_object(self, value: Any, coding: str | None) -> Any:
        if isinstance(value, np.ndarray) and value.dtype == object:  # sets of labels
            sizes, labels = np.fromiter(map(len, value), np.int64), SomeOfMany().pairs(value)[1]
            return {"labels": self.encode(labels), "sizes": self.encode(sizes)}
        if isinstance(value, np.ndarray):
            described = self._encode_array(value, f"a{len(self.arrays)}")
            if value.nbytes >= _SMALL_ARRAY:
                self._large.append((value, coding, described))
            return described
        if isinstance(value, Texts):
            data = value.data[value.offsets[0] : value.offsets[-1]]
            return {"data": self.encode(data), "sizes": self.encode(np.diff(value.offsets))}
        tag = _TAGS[type(value)]
        fields = {
            key: self.encode(getattr(value, name), CODINGS.get((tag, key)))
            for key, name in saved_fields(tag).items()
        }
        return {"type": tag, **fields}

    def _encode_array(self, array: Array, name: str) -> dict[str, Any]:
        stored, low = array, 0
        if array.dtype.kind == "i" and array.itemsize > 2 and array.size:
            least = int(array.min())
            narrow = np.min_scalar_type(int(array.max()) - least)
            if narrow.itemsize <= 2:
                stored, low = (array - least).astype(narrow), least
        self.arrays[name] = np.ascontiguousarray(stored)
        return {"array": name, "dtype": array.dtype.name, "plus": low}


def _is_corner(part: Array, whole: Array) -> bool:
    """Returns whether `whole` starts with `part`, along every axis."""
    if part.dtype != whole.dtype or part.ndim != whole.ndim:
        return False
    corner = whole[tuple(map(slice, part.shape))]
    return np.array_equal(corner[:16], part[:16]) and np.array_equal(corner, part)


def _coded_type(dtype: Any) -> type[np.int16 | np.int32]:
    return np.int32 if np.dtype(dtype).itemsize > 2 else np.int16


class Decoder:
    """Decodes a model. It runs each object's `check` method, if any, before another can use it."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = arrays
        self._done: dict[tuple[str, str], Any] = {}
        self._room = _FREE_BYTES + _MOST_GROWTH * sum(array.nbytes for array in arrays.values())

    def decode(self, hint: Any, data: Any) -> Any:
        origin, args = typing.get_origin(hint), typing.get_args(hint)
        if origin in (types.UnionType, typing.Union) or hint in _CHOICES:
            return self._decode_choice(_CHOICES.get(hint, args), data)
        if origin is tuple:
            require(isinstance(data, list))
            return tuple(self.decode(args[0], item) for item in data)
        if origin is dict:
            return {key: self.decode(args[1], value) for key, value in data.items()}
        if origin is NDArray:  # from NumPy 2.5, an alias that `get_origin` does not see through
            return self._decode_array(data, args[0])
        if origin is np.ndarray:
            return self._decode_array(data, typing.get_args(args[1])[0])
        if hint is Texts:
            return self._decode_texts(data)
        if dataclasses.is_dataclass(hint):
            return self._decode_choice((hint,), data)
        require(is_plain(hint, data), f"{data!r:.40} is not what belongs there")
        return data

    def _decode_choice(self, choices: tuple[Any, ...], data: Any) -> Any:
        if not isinstance(data, dict):
            require(any(is_plain(choice, data) for choice in choices))
            return data
        if "array" in data:
            return self.decode(choices[0], data)
        tag = data["type"]
        if tag not in TYPES:
            raise UnknownPartError(f"{tag!r:.40}")
        require(TYPES[tag] in choices, f"a {tag} does not belong there")
        # Parts that were one object are one again, which lets a scorer merge them.
        key = tag, repr(data)
        if key not in self._done:
            names, hints = saved_fields(tag), field_hints(TYPES[tag])
            for unknown in data.keys() - {"type", *names}:
                raise UnknownPartError(f"{unknown!r:.40} in {tag}")
            given = {names[saved]: data[saved] for saved in names if saved in data}
            value = TYPES[tag](**{name: self.decode(hints[name], given[name]) for name in given})
            getattr(value, "check", lambda: None)()
            self._done[key] = value
        return self._done[key]

    def _decode_array(self, data: Any, wanted: Any) -> Array:
        if wanted is Any and "labels" in data:
            labels, sizes = (self._decode_array(data[n], np.int64) for n in ("labels", "sizes"))
            require(
                sizes.ndim == labels.ndim == 1 and np.all((sizes >= 0) & (sizes <= len(labels)))
            )
            require(sizes.sum() == len(labels))
            return label_sets(labels, sizes)
        dtype, whole = data["dtype"], {key: data[key] for key in data if key != "corner"}
        require(dtype in (*_WHOLE_NUMBERS, "uint64", "bool", "float16", "float32", "float64"))
        require(wanted is Any or np.dtype(wanted) == dtype)
        self._reserve(data.get("corner") or self._shape(whole), dtype)
        if (key := ("array", repr(whole))) not in self._done:
            if "corner" in data:
                self._reserve(self._shape(whole), dtype)
            self._done[key] = self._expand(whole) if "coding" in data else self._widen(whole)
        return np.ascontiguousarray(self._done[key][tuple(map(slice, data.get("corner", ())))])

    def _shape(self, data: Any) -> Any:
        return data["shape"] if "coding" in data else self._arrays[data["array"]].shape

    def _reserve(self, shape: Any, dtype: str) -> None:
        require(all(type(size) is int and size >= 0 for size in shape))
        self._room -= math.prod(shape) * np.dtype(dtype).itemsize
        require(self._room >= 0, "its arrays are far larger than the file")

    def _expand(self, data: Any) -> Array:
        stream, dtype, shape = self._arrays[data["array"]], data["dtype"], data["shape"]
        if data["coding"] not in CODINGS.values():
            raise UnknownPartError(f"the coding {data['coding']!r:.40}")
        require(stream.dtype == np.uint64 and stream.ndim == 1 and len(shape) > 0)
        require(dtype in (*_WHOLE_NUMBERS, "bool"))
        stream = np.require(stream, None, ["C", "A", "W"])
        numbers = expanded(stream, math.prod(shape), _coded_type(dtype))
        if numbers is None:
            raise SortalError("an array does not have the size that is stated")
        if data["coding"] == "differences":
            numbers.cumsum(dtype=numbers.dtype, out=numbers)
        elif data["coding"] == "ranks":
            values = self._decode_array(data["values"], np.int32)
            numbers = values.take(np.add(numbers, len(values) // 2, out=numbers))
        return numbers.reshape(shape).astype(dtype, copy=False)

    def _widen(self, data: Any) -> Array:
        stored, dtype = self._arrays[data["array"]], data["dtype"]
        narrowed = dtype in _WHOLE_NUMBERS and stored.dtype.name in _WHOLE_NUMBERS
        require(type(data["plus"]) is int)
        require(narrowed or (stored.dtype == dtype and data["plus"] == 0))
        require(stored.ndim > 0 and (stored.dtype.kind != "f" or np.isfinite(stored).all()))
        if dtype == "bool":
            return stored.view(np.uint8).astype(np.bool_)
        array = np.require(stored, dtype, ["C", "A", "W"])
        return array + np.dtype(dtype).type(data["plus"]) if data["plus"] else array

    def _decode_texts(self, data: Any) -> Texts:
        content = self._decode_array(data["data"], np.uint8).tobytes()
        sizes = self._decode_array(data["sizes"], np.int64)
        require(sizes.ndim == 1 and np.all((sizes >= 0) & (sizes <= len(content))))
        texts = Texts(np.frombuffer(content, np.uint8), np.append(0, sizes.cumsum()))
        require(texts.size == len(content) and content.decode(errors="ignore").encode() == content)
        starts = texts.data[texts.offsets[texts.offsets < len(content)]]
        require(np.all(starts & 0xC0 != 0x80))  # none inside a character
        return texts


@functools.cache
def saved_fields(tag: str) -> dict[str, str]:
    """Returns the attribute that each of a saved type's fields is read into."""
    renamed = FIELDS.get(tag, {})
    return {renamed.get(f.name, f.name): f.name for f in dataclasses.fields(TYPES[tag])}


@functools.cache
def field_hints(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def is_plain(hint: Any, value: Any) -> bool:
    """Returns whether a value from JSON or TOML matches the type hint of a plain value."""
    if typing.get_origin(hint) is Literal:
        return value in typing.get_args(hint)
    if hint is Hashable:
        return type(value) in _PLAIN
    if type(value) is int:
        return hint in (int, float) and abs(value) < 1 << 63
    return type(value) is hint and (hint is not float or math.isfinite(value))


def check_labels(labels: tuple[Hashable, ...]) -> None:
    for label in labels:
        if type(label) not in _PLAIN:
            raise SortalError(
                f"The label {label!r} is a {type(label).__name__}, which a model file cannot hold. "
                "Train with labels that are strings, numbers or Booleans."
            )
