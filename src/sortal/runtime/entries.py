"""Writes the function through which Python calls a kernel.

It checks the arguments' types and reads arrays straight from NumPy's structures. numba's own
needs its dispatcher for the first, and allocates a record for each array.
"""

import importlib
import itertools
import sys
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from sortal.runtime.machine_code import ENTRY
from sortal.runtime.signatures import Signature

_BYTE, _INT, _WORD, _POINTER = ir.IntType(8), ir.IntType(32), ir.IntType(64), cgutils.voidptr_t
_PYTHON = {"truth": types.boolean, "int": types.int64, "float": types.float64}

# Offsets in Python's objects, in NumPy's arrays and in its dtypes, which their ABIs fix.
_BODY, _ITEMS = object.__basicsize__, tuple.__basicsize__
_CLASS = _BODY - 8
_DATA, _NDIM, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS = range(_BODY, _BODY + 56, 8)
_BYTE_ORDER = _BODY + 10
_CONTIGUOUS, _WRITEABLE = 0x1, 0x400
_SWAPPED = ord(">" if sys.byteorder == "little" else "<")


def numba_type(signature: Signature) -> Any:
    if signature is None:
        return types.none
    if isinstance(signature, list):
        return types.BaseTuple.from_types(list(map(numba_type, signature)))
    if isinstance(signature, dict):
        module, name, *_ = next(iter(signature)).split()
        kind = getattr(importlib.import_module(module), name)
        return types.BaseTuple.from_types(list(map(numba_type, _items(signature))), kind)
    name, *array = signature.split()
    number = _PYTHON.get(name) or numba.from_dtype(np.dtype(name))
    return types.Array(number, int(array[0]), array[1], len(array) > 2) if array else number


def _items(signature: Signature) -> Any:
    return next(iter(signature.values())) if isinstance(signature, dict) else signature


def entry_module(result: Any, signature: Signature) -> Any:
    """Returns the entry for a compiled kernel. It is bound to ndarray and `classes_in`."""
    context, returned, taken = result.target_context, result.fndesc.restype, result.fndesc.argtypes
    module = context.create_module(ENTRY)
    function = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER, _POINTER]), ENTRY)
    converter = _Converter(context, function)
    builder, python = converter.builder, converter.python
    arguments = converter.items(function.args[1], signature)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, python.err_occurred())):
        builder.ret(python.get_null_object())  # an int was too large

    kernel = context.declare_function(module, result.fndesc)
    state = python.save_thread()
    status, value = context.call_conv.call_function(
        builder, kernel, returned, taken, arguments, attrs=("noinline",)
    )
    python.restore_thread(state)
    with builder.if_then(status.is_ok, likely=True):
        with builder.if_then(status.is_none):
            python.return_none()
        builder.ret(converter.boxed(value, getattr(returned, "type", returned)))
    context.call_conv.raise_error(builder, python, status)
    builder.ret(python.get_null_object())
    return module


class _Converter:
    """Emits code that converts values, and that returns NotImplemented if one has another type."""

    def __init__(self, context: Any, function: Any) -> None:
        self._context, self._classes, self._places = context, function.args[0], itertools.count(1)
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.python = context.get_python_api(self.builder)
        self._decline = function.append_basic_block()
        with self.builder.goto_block(self._decline):
            declined = self.python.get_c_object("_Py_NotImplementedStruct")
            self.python.incref(declined)
            self.builder.ret(declined)

    def items(self, source: Any, signature: Signature) -> list[Any]:
        self._expect_class(source, _CLASS)
        self._expect(self._field(source, _BODY, _WORD), _WORD(len(signature)))
        places = enumerate(signature)
        return [self._value(self._field(source, _ITEMS + 8 * at), own) for at, own in places]

    def _value(self, source: Any, signature: Signature) -> Any:
        context, builder, kind = self._context, self.builder, numba_type(signature)
        if isinstance(kind, types.BaseTuple):
            return context.make_tuple(builder, kind, self.items(source, _items(signature)))
        self._expect_class(source, _CLASS)
        if isinstance(kind, types.Array):
            return self._array(source, kind)
        if signature is None:
            return context.get_dummy_value()
        if signature in ("int", "truth"):
            return builder.trunc(self.python.long_as_longlong(source), context.get_value_type(kind))
        stored = self._field(source, _BODY, context.get_data_type(kind))
        return context.data_model_manager[kind].from_data(builder, stored)

    def _array(self, source: Any, kind: Any) -> Any:
        context, builder, dtype = self._context, self.builder, self._field(source, _DTYPE)
        self._expect_class(dtype, _BODY)
        self._expect(self._field(dtype, _BYTE_ORDER, _BYTE), _BYTE(_SWAPPED), "!=")
        self._expect(self._field(source, _NDIM, _INT), _INT(kind.ndim))
        flags = builder.and_(self._field(source, _FLAGS, _INT), _INT(_CONTIGUOUS | _WRITEABLE))
        self._expect(flags, _INT(_CONTIGUOUS * (kind.layout == "C") + _WRITEABLE * kind.mutable))

        sizes, item = ir.ArrayType(_WORD, kind.ndim), context.get_data_type(kind.dtype)
        shape, strides = (
            self._field(self._field(source, at), 0, sizes) for at in (_SHAPE, _STRIDES)
        )
        count = _WORD(1)
        for length in cgutils.unpack_tuple(builder, shape):
            count = builder.mul(count, length)
        data = self._field(source, _DATA, item.as_pointer())
        size = _WORD(context.get_abi_sizeof(item))
        # The caller keeps the array alive, so its record of references stays null.
        array, model = context.get_constant_null(kind), context.data_model_manager[kind]
        names = "nitems", "itemsize", "data", "shape", "strides"
        for name, value in zip(names, (count, size, data, shape, strides), strict=True):
            array = model.set(builder, array, value, name)
        return array

    def boxed(self, value: Any, kind: Any) -> Any:
        """Returns a result as Python's object. An array is copied, and the original is freed."""
        context, builder = self._context, self.builder
        if isinstance(kind, types.BaseTuple):
            items = map(self.boxed, cgutils.unpack_tuple(builder, value, len(kind)), kind)
            return self._call("Py_BuildValue", 1, self._text(f"({'N' * len(kind)})"), *items)
        if not isinstance(kind, types.Array):
            return self.python.from_native_value(kind, value)
        assert kind.layout == "C"
        array = context.make_array(kind)(context, builder, value)
        shape = self.boxed(array.shape, types.UniTuple(types.intp, kind.ndim))
        data, size = (
            builder.bitcast(array.data, _POINTER),
            builder.mul(array.nitems, array.itemsize),
        )
        content = self._call("PyByteArray_FromStringAndSize", 2, data, size)
        if context.enable_nrt:
            context.nrt.decref(builder, kind, value)
        parts = self._text("NsN"), shape, self._text(str(kind.dtype)), content
        return self._call("PyObject_CallFunction", 2, self._field(self._classes, _ITEMS), *parts)

    def _call(self, name: str, fixed: int, *values: Any) -> Any:
        """Calls a function of Python's, which may take more values than its fixed ones."""
        shape = ir.FunctionType(_POINTER, [own.type for own in values[:fixed]], len(values) > fixed)
        function = cgutils.get_or_insert_function(self.builder.module, shape, name)
        return self.builder.call(function, values)

    def _text(self, text: str) -> Any:
        return self._context.insert_const_string(self.builder.module, text)

    def _field(self, source: Any, offset: int, kind: Any = _POINTER) -> Any:
        address = self.builder.gep(source, [_WORD(offset)])
        return self.builder.load(self.builder.bitcast(address, kind.as_pointer()))

    def _expect_class(self, source: Any, offset: int) -> None:
        expected = self._field(self._classes, _ITEMS + 8 * next(self._places))
        self._expect(self._field(source, offset), expected)

    def _expect(self, left: Any, right: Any, relation: str = "==") -> None:
        onward = self.builder.append_basic_block()
        holds = self.builder.icmp_unsigned(relation, left, right)
        self.builder.cbranch(holds, onward, self._decline)
        self.builder.position_at_end(onward)
