"""Adapts numba's cache, through its internals, to load sooner and from read-only folders."""

from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from numba.core import caching
from numba.core.runtime import rtsys


def attach(kernel: Any) -> bool:
    """Gives a kernel this cache, and returns whether its folder can be written."""
    cache = _Cache(kernel.__wrapped__)
    del kernel._cache  # this fails if numba now keeps it elsewhere, which an assignment would not
    kernel._cache = cache
    return not isinstance(cache._impl.locator, _ReadOnly)


class _ReadOnly:
    """Accepts a filled folder that cannot be written, as in most containers. numba skips those."""

    def ensure_cache_path(self: Any) -> None:
        if not any(Path(self.get_cache_path()).glob("*.nbi")):
            raise FileNotFoundError


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes: ClassVar = [
        caching.UserProvidedCacheLocator,
        type("NamedReadOnly", (_ReadOnly, caching.UserProvidedCacheLocator), {}),
        *caching.CacheImpl._locator_classes[1:],
        type("InTreeReadOnly", (_ReadOnly, caching.InTreeCacheLocator), {}),
    ]


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    def load_overload(self, *args: Any, **keywords: Any) -> Any:
        """Skips the import of numba's compiler and SciPy, which is a quarter of a short command."""
        with suppress(Exception):  # if these internals have changed, numba's own method is left
            rtsys.initialize(args[1])  # the target context
            return self._load_overload(*args, **keywords)
        return super().load_overload(*args, **keywords)

    def save_overload(self, *args: Any, **keywords: Any) -> None:
        with suppress(OSError):  # a read-only or full disk costs only the next run's time
            super().save_overload(*args, **keywords)
