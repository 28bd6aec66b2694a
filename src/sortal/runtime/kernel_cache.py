"""Keeps kernels' machine code on disk, and explains the pause when there is none."""

from __future__ import annotations

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from numba.core import caching, event
from numba.core.runtime import rtsys

NOT_KEPT = "No folder can keep the result: set NUMBA_CACHE_DIR to one that can be written."


def attach_cache(kernel: Any) -> None:
    with suppress(RuntimeError):  # there is no folder to write, nor one to read
        kernel._cache = _Cache(kernel.py_func)


def is_kept(kernel: Any) -> bool:
    """Whether what is compiled for it now will be there in the next run."""
    cache = kernel._cache
    return isinstance(cache, _Cache) and not isinstance(cache._impl.locator, _ReadOnly)


class _ReadOnly:
    """numba passes over a folder that it cannot write, as in most containers, however full."""

    def ensure_cache_path(self: Any) -> None:
        if not any(Path(self.get_cache_path()).glob("*.nbi")):
            raise FileNotFoundError


class _Places(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes: ClassVar = [
        caching.UserProvidedCacheLocator,
        type("NamedReadOnly", (_ReadOnly, caching.UserProvidedCacheLocator), {}),
        *caching.CacheImpl._locator_classes[1:],
        type("InTreeReadOnly", (_ReadOnly, caching.InTreeCacheLocator), {}),
    ]


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Places

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own first imports its whole compiler and SciPy: a quarter of a short command."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a read-only or full disk costs only the next run's time
            super().save_overload(signature, compiled)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, started: Any) -> None:
        kernel = started.data["dispatcher"]
        if not self.given and kernel.__module__.startswith("sortal."):
            self.given = True
            when = ", the first time only." if is_kept(kernel) else f". {NOT_KEPT}"
            logging.getLogger("sortal").warning(
                "Compiling for this machine. It takes a few seconds%s", when
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
