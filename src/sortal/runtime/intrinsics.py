"""Writes in LLVM's own terms what numba cannot say. Kernels import these through `lanes`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        self.llvm = ir.VectorType(_FLOAT, width)
        super().__init__(name=f"lanes{width}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, lanes.llvm)


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return left if isinstance(left, _LanesType) and left == right else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])

    type_callable(function)(lambda context: typer)
    lower_builtin(function, _LanesType, _LanesType)(emit)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """Returns the address of a contiguous array (argument 1) at a flat index (argument 2)."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _is_floats(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


@intrinsic(prefer_literal=True)
def zeros(typing: Any, width: Any) -> Any:
    """Returns a vector of zeros. `width` must be a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = _LanesType(width.literal_value)
    return lanes(width), lambda *_: ir.Constant(lanes.llvm, None)


@intrinsic
def spread(typing: Any, number: Any, like: Any) -> Any:
    """Broadcasts the number to every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = context.cast(builder, args[0], number, types.float32)
        first = builder.insert_element(ir.Constant(like.llvm, None), value, _INT(0))
        lane_zero = ir.Constant(ir.VectorType(_INT, like.width), None)
        return builder.shuffle_vector(first, first, lane_zero)

    return like(number, like), emit


@intrinsic
def load(typing: Any, array: Any, index: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, like.llvm), align=4)

    return (like(array, index, like), emit) if _is_floats(array) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, lanes.llvm), align=4)

    return (types.void(array, index, lanes), emit) if _is_floats(array) else None


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return left(left, right), emit


@intrinsic
def differ(typing: Any, left: Any, right: Any) -> Any:
    """Returns whether any lane differs."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("!=", *args), ir.IntType(left.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(left, right), emit


@intrinsic
def width_of(typing: Any, lanes: Any) -> Any:
    return types.intp(lanes), lambda context, *_: context.get_constant(types.intp, lanes.width)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Starts to fetch an element from memory. An index out of range does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        shape = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=shape)
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # read, keep close, data

    return types.void(array, index), emit


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """Sums the lanes pairwise, by halves."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, width = args[0], lanes.width
        while width := width // 2:
            picks = (
                ir.Constant(ir.VectorType(_INT, width), [*range(n, n + width)]) for n in (0, width)
            )
            value = builder.fadd(*(builder.shuffle_vector(value, value, pick) for pick in picks))
        return builder.extract_element(value, _INT(0))

    return types.float32(lanes), emit


@intrinsic
def above(typing: Any, left: Any, right: Any) -> Any:
    """Returns 1 in the lanes where the left is greater, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.uitofp(builder.fcmp_ordered(">", *args), left.llvm)

    return left(left, right), emit


@intrinsic
def square_root(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape, name = ir.FunctionType(lanes.llvm, [lanes.llvm]), f"llvm.sqrt.v{lanes.width}f32"
        return builder.call(builder.module.declare_intrinsic(name, fnty=shape), args)

    return lanes(lanes), emit


@intrinsic
def power_of_two(typing: Any, lanes: Any) -> Any:
    """Raises 2 to the power of whole numbers from -126 to 127."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = ir.VectorType(_INT, lanes.width)
        biased = builder.add(builder.fptosi(args[0], whole), whole(127))
        return builder.bitcast(builder.shl(biased, whole(23)), lanes.llvm)

    return lanes(lanes), emit


@intrinsic
def exponent_of(typing: Any, lanes: Any) -> Any:
    """Returns the base-2 logarithm of positive numbers, rounded down."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = ir.VectorType(_INT, lanes.width)
        biased = builder.lshr(builder.bitcast(args[0], whole), whole(23))
        return builder.sitofp(builder.sub(biased, whole(127)), lanes.llvm)

    return lanes(lanes), emit


_WORD, _BYTE = ir.IntType(64), ir.IntType(8)
_DEFINED = ir.IntType(1)(0)  # tells LLVM that the bits may all be 0


def _each(builder: Any, value: Any, width: int) -> Any:
    """Returns a vector with an integer in every lane."""
    empty, lane_zero = (ir.VectorType(own, width)(None) for own in (value.type, _INT))
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT(0)), empty, lane_zero)


@intrinsic
def eight_bytes(typing: Any, data: Any, index: Any) -> Any:
    """Reads eight bytes as one number, of which the first is the lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _WORD), align=1)

    return types.uint64(data, index), emit


@intrinsic
def bytes_between(typing: Any, data: Any, index: Any, low: Any, high: Any) -> Any:
    """Reads 64 bytes, and sets a bit for each that is from `low` to `high`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, ir.VectorType(_BYTE, 64))
        first, last = (_each(builder, builder.trunc(own, _BYTE), 64) for own in args[2:])
        past = builder.sub(builder.load(address, align=1), first)
        return builder.bitcast(builder.icmp_unsigned("<=", past, builder.sub(last, first)), _WORD)

    return types.uint64(data, index, types.int64, types.int64), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Returns the place of the lowest bit that is set, or 64 if none is."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.cttz(*args, _DEFINED)


@intrinsic
def bit_length(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(_WORD(64), builder.ctlz(*args, _DEFINED))

    return types.int64(types.uint64), emit
