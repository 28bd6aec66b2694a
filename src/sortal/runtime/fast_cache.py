"""Adapts numba's cache, through its internals, to load sooner and from read-only folders.

It also passes over an entry that is damaged or stale, so that the kernel is compiled again.
"""

import pickle
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, ClassVar

import numba
import numpy as np
from numba.core import caching
from numba.core.runtime import rtsys

unsaved: list[OSError] = []  # why kernels that were compiled could not be kept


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


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Starts each file with a checksum, since damaged machine code would crash the process."""

    def __init__(self, function: Any, cache: Any) -> None:
        stamp = cache.locator.get_source_stamp()
        name = f"{cache.filename_base}.checked"  # an older sortal would fail on such a file
        super().__init__(cache.locator.get_cache_path(), name, stamp)
        self._function = function

    def load(self, key: Any) -> Any:
        # A rebuilt index may name a file that still holds the code for other arguments.
        label, code = super().load(key) or (None, None)
        return code if label == self._label(key) else None

    def save(self, key: Any, code: Any) -> None:
        super().save(key, (self._label(key), code))

    def _label(self, key: Any) -> tuple[Any, ...]:
        constants = b"\0".join(_constants(self._function, set()))
        return key, self._source_stamp, zlib.crc32(constants)

    def _load_index(self) -> Any:
        return self._load_data(self._index_name) or {}

    def _save_index(self, overloads: Any) -> None:
        self._save_data(self._index_name, overloads)

    def _load_data(self, name: str) -> Any:
        with suppress(Exception):  # it cannot be read, or names a class that is gone
            content = memoryview(Path(self._data_path(name)).read_bytes())
            if content[:4] == _checksum(content[4:]):
                return pickle.loads(content[4:])
        return None

    def _save_data(self, name: str, data: Any) -> None:
        content = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(_checksum(content) + content)


def _checksum(content: bytes | memoryview) -> bytes:
    """Returns a checksum that also fails for what another version of numba wrote."""
    return zlib.crc32(content, zlib.crc32(numba.__version__.encode())).to_bytes(4)


def _constants(value: Any, seen: set[FunctionType]) -> Iterator[bytes]:
    """Yields the global values that numba freezes into a function and into those that it calls."""
    if type(value).__module__.startswith("numba."):
        value = getattr(value, "__wrapped__", None)
    if isinstance(value, int | float | str | bytes | np.generic):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, tuple):
        for item in value:
            yield from _constants(item, seen)
    elif isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        names = _names(value.__code__)
        used = [value.__globals__.get(name) for name in names]
        modules = [m for m in used if isinstance(m, ModuleType) and m.__name__.startswith("sortal")]
        attributes = (vars(module).get(name) for module in modules for name in names)
        yield from _constants((value.__defaults__, *used, *attributes), seen)


def _names(code: CodeType) -> list[str]:
    inner = (name for own in code.co_consts if isinstance(own, CodeType) for name in _names(own))
    return [*code.co_names, *inner]


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(function, self._impl)

    def load_overload(self, *args: Any, **keywords: Any) -> Any:
        """Skips the import of numba's compiler and SciPy, which is a quarter of a short command."""
        with suppress(Exception):  # if these internals have changed, numba's own method is left
            rtsys.initialize(args[1])  # the target context
            return self._load_overload(*args, **keywords)
        return super().load_overload(*args, **keywords)

    def save_overload(self, *args: Any, **keywords: Any) -> None:
        try:
            super().save_overload(*args, **keywords)
        except OSError as error:  # a read-only or full disk costs only the next run's time
            unsaved.append(error)
