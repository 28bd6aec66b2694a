"""Compiles with numba's own dispatcher and cache, which start slowly but suit every version."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba

from sortal.runtime.kernels import Kernel, Subroutine, announce_compiling, package_checksum

_cached: list[Any] = []
_afresh = False


def options_for(declared: Subroutine, **more: bool) -> dict[str, Any]:
    """Returns options for `njit`. Private ones only add speed, so any that numba lacks go."""
    known = getattr(sys.modules.get("numba.core.cpu"), "CPUTargetOptions", None)
    wanted = {"no_cfunc_wrapper": True, **declared.options, **more}.items()
    return {"error_model": "numpy"} | {name: on for name, on in wanted if hasattr(known, name)}


def type_of(function: Any) -> Any:
    """Returns the type of a dispatcher or an intrinsic, which may be new to a running compiler."""
    from numba.core.registry import cpu_target

    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()
    return cpu_target.typing_context.resolve_value_type(function)


@functools.cache
def dispatcher(declared: Subroutine) -> Any:
    function = declared.__wrapped__
    if not isinstance(declared, Kernel):
        return numba.njit(**options_for(declared, no_cpython_wrapper=True))(function)
    # numba names a cache file after the function and notices edits to its own file only.
    function.__qualname__ = function.__name__ = f"{function.__name__}_{package_checksum():08x}"
    with suppress(Exception):  # no folder can be written
        kernel = numba.njit(cache=True, nogil=True, **options_for(declared))(function)
        _cached.append(kernel)
        if _afresh:
            _discard(kernel)
        return kernel
    return numba.njit(nogil=True, **options_for(declared))(function)


def can_keep() -> bool:
    return bool(_cached)


@contextmanager
def compiling_afresh() -> Iterator[None]:
    """Discards what is cached, since numba's files have no checksums."""
    global _afresh
    for kernel in _cached:
        _discard(kernel)
    _afresh = True
    try:
        yield
    finally:
        _afresh = False


def _discard(kernel: Any) -> None:
    if not kernel.signatures:  # one that is loaded already would not be saved again
        stem = kernel.__module__.rpartition(".")[2]
        for path in Path(kernel.stats.cache_path).glob(f"{stem}.{kernel.__name__}-*"):
            path.unlink(missing_ok=True)


with suppress(Exception):  # a numba without these events compiles in silence
    from numba.core import event

    class _CompileNotice(event.Listener):  # type: ignore[misc]
        def on_start(self, started: Any) -> None:
            with suppress(Exception):
                kernel = started.data["dispatcher"]
                if kernel.__module__.startswith("sortal.") and kernel.targetoptions["nogil"]:
                    announce_compiling(kernel in _cached)

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", _CompileNotice())
