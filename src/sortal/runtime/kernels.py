"""Compiles functions with numba, on first call."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from sortal.runtime.kernel_cache import jit_with_cache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Makes a kernel that Python calls. It checks no bounds, allocates nothing, frees the GIL."""
    return cast(Function, jit_with_cache(function, nogil=True, **_options(_nrt=False)))


def allocating_kernel(function: Function) -> Function:
    """Makes a kernel that may create arrays, at the price of counting references to them."""
    return cast(Function, jit_with_cache(function, nogil=True, **_options(_nrt=True)))


def subroutine(function: Function) -> Function:
    """Makes a function that only kernels call. It is compiled into them, and cached with them."""
    options = _options(_nrt=False, no_cpython_wrapper=True)
    return cast(Function, numba.njit(forceinline=True, **options)(function))


def _options(**private: bool) -> dict[str, Any]:
    """Returns options for `njit`. Private ones only add speed, so any that numba lacks go."""
    known = getattr(sys.modules.get("numba.core.cpu"), "CPUTargetOptions", None)
    wanted = {"no_cfunc_wrapper": True, **private}.items()
    return {"error_model": "numpy"} | {name: on for name, on in wanted if hasattr(known, name)}
