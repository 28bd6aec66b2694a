"""Compiles functions with numba, on first call, and keeps the machine code on disk."""

from __future__ import annotations

import functools
import logging
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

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
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's own first imports its whole compiler, and SciPy: a quarter of a short command."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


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


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains, once, the pause of a first run."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith(_PACKAGE):
            self.given = True
            logging.getLogger("sortal").warning(
                "Compiling for this machine. It takes a few seconds, the first time only."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
