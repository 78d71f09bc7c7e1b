"""Explicit SIMD vectors for numba, so that speed and summation order never hang on a heuristic.

Offsets count elements from the start of a contiguous array, and nothing is bounds-checked.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context as TypingContext
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type Intrinsic = tuple[Signature, Callable[..., ir.Value | None]]
"""What numba asks of an intrinsic: its signature, and the function that emits its code."""

type Simd = Any
"""A `Vector` as compiled code holds it. Python never does."""

CONTRACT = ("contract",)
"""Lets LLVM fuse a multiply with an add, and nothing else."""


class Vector(types.Type):
    def __init__(self, dtype: types.Number, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def pick(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Sequence[int]
) -> ir.Value:
    """The given lanes of two vectors laid end to end."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, mask)


def splat(builder: ir.IRBuilder, scalar: ir.Value, width: int) -> ir.Value:
    empty = ir.Constant(ir.VectorType(scalar.type, 1), None)
    single = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return pick(builder, single, single, [0] * width)


def fold(builder: ir.IRBuilder, vector: ir.Value, width: int) -> ir.Value:
    """Add a vector's halves together until `width` lanes are left."""
    while (count := vector.type.count) > width:
        low = pick(builder, vector, vector, range(count // 2))
        high = pick(builder, vector, vector, range(count // 2, count))
        vector = builder.fadd(low, high, flags=CONTRACT)
    return vector


def lane_sum(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    return builder.extract_element(fold(builder, vector, 1), ir.IntType(32)(0))


def vector_pointer(
    builder: ir.IRBuilder, start: ir.Value, offset: ir.Value, width: int
) -> ir.Value:
    pointer = builder.gep(start, [offset], inbounds=True)
    return builder.bitcast(pointer, ir.VectorType(start.type.pointee, width).as_pointer())


def data(
    context: BaseContext, builder: ir.IRBuilder, array_type: types.Array, array: ir.Value
) -> ir.Value:
    return context.make_array(array_type)(context, builder, array).data


@intrinsic(prefer_literal=True)
def load(
    typing: TypingContext, array: types.Array, offset: types.Integer, width: types.IntegerLiteral
) -> Intrinsic:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        start = data(context, builder, array, args[0])
        return builder.load(vector_pointer(builder, start, args[1], width.literal_value), align=4)

    return Vector(array.dtype, width.literal_value)(array, types.intp, width), emit


@intrinsic
def store(
    typing: TypingContext, array: types.Array, offset: types.Integer, vector: Vector
) -> Intrinsic:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        start = data(context, builder, array, args[0])
        builder.store(args[2], vector_pointer(builder, start, args[1], vector.width), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def broadcast(
    typing: TypingContext, array: types.Array, offset: types.Integer, width: types.IntegerLiteral
) -> Intrinsic:
    """One element of an array, in every lane."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        pointer = builder.gep(data(context, builder, array, args[0]), [args[1]], inbounds=True)
        return splat(builder, builder.load(pointer), width.literal_value)

    return Vector(array.dtype, width.literal_value)(array, types.intp, width), emit


@intrinsic
def total(typing: TypingContext, vector: Vector) -> Intrinsic:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return lane_sum(builder, args[0])

    return vector.dtype(vector), emit


@intrinsic
def widened(typing: TypingContext, vector: Vector) -> Intrinsic:
    """In double precision."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.fpext(args[0], ir.VectorType(ir.DoubleType(), vector.width))

    return Vector(types.float64, vector.width)(vector), emit


@intrinsic(prefer_literal=True)
def zeros(typing: TypingContext, array: types.Array, width: types.IntegerLiteral) -> Intrinsic:
    """Of an array's type."""
    vector = Vector(array.dtype, width.literal_value)
    return vector(array, width), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def fetch(typing: TypingContext, table: types.Array, offset: types.Integer) -> Intrinsic:
    """An element of an unsigned array, as an index."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return _fetch(builder, data(context, builder, table, args[0]), args[1])

    return types.intp(table, types.intp), emit


def _fetch(builder: ir.IRBuilder, start: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.zext(builder.load(builder.gep(start, [offset], inbounds=True)), offset.type)


@intrinsic
def aligned(typing: TypingContext, array: types.Array) -> Intrinsic:
    """The same memory from its first whole cache line, only for the functions here."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        view, word = context.make_array(array)(context, builder, args[0]), ir.IntType(64)
        address = builder.and_(builder.add(builder.ptrtoint(view.data, word), word(63)), word(-64))
        view.data = builder.inttoptr(address, view.data.type)
        context.nrt.incref(builder, array, args[0])
        return view._getvalue()

    return array(array), emit


@intrinsic
def add_products(typing: TypingContext, sums: Vector, left: Vector, right: Vector) -> Intrinsic:
    """Add the products of two wide vectors to a narrow one, a piece at a time."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        result = args[0]
        for first in range(0, left.width, sums.width):
            a, b = (pick(builder, v, v, range(first, first + sums.width)) for v in args[1:])
            result = builder.fadd(result, builder.fmul(a, b, flags=CONTRACT), flags=CONTRACT)
        return result

    return sums(sums, left, right), emit


@intrinsic
def transpose(
    typing: TypingContext,
    source: types.Array,
    start: types.Integer,
    stride: types.Integer,
    target: types.Array,
    corner: types.Integer,
    spacing: types.Integer,
) -> Intrinsic:
    """Copy an 8 x 8 square with rows `stride` apart to one with columns `spacing` apart."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        def row(at: int, k: int) -> ir.Value:
            offset = builder.add(args[at + 1], builder.mul(args[at + 2], args[at + 2].type(k)))
            return vector_pointer(
                builder, data(context, builder, signature.args[at], args[at]), offset, 8
            )

        rows = [builder.load(row(0, k), align=4) for k in range(8)]
        for span in (1, 2, 4):  # Swap the off-diagonal parts of ever larger squares.
            low = [k + 8 - span if k & span else k for k in range(8)]
            for k in (k for k in range(8) if not k & span):
                pair = rows[k], rows[k + span]
                rows[k] = pick(builder, pair[0], pair[1], low)
                rows[k + span] = pick(builder, pair[0], pair[1], [lane + span for lane in low])
        for k in range(8):
            builder.store(rows[k], row(3, k), align=4)

    index = types.intp
    return types.void(source, index, index, target, index, index), emit


@intrinsic
def eight_dots(
    typing: TypingContext,
    left: types.Array,
    right: types.Array,
    left_at: types.Array,
    right_at: types.Array,
    lefts: types.Integer,
    rights: types.Integer,
    first: types.Integer,
) -> Intrinsic:
    """Lane k is the dot product of the eight numbers at lefts + left_at[first + k] and rights + ...

    Reducing eight products together takes a third of the shuffles of reducing them one by one.
    """

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        starts = [data(context, builder, *pair) for pair in zip(signature.args[:4], args)]  # noqa: B905

        def row(side: int, lane: int) -> ir.Value:
            offset = _fetch(builder, starts[2 + side], builder.add(args[6], args[6].type(lane)))
            start = builder.gep(starts[side], [args[4 + side]], inbounds=True)
            return builder.load(vector_pointer(builder, start, offset, 8), align=4)

        sums = [builder.fmul(row(0, lane), row(1, lane)) for lane in range(8)]
        pairs = ([0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15])
        halves = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
        for low, high in (pairs, pairs, halves):
            sums = [
                builder.fadd(pick(builder, a, b, low), pick(builder, a, b, high))
                for a, b in zip(sums[::2], sums[1::2], strict=True)
            ]
        return sums[0]

    return Vector(left.dtype, 8)(left, right, left_at, right_at, *[types.intp] * 3), emit


@intrinsic(prefer_literal=True)
def fill(typing: TypingContext, number: types.Number, width: types.IntegerLiteral) -> Intrinsic:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return splat(builder, args[0], width.literal_value)

    return Vector(number, width.literal_value)(number, width), emit


def greater(left: Simd, right: Simd) -> Simd:
    """Lane by lane, in compiled code."""


def lesser(left: Simd, right: Simd) -> Simd:
    """Lane by lane, in compiled code."""


def _define(operation: Callable[..., object], emit: Callable[..., ir.Value]) -> None:
    @type_callable(operation)
    def typing(context: TypingContext) -> Callable[..., Vector | None]:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    lower_builtin(operation, Vector, Vector)(lambda context, builder, _, args: emit(builder, *args))


_define(operator.add, partial(ir.IRBuilder.fadd, flags=CONTRACT))
_define(operator.sub, partial(ir.IRBuilder.fsub, flags=CONTRACT))
_define(operator.mul, partial(ir.IRBuilder.fmul, flags=CONTRACT))
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.lt, lambda to, a, b: to.uitofp(to.fcmp_ordered("<", a, b), a.type))  # 1 or 0
_define(greater, lambda to, a, b: to.select(to.fcmp_ordered(">", a, b), a, b))
_define(lesser, lambda to, a, b: to.select(to.fcmp_ordered("<", a, b), a, b))
