"""Explicit SIMD vectors for numba, so that speed and summation order never hang on a heuristic.

Offsets count elements from the start of a contiguous array, and nothing is bounds-checked.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

CONTRACT = ("contract",)
"""Lets LLVM fuse a multiply with an add, and nothing else."""


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """The given lanes of two vectors laid end to end."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, mask)


def splat(builder: Any, scalar: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, 1), None)
    single = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return pick(builder, single, single, [0] * width)


def fold(builder: Any, vector: Any, width: int) -> Any:
    """Add a vector's halves together until `width` lanes are left."""
    while (count := vector.type.count) > width:
        low = pick(builder, vector, vector, range(count // 2))
        high = pick(builder, vector, vector, range(count // 2, count))
        vector = builder.fadd(low, high, flags=CONTRACT)
    return vector


def lane_sum(builder: Any, vector: Any) -> Any:
    return builder.extract_element(fold(builder, vector, 1), ir.IntType(32)(0))


def vector_pointer(builder: Any, data: Any, offset: Any, width: int) -> Any:
    pointer = builder.gep(data, [offset], inbounds=True)
    return builder.bitcast(pointer, ir.VectorType(data.type.pointee, width).as_pointer())


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = _data(context, builder, array, args[0])
        return builder.load(vector_pointer(builder, data, args[1], width.literal_value), align=4)

    return Vector(array.dtype, width.literal_value)(array, types.intp, width), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = _data(context, builder, array, args[0])
        builder.store(args[2], vector_pointer(builder, data, args[1], vector.width), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def broadcast(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    """One element of an array, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.gep(_data(context, builder, array, args[0]), [args[1]], inbounds=True)
        return splat(builder, builder.load(pointer), width.literal_value)

    return Vector(array.dtype, width.literal_value)(array, types.intp, width), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return lane_sum(builder, args[0])

    return vector.dtype(vector), emit


@intrinsic
def eight_dots(typing: Any, left: Any, right: Any, left_at: Any, right_at: Any, first: Any) -> Any:
    """Lane k is the dot product of the eight numbers at left_at[first + k] and right_at[...].

    Reducing eight products together takes a third of the shuffles of reducing them one by one.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = [_data(context, builder, *pair) for pair in zip(signature.args[:4], args)]  # noqa: B905

        def row(side: int, lane: int) -> Any:
            position = builder.add(args[4], args[4].type(lane))
            offset = builder.load(builder.gep(data[2 + side], [position], inbounds=True))
            offset = builder.zext(offset, args[4].type)
            return builder.load(vector_pointer(builder, data[side], offset, 8), align=4)

        sums = [builder.fmul(row(0, lane), row(1, lane)) for lane in range(8)]
        pairs = ([0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15])
        halves = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
        for low, high in (pairs, pairs, halves):
            sums = [
                builder.fadd(pick(builder, a, b, low), pick(builder, a, b, high))
                for a, b in zip(sums[::2], sums[1::2], strict=True)
            ]
        return sums[0]

    return Vector(left.dtype, 8)(left, right, left_at, right_at, types.intp), emit


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=CONTRACT)

        return left(left, right), emit

    @overload(operation, inline="always")
    def for_vectors(left, right):  # type: ignore[no-untyped-def]  # numba compares annotations
        if isinstance(left, Vector) and left == right:
            return lambda left, right: apply(left, right)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
