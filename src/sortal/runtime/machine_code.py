"""Keeps kernels' machine code on disk, and loads it with llvmlite alone.

An entry that is damaged or stale is passed over, so that the kernel is compiled again.
"""

import builtins
import ctypes
import functools
import hashlib
import importlib.util
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from sortal.runtime.signatures import Signature

ENTRY = "sortal_entry"
_HERE = Path(__file__).parent
_SETTINGS = "CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "OPT", "BOUNDSCHECK"
_ONE_ARGUMENT = 8  # METH_O
_alive: list[Any] = []  # what loaded code needs for as long as it may be called


class Code(NamedTuple):
    symbols: list[str]  # what it needs from Python and from numba's C modules
    content: bytes  # an object file


@functools.cache
def _from_numba(name: str) -> Any:
    """Loads a module of numba's that needs none of the others, without importing the package."""
    if loaded := sys.modules.get(f"numba.{name}"):
        return loaded
    package: Any = importlib.util.find_spec("numba")
    folder = Path(package.origin).parent.joinpath(*name.split(".")[:-1])
    spec: Any = PathFinder.find_spec(f"numba.{name}", [str(folder)])
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if "numba" not in sys.modules:
        sys.modules.pop(spec.name, None)  # or a later import would not bind it to its package
    return module


def numba_version() -> str:
    with suppress(Exception):
        return str(_from_numba("_version").get_versions()["version"])
    return ""


@functools.cache
def _toolchain() -> bytes:
    """Returns all that decides a kernel's machine code, apart from the kernel."""
    import llvmlite
    import llvmlite.binding as llvm

    name, features, *others = (os.environ.get(f"NUMBA_{setting}") for setting in _SETTINGS)
    if features is None and str(name).lower() != "generic":
        with suppress(RuntimeError):  # not every system says
            features = llvm.get_host_cpu_features().flatten()
    machine = llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features, others
    versions = numba_version(), llvmlite.__version__, sys.version_info[:2], object.__basicsize__
    own = [(_HERE / f"{part}.py").read_bytes() for part in ("compiler", "entries", "intrinsics")]
    return repr((machine, versions, zlib.crc32(b"".join(own)))).encode()


def file_name(function: Any, signature: Signature, ingredients: Iterable[bytes]) -> str:
    key = hashlib.sha256(b"\0".join((_toolchain(), repr(signature).encode(), *ingredients)))
    return f"{function.__name__}-{key.hexdigest()[:24]}.kernel"


def _folders() -> list[Path]:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    usual = [_HERE / "__pycache__"]
    if Path(home).is_absolute():  # without a home, code would be loaded from the working folder
        usual.append(Path(home, "numba", "sortal"))
    return [Path(named, "sortal"), *usual] if (named := os.getenv("NUMBA_CACHE_DIR")) else usual


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return True
    return False


def cache_folder() -> Path | None:
    """Returns the folder for what is compiled now, if any can be written."""
    return next(filter(_is_writable, _folders()), None)


def read(name: str) -> Code | None:
    """Looks in `cache_folder`, and first in the read-only ones before it, as containers have."""
    for folder in _folders():
        with suppress(OSError):
            kept = (folder / name).read_bytes()
            if kept[:4] == _checksum(name, kept[4:]):  # damaged code would crash the process
                symbols, _, content = kept[4:].partition(b"\n")
                return Code(symbols.decode().split(), content)
        if _is_writable(folder):
            break
    return None


def write(name: str, code: Code) -> None:
    if folder := cache_folder():
        content = " ".join(code.symbols).encode() + b"\n" + code.content
        partial = folder / f"{name}.{os.urandom(8).hex()}"
        try:
            partial.write_bytes(_checksum(name, content) + content)
            partial.replace(folder / name)
        finally:
            partial.unlink(missing_ok=True)


def _checksum(name: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(name.encode())).to_bytes(4)


class _Method(ctypes.Structure):  # PyMethodDef
    _fields_ = tuple((name, ctypes.c_void_p) for name in ("name", "function", "flags", "doc"))


_NAME = ctypes.create_string_buffer(b"kernel")
_Binder = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)


def loaded(code: Code, classes: tuple[type, ...]) -> Callable[[Any], Any]:
    """Returns the code as a built-in function of a tuple of arguments that have these classes."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    for symbol in code.symbols:
        if address := _address(symbol):
            llvm.add_symbol(symbol, address)
        elif not llvm.address_of_symbol(symbol):  # LLVM would end the process
            raise LookupError(symbol)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.content))
    engine.finalize_object()
    method = _Method(ctypes.addressof(_NAME), engine.get_function_address(ENTRY), _ONE_ARGUMENT)
    _alive.append((engine, method))
    bind = _Binder(("PyCFunction_NewEx", ctypes.pythonapi))
    entry: Callable[[Any], Any] = bind(ctypes.addressof(method), classes, None)
    return entry


def _address(symbol: str) -> int | None:
    """Returns the address that numba gives a symbol, unless it leaves that to the system."""
    prefix, _, name = symbol.partition("_")
    if prefix == "PyExc":
        return id(getattr(builtins, name))
    if prefix == "NRT":
        return int(_allocator().c_helpers[name])
    return int(_from_numba("_helperlib").c_helpers[name]) if prefix == "numba" else None


@functools.cache
def _allocator() -> Any:
    runtime = _from_numba("core.runtime._nrt_python")
    if "numba" not in sys.modules:  # its import does the same, perhaps while a kernel runs
        runtime.memsys_use_cpython_allocator()
    return runtime
