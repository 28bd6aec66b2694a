"""Compiles functions with numba, on first call."""

from __future__ import annotations

import functools
import sys
import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from sortal.runtime.kernel_cache import attach_cache

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = "sortal."


def kernel(function: Function) -> Function:
    """A kernel that Python calls. It checks no bounds, allocates nothing and frees the GIL."""
    return _compile(function, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    """A kernel that may create arrays, at the price of counting references to them."""
    return _compile(function, _nrt=True)


def subroutine(function: Function) -> Function:
    """Code that only kernels call. It is compiled into them, and cached with them."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(error_model="numpy", _nrt=False, **options)(function))


def _compile(function: Function, **options: bool) -> Function:
    # numba names a cache file after the function and notices edits to its own file only.
    function.__qualname__ += f"_{_source_stamp(function.__module__):08x}"
    jit = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    compiled = jit(function)
    attach_cache(compiled)
    return cast(Function, compiled)


@functools.cache
def _source_stamp(name: str) -> int:
    """A checksum of a module and of those whose compiled functions it imports."""
    module = sys.modules[name]
    callees = {
        value.__wrapped__.__module__
        for value in vars(module).values()
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")
    }
    stamps = [_source_stamp(other) for other in sorted(callees - {name}) if _PACKAGE in other]
    return zlib.crc32(module.__loader__.get_data(module.__file__) + repr(stamps).encode())  # type: ignore[union-attr]
