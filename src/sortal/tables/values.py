"""Reads lists, arrays and series given in Python. Plain lists never touch polars."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from sortal.errors import SortalError
from sortal.runtime.forks import check_polars_usable
from sortal.tables.texts import Texts, is_missing
from sortal.tables.wording import quoted


def library_of(value: object) -> str:
    """Returns "pandas", "polars", "pyarrow" or "" for a value, without importing the library."""
    names = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in names if name in ("pandas", "polars", "pyarrow")), "")


def is_frame(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    kind = type(value)  # on a pandas series, "columns" could be an index entry
    return isinstance(value, Mapping) or hasattr(kind, "columns") or hasattr(kind, "column_names")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_column(values: Any, role: str) -> Any:
    """Returns the values as a list, a tuple or a polars series."""
    if isinstance(values, list | tuple):
        return values
    if isinstance(values, str | bytes):
        raise SortalError(
            f"Expected a list of {role}, but got the single string {quoted(values)}. "
            "Put it in a list or, if it names a file, pass a pathlib.Path."
        )
    library = library_of(values)
    if library == "polars":
        check_polars_usable()
        return values
    if isinstance(values, np.ndarray):
        if values.ndim == 0 or values.size != len(values):
            raise SortalError(f"Expected one column of {role}, but got the shape {values.shape}.")
        return values.ravel().tolist()
    if library:
        return values.to_pylist() if library == "pyarrow" else values.tolist()
    if isinstance(values, Set) or not isinstance(values, Iterable):
        raise SortalError(f"Expected a list of {role}, but got a {type(values).__name__}.")
    return list(values)


def as_text_column(values: Any) -> Any:
    """Works like `as_column`, but turns Arrow strings into `Texts` without a copy or polars."""
    if isinstance(values, list):
        return values
    values = unwrapped(values)
    if library_of(values) != "pyarrow" or "string" not in str(values.type).partition("<")[0]:
        return as_column(values, "texts")
    strings = values.cast("large_string").fill_null("")
    if hasattr(strings, "chunks"):
        strings = strings.chunk(0) if strings.num_chunks == 1 else strings.combine_chunks()
    if not len(strings):
        return []
    _, offset_bytes, text_bytes = strings.buffers()
    offsets = np.frombuffer(offset_bytes, np.int64, len(strings) + 1, 8 * strings.offset)
    data = np.frombuffer(text_bytes or b"", np.uint8)[offsets[0] : offsets[-1]]
    data.flags.writeable = False
    return Texts(data, offsets - offsets[0])


def unwrapped(values: Any) -> Any:
    """Returns the Arrow array inside a pandas series, if it has one."""
    if library_of(values) == "pandas" and getattr(values.dtype, "storage", None) == "pyarrow":
        return getattr(values, "array", values).__arrow_array__()
    return values


def texts_from(column: Any) -> Texts:
    """Returns the result of `as_text_column` as `Texts`. A missing text is an empty one."""
    if isinstance(column, Texts):
        return column
    if not isinstance(column, list | tuple):
        from sortal.tables.cells import holds_text, to_texts

        if holds_text(column):
            return to_texts(column)
        column = column.to_list()
    try:
        return Texts.from_strings(column)
    except TypeError:
        for row, value in enumerate(column):
            if not isinstance(value, str) and not is_missing(value):
                raise SortalError(
                    f"Texts must be strings, but row {row}, counting from 0, is of type "
                    f"{type(value).__name__}: {quoted(str(value))}. Convert it to str first."
                ) from None
    return Texts.from_strings([value if isinstance(value, str) else "" for value in column])


def texts_in(frame: Any, names: Sequence[str]) -> list[Texts] | None:
    """Reads text columns of a pandas frame or a dict without polars, or returns None."""
    is_plain = isinstance(frame, Mapping) or library_of(frame) == "pandas"
    if not is_plain or not names or any(list(frame).count(name) != 1 for name in names):
        return None
    try:
        columns = [texts_from(as_text_column(frame[name])) for name in names]
    except ValueError:  # numbers among the texts
        return None
    return columns if len(set(map(len, columns))) == 1 else None
