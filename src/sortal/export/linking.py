"""Makes a module that imports nothing from a compiled object and a model's data.

A lone object needs no relocation. It only imports its memory, its stack pointer and perhaps a
table, and those keep their numbers when the module defines them instead.
"""

from __future__ import annotations

from sortal.errors import SortalError
from sortal.export.layout import STACK_END

VERSION = 1
MOST_BYTES = (1 << 31) - (1 << 16)  # of memory, so that no host takes an address for negative
_HEADER = b"\0asm\1\0\0\0"
_IMPORTS, _TABLES, _MEMORY, _GLOBALS, _EXPORTS, _DATA, _DATA_COUNT = 2, 4, 5, 6, 7, 11, 12
_ORDER = (1, 3, _TABLES, _MEMORY, _GLOBALS, _EXPORTS, 9, _DATA_COUNT, 10, _DATA)
_OWN = b"__linear_memory", b"__stack_pointer", b"__indirect_function_table"
_PAGE = 1 << 16


def linked(code: bytes, data: bytes, used: int) -> bytes:
    """`data` goes at `STACK_END`, and the memory starts with at least `used` bytes."""
    if used > MOST_BYTES // 2:
        raise SortalError(
            f"This model needs {used / 1e6:,.0f} MB of memory, which is too much for WebAssembly. "
            "Train a smaller one, with --max-size."
        )
    sections = _sections(code)
    imported = sections[_IMPORTS]
    if imported[0] != sum(name in imported for name in _OWN):  # such as a function of the C library
        raise SortalError("This version of numba compiles code that sortal cannot export.")
    stack_end = b"\x41" + _number(STACK_END) + b"\x0b"  # a constant expression
    sections[_TABLES] = b"\1\x70\0" + _number(64)
    sections[_MEMORY] = b"\1\0" + _number(used // _PAGE + 1)
    sections[_GLOBALS] = b"\1\x7f\1" + stack_end
    sections[_EXPORTS] = _with_entry(sections[_EXPORTS], b"\6memory\2\0")
    segment = b"\0" + stack_end + _number(len(data)) + data
    sections[_DATA] = _with_entry(sections.get(_DATA, b"\0"), segment)
    sections[_DATA_COUNT] = _number(_read_number(sections[_DATA], 0)[0])
    kept = (kind for kind in _ORDER if kind in sections)
    return _HEADER + b"".join(bytes([k]) + _number(len(sections[k])) + sections[k] for k in kept)


def _sections(code: bytes) -> dict[int, bytes]:
    sections, at = {}, len(_HEADER)
    while at < len(code):
        size, start = _read_number(code, at + 1)
        sections[code[at]], at = code[start : start + size], start + size
    return sections


def _with_entry(section: bytes, entry: bytes) -> bytes:
    count, start = _read_number(section, 0)
    return _number(count + 1) + section[start:] + entry


def _number(value: int) -> bytes:
    """Returns LEB128 in five bytes, which reads the same signed and unsigned."""
    return bytes(value >> 7 * place & 0x7F | 0x80 * (place < 4) for place in range(5))


def _read_number(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if data[at - 1] < 0x80:
            return value, at
