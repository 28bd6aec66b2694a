"""Compiles functions with numba on first call, and keeps their machine code on disk."""

import functools
import logging
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from sortal.errors import SortalError

Function = TypeVar("Function", bound=Callable[..., Any])
NOT_KEPT = "No folder can keep the result: set NUMBA_CACHE_DIR to one that can be written."
_TESTED_SERIES = ("0.68.",)  # add one here once the tests pass with `fast_cache` on it
_kept: dict[Any, bool] = {}
_unchecked: list[Any] = []  # the kernels in numba's own cache, which has no checksums
_mending = False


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


def allocating_subroutine(function: Function) -> Function:
    """Makes a subroutine that may create arrays, which only allocating kernels can call."""
    return cast(Function, numba.njit(**_options(_nrt=True, no_cpython_wrapper=True))(function))


def _options(**private: bool) -> dict[str, Any]:
    """Returns options for `njit`. Private ones only add speed, so any that numba lacks go."""
    known = getattr(sys.modules.get("numba.core.cpu"), "CPUTargetOptions", None)
    wanted = {"no_cfunc_wrapper": True, **private}.items()
    return {"error_model": "numpy"} | {name: on for name, on in wanted if hasattr(known, name)}


def jit_with_cache(function: Callable[..., Any], **options: Any) -> Any:
    """Compiles lazily with the first that works: `fast_cache`, numba's own cache, or none."""
    # numba names a cache file after the function and notices edits to its own file only.
    name = function.__qualname__
    if numba.__version__.startswith(_TESTED_SERIES):
        with suppress(Exception):  # numba's internals differ, or there is no folder to use
            from sortal.runtime import fast_cache

            function.__qualname__ = f"{name}_{_module_checksum(function.__module__):08x}"
            kernel = numba.njit(**options)(function)
            _kept[kernel] = fast_cache.attach(kernel)
            return kernel
    function.__qualname__ = function.__name__ = f"{name}_{package_checksum():08x}"
    with suppress(Exception):  # no folder can be written
        _kept[kernel := numba.njit(cache=True, **options)(function)] = True
        _unchecked.append(kernel)
        if _mending:
            _discard(kernel)
        return kernel
    return numba.njit(**options)(function)


def is_kept(kernel: Any) -> bool:
    """Returns whether what is compiled for a kernel now will be there in the next run."""
    return _kept.get(kernel, False)


@contextmanager
def mending_cache() -> Iterator[None]:
    """Compiles afresh in a block whatever cannot be checked, and fails if it cannot be kept."""
    global _mending
    for kernel in _unchecked:
        _discard(kernel)
    unsaved = getattr(sys.modules.get("sortal.runtime.fast_cache"), "unsaved", [])
    unsaved.clear()
    _mending = True
    try:
        yield
    finally:
        _mending = False
    for error in unsaved:
        where = error.filename2 or error.filename or "the cache"
        raise SortalError(f"Cannot write {where}: {error.strerror}. {NOT_KEPT}")


def _discard(kernel: Any) -> None:
    if not kernel.signatures:  # one that is loaded already would not be saved again
        stem = kernel.__module__.rpartition(".")[2]
        for path in Path(kernel.stats.cache_path).glob(f"{stem}.{kernel.__name__}-*"):
            path.unlink(missing_ok=True)


@functools.cache
def _module_checksum(name: str) -> int:
    """Returns a checksum of a module and of those whose compiled functions it imports."""
    module: Any = sys.modules[name]
    callees = {
        value.__wrapped__.__module__
        for value in vars(module).values()
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")
    }
    sums = [_module_checksum(other) for other in sorted(callees - {name}) if "sortal." in other]
    return zlib.crc32(module.__loader__.get_data(module.__file__) + repr(sums).encode())


@functools.cache
def package_checksum() -> int:
    """Returns a checksum of all of sortal's source, which needs no knowledge of numba's objects."""
    sources = sorted(Path(__file__).parents[1].rglob("[!.]*.py"))
    return zlib.crc32(b"".join(map(Path.read_bytes, sources)))


with suppress(Exception):  # there is no fork here, or numba keeps its lock elsewhere
    from numba.core.compiler_lock import global_compiler_lock as _compiler

    # A fork waits for the compiler, or the child would inherit it locked and halfway through.
    os.register_at_fork(
        before=_compiler.acquire,
        after_in_parent=_compiler.release,
        after_in_child=_compiler.release,
    )

with suppress(Exception):  # a numba without these events compiles in silence
    from numba.core import event

    class _CompileNotice(event.Listener):  # type: ignore[misc]
        given = False

        def on_start(self, started: Any) -> None:
            with suppress(Exception):
                kernel = started.data["dispatcher"]
                if not self.given and kernel.__module__.startswith("sortal."):
                    self.given = True
                    when = ", the first time only." if is_kept(kernel) else f". {NOT_KEPT}"
                    notice = "Compiling for this machine. It takes a few seconds%s"
                    logging.getLogger("sortal").warning(notice, when)

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", _CompileNotice())
