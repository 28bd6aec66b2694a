"""Lists, arrays and series given in Python. Plain lists never touch polars."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from sortal.errors import SortalError
from sortal.tables.texts import Texts
from sortal.tables.wording import quoted


def library_of(value: object) -> str:
    """Tells a pandas, polars or Arrow object without importing its library."""
    names = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in names if name in ("pandas", "polars", "pyarrow")), "")


def is_frame(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    kind = type(value)  # on a pandas series, "columns" could be an index entry
    return isinstance(value, Mapping) or hasattr(kind, "columns") or hasattr(kind, "column_names")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def as_column(values: Any, role: str) -> Any:
    """A list or tuple or, where the values already lie in Arrow memory, a polars series."""
    if isinstance(values, list | tuple):
        return values
    if isinstance(values, str | bytes):
        raise SortalError(
            f"Expected a list of {role}, but got the single string {quoted(values)}. "
            "Put it in a list or, if it names a file, pass a pathlib.Path."
        )
    library = library_of(values)
    in_arrow = library == "pandas" and getattr(values.dtype, "storage", None) == "pyarrow"
    if in_arrow or library in ("polars", "pyarrow"):
        import polars as pl

        return pl.Series(getattr(values, "array", values).__arrow_array__() if in_arrow else values)
    if isinstance(values, np.ndarray):
        if values.ndim == 0 or values.size != len(values):
            raise SortalError(f"Expected one column of {role}, but got the shape {values.shape}.")
        return values.ravel().tolist()
    if library:
        return values.tolist()
    if isinstance(values, Set) or not isinstance(values, Iterable):
        raise SortalError(f"Expected a list of {role}, but got a {type(values).__name__}.")
    return list(values)


def texts_from(column: Any) -> Texts:
    """`column` comes from `as_column`. A missing text is an empty one."""
    if not isinstance(column, list | tuple):
        from sortal.tables.cells import holds_text, to_texts

        if holds_text(column):
            return to_texts(column)
        column = column.to_list()
    try:
        return Texts.from_strings(column)
    except TypeError:
        return Texts.from_strings(_with_gaps_filled(column))


def _with_gaps_filled(column: Sequence[object]) -> list[str]:
    for row, value in enumerate(column):
        if not isinstance(value, str) and not is_missing(value):
            raise SortalError(
                f"Texts must be strings, but row {row}, counting from 0, is of type "
                f"{type(value).__name__}: {quoted(str(value))}. Convert it to str first."
            )
    return [value if isinstance(value, str) else "" for value in column]
