"""Declares kernels, which numba compiles on their first call and whose code is kept on disk.

Importing numba takes longer than a short command's work, so it waits until something must be
compiled. That needs numba's internals: on versions not yet tested, `plain_numba` takes over.
"""

import functools
import importlib
import inspect
import logging
import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from sortal.errors import SortalError
from sortal.runtime import machine_code
from sortal.runtime.signatures import Signature, classes_in, signature_of

Function = TypeVar("Function", bound=Callable[..., Any])
NOT_KEPT = "No folder can keep the result: set NUMBA_CACHE_DIR to one that can be written."
_TESTED_SERIES = ("0.68.",)  # add one here once the tests pass with `compiler` on it
_direct = machine_code.numba_version().startswith(_TESTED_SERIES)
_announced = False
_lock = threading.RLock()
_unsaved: list[OSError] = []  # why kernels that were compiled could not be kept
on_miss: Callable[["Kernel", Signature], None] | None = None  # it may fill the cache


def kernel(function: Function) -> Function:
    """Makes a kernel that Python calls. It checks no bounds, allocates nothing, frees the GIL."""
    return cast(Function, _declared(Kernel(function, _nrt=False)))


def allocating_kernel(function: Function) -> Function:
    """Makes a kernel that may create arrays, at the price of counting references to them."""
    return cast(Function, _declared(Kernel(function, _nrt=True)))


def subroutine(function: Function) -> Function:
    """Makes a function that only kernels call. It is compiled into them, and cached with them."""
    return cast(Function, _declared(Subroutine(function, _nrt=False, forceinline=True)))


def allocating_subroutine(function: Function) -> Function:
    """Makes a subroutine that may create arrays, which only allocating kernels can call."""
    return cast(Function, _declared(Subroutine(function, _nrt=True)))


def intrinsic(name: str) -> Any:
    """Returns the function of this name in `intrinsics`, without importing that yet."""
    return _Intrinsic(name) if _direct else getattr(_module("intrinsics"), name)


def _declared(declared: "Subroutine") -> Any:
    return declared if _direct else declared.plain


def _module(name: str) -> Any:
    """Imports one of the modules beside this one that import numba."""
    return importlib.import_module(f"sortal.runtime.{name}")


class _Intrinsic:
    def __init__(self, name: str) -> None:
        self.name = name

    @functools.cached_property
    def _numba_type_(self) -> Any:
        return _module("plain_numba").type_of(getattr(_module("intrinsics"), self.name))


class Subroutine:
    """Stands for a compiled function in the code of others, where numba asks it for its type."""

    __wrapped__: Any

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        functools.update_wrapper(cast(Any, self), function)
        self.options = options

    @property
    def _numba_type_(self) -> Any:
        if _direct:
            return _module("compiler").dispatcher(self)._numba_type_
        return _module("plain_numba").type_of(self.plain)

    @property
    def plain(self) -> Any:
        return _module("plain_numba").dispatcher(self)

    def __reduce__(self) -> str:
        return str(self.__wrapped__.__qualname__)


class Kernel(Subroutine):
    """Takes and returns arrays, numbers, None and tuples of them. It has no default values."""

    entries: tuple[Callable[[Any], Any], ...] = ()  # each declines arguments of other types

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if named:
            arguments = self._parameters.bind(*arguments, **named).args
        for entry in (tried := self.entries):
            if (result := entry(arguments)) is not NotImplemented:
                return result
        self._add_entry(arguments, tried)
        return self(*arguments)

    @functools.cached_property
    def _parameters(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__)

    def _add_entry(self, arguments: tuple[Any, ...], tried: object) -> None:
        global _direct
        self._parameters.bind(*arguments)
        signature = signature_of(arguments)
        with _lock:
            if self.entries is not tried:  # another thread has just added one
                return
            try:
                if _direct:
                    entry = machine_code.loaded(
                        self.code(signature), (np.ndarray, *classes_in(arguments))
                    )
                    self.entries += (entry,)
                    return
            except Exception as error:
                if type(error).__module__.startswith("numba."):  # the fault is the kernel's
                    raise
                _direct = False  # numba's internals differ after all
                logging.getLogger("sortal").debug("Using numba's dispatcher.", exc_info=True)
            plain = self.plain
            self.entries += (lambda arguments: plain(*arguments),)

    def code(self, signature: Signature) -> machine_code.Code:
        """Returns the machine code for arguments of these types, from the cache if it is there."""
        name = machine_code.file_name(self.__wrapped__, signature, _ingredients(self, set()))
        if (code := machine_code.read(name)) is None and on_miss:
            on_miss(self, signature)
            code = machine_code.read(name)
        if code is None:
            code = _module("compiler").compiled(self, signature)
            announce_compiling(can_keep())  # not before: on a failure, numba's cache may have it
            try:
                machine_code.write(name, code)
            except OSError as error:  # a read-only or full disk costs only the next run's time
                _unsaved.append(error)
        return code


def _ingredients(value: Any, seen: set[Subroutine]) -> Iterator[bytes]:
    """Yields the code and the global values that go into a function and those that it calls."""
    if isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, tuple):
        yield f"{len(value)}{getattr(value, '_fields', '')}".encode()
        for item in value:
            yield from _ingredients(item, seen)
    elif isinstance(value, int | float | str | bytes | np.generic | np.dtype | type | None):
        yield f"{value!r}{getattr(value, '_fields', '')}".encode()
    elif isinstance(value, _Intrinsic):
        yield value.name.encode()
    elif isinstance(value, CodeType):
        yield value.co_code
        yield from _ingredients((value.co_consts, " ".join(value.co_names)), seen)
    elif isinstance(value, Subroutine) and value not in seen:
        seen.add(value)
        function = value.__wrapped__
        names = _names(function.__code__)
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        used += [cell.cell_contents for cell in function.__closure__ or ()]
        modules = [m for m in used if isinstance(m, ModuleType) and m.__name__.startswith("sortal")]
        used += [vars(module).get(name) for module in modules for name in names]
        own = function.__code__, function.__defaults__, str(value.options)
        yield from _ingredients((*own, *used), seen)


def _names(code: CodeType) -> list[str]:
    inner = (name for own in code.co_consts if isinstance(own, CodeType) for name in _names(own))
    return [*code.co_names, *inner]


def announce_compiling(is_kept: bool) -> None:
    global _announced
    if not _announced:
        _announced = True
        when = ", the first time only." if is_kept else f". {NOT_KEPT}"
        notice = "Compiling for this machine. It takes a few seconds%s"
        logging.getLogger("sortal").warning(notice, when)


def can_keep() -> bool:
    """Returns whether what is compiled now will be there in the next run."""
    return machine_code.cache_folder() is not None if _direct else _module("plain_numba").can_keep()


@contextmanager
def mending_cache() -> Iterator[None]:
    """Compiles afresh in a block whatever cannot be checked, and fails if it cannot be kept."""
    _unsaved.clear()
    if _direct:
        yield
    else:
        with _module("plain_numba").compiling_afresh():
            yield
    for error in _unsaved:
        where = error.filename2 or error.filename or "the cache"
        raise SortalError(f"Cannot write {where}: {error.strerror}. {NOT_KEPT}")


@functools.cache
def package_checksum() -> int:
    """Returns a checksum of all of sortal's source, which needs no knowledge of numba's objects."""
    sources = sorted(Path(__file__).parents[1].rglob("[!.]*.py"))
    return zlib.crc32(b"".join(map(Path.read_bytes, sources)))


_held: list[Any] = []


def _hold_compiler() -> None:
    """A fork waits for the compiler, or the child would inherit it locked and halfway through."""
    numbas = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    for lock in filter(None, (_lock, numbas)):
        lock.acquire()
        _held.append(lock)


def _release_compiler() -> None:
    for lock in [_held.pop() for _ in range(len(_held))]:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_compiler, after_in_parent=_release_compiler, after_in_child=_release_compiler
    )
