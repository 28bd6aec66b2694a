"""Describes the types of a kernel's arguments as plain data, which JSON can hold."""

from typing import Any

import numpy as np

# None; a number's type, as "int" or "float32"; an array's, as "uint8 1 C read-only"; a list for a
# tuple; or for a named tuple, a dict from its class and fields to that list.
Signature = Any


def signature_of(value: Any) -> Signature:
    if isinstance(value, tuple):
        items, kind = list(map(signature_of, value)), type(value)
        fields = getattr(kind, "_fields", None)
        return {" ".join((kind.__module__, kind.__name__, *fields)): items} if fields else items
    if isinstance(value, np.ndarray | np.generic):
        dtype, flags = value.dtype, value.flags
        if dtype.kind in "biuf" and dtype.isnative:
            layout = "C" if flags.c_contiguous else "A"
            array = f" {value.ndim} {layout}{'' if flags.writeable else ' read-only'}"
            return dtype.name + array * isinstance(value, np.ndarray)
    elif isinstance(value, int | float):
        return "truth" if isinstance(value, bool) else "int" if isinstance(value, int) else "float"
    elif value is None:
        return None
    raise TypeError(f"A kernel cannot take {getattr(value, 'dtype', type(value))}.")


def classes_in(value: Any) -> tuple[type, ...]:
    """Returns a value's class, and then those of what it holds, as an entry checks them."""
    if isinstance(value, tuple):
        return type(value), *(kind for item in value for kind in classes_in(item))
    return (type(value), value.dtype.type) if isinstance(value, np.ndarray) else (type(value),)
