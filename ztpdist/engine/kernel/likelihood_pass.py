"""The middle pass over a block: rates in, derivatives out.

It is compiled apart from the layout kernels and called by address, so a new likelihood costs
a few milliseconds of compiling and the kernels none.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.base import BaseContext
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import Context as TypingContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from ztpdist.data.counts import Counts
from ztpdist.engine.kernel.compiling import CPU, FEATURES, REGISTER_BYTES
from ztpdist.engine.kernel.simd import Intrinsic, data, fold, lane_sum, splat, vector_pointer
from ztpdist.engine.kernel.tracing import Lanes
from ztpdist.model.likelihoods import RATE_SHIFT, Likelihood
from ztpdist.model.special import Values

UNUSED = -1
"""What stands for such a cell among a block's counts. A trusted count x stands as -2 - x."""

VALUE, RATE_SUM, BY_PARAMETERS = 0, 1, 2
"""Positions in its sums. The sum of the rates is only kept by a pass that is `less_rates`."""

VECTOR_BYTES = 4 * REGISTER_BYTES  # Independent chains hide the latency of the series.

_INDEX, _DOUBLE = ir.IntType(64), ir.DoubleType()


class Variant(NamedTuple):
    """What a pass is compiled for.

    Attributes:
        dtype: Of the rates, the exposures and the arithmetic.
        storage: The type of the counts.
        less_rates: The derivatives are those of the likelihood less the sum of the rates, which
            the caller adds back for all cells at once.
        valued: Whether to sum the value, whose logarithms cost more than the derivatives do.
        by_cell: Each rate gives way to its cell's value, not its derivative.
    """

    likelihood: Likelihood
    dtype: type
    storage: type
    exposed: bool
    trusting: bool
    less_rates: bool
    valued: bool
    by_cell: bool = False


@global_compiler_lock  # Outside the cache, or a thread could be handed code that is then freed.
@cache
def likelihood_pass(variant: Variant) -> tuple[int, binding.ExecutionEngine]:
    """The address of `void(rates, counts, exposure, first, cells, parameters, sums)`, and what
    holds its code."""
    real, stored = (_element(dtype).as_pointer() for dtype in (variant.dtype, variant.storage))
    doubles = _DOUBLE.as_pointer()
    signature = ir.FunctionType(
        ir.VoidType(), [real, stored, real, _INDEX, _INDEX, doubles, doubles]
    )
    module = ir.Module()
    _emit(ir.Function(module, signature, "run"), variant)
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(CPU, FEATURES, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    return engine.get_function_address("run"), engine


def cell_losses(
    likelihood: Likelihood, rates: np.ndarray, cells: Counts, parameters: Sequence[float]
) -> np.ndarray:
    """`Likelihood.negative_log` at the shifted rates, ten times as fast."""
    size, trusting = len(rates), cells.trusted is not None
    block = np.ones((2, size + VECTOR_BYTES))
    block[:, :size] = rates, encoded(cells)
    variant = Variant(likelihood, np.float64, np.float64, False, trusting, False, False, True)
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 7)(likelihood_pass(variant)[0])
    settings = np.array(parameters, float)
    run(block[0].ctypes.data, block[1].ctypes.data, 0, 0, size, settings.ctypes.data, 0)
    return block[0, :size] + likelihood.constant(cells.values, *parameters)


def encoded(cells: Counts) -> np.ndarray:
    """The listed counts as a pass takes them."""
    values, unknown = cells.values, np.isnan(cells.values)
    codes = values if cells.trusted is None else np.where(cells.trusted, -2 - values, values)
    return np.where(unknown, UNUSED, codes) if unknown.any() else codes


def _element(dtype: type) -> ir.Type:
    reals: dict[type, ir.Type] = {np.float32: ir.FloatType(), np.float64: _DOUBLE}
    return reals.get(dtype) or ir.IntType(8 * np.dtype(dtype).itemsize)


def _emit(function: ir.Function, variant: Variant) -> None:
    rates, counts, exposures, first, cells, settings, sums = function.args
    entry, loop, end = (function.append_basic_block() for _ in range(3))
    builder, width = ir.IRBuilder(entry), VECTOR_BYTES // np.dtype(variant.dtype).itemsize
    real, wide = ir.VectorType(rates.type.pointee, width), ir.VectorType(_DOUBLE, width // 4)

    def setting(position: int) -> Lanes:
        number = builder.load(builder.gep(settings, [_INDEX(position)]))
        return Lanes(builder, splat(builder, builder.fptrunc(number, real.element), width))

    def load(source: ir.Value, offset: ir.Value) -> Lanes:
        lanes = builder.load(vector_pointer(builder, source, offset, width), align=1)
        whole = isinstance(lanes.type.element, ir.IntType)
        return Lanes(builder, (builder.sitofp if whole else builder.fpext)(lanes, real))

    parameters = [setting(k) for k in range(len(variant.likelihood.parameters))]
    builder.branch(loop)
    builder.position_at_end(loop)
    at = builder.phi(_INDEX)
    running = [builder.phi(wide) for _ in range(BY_PARAMETERS + len(parameters))]
    cell = builder.add(first, at)
    exposure = load(exposures, cell) if variant.exposed else None
    derivative, addends = _terms(variant, load(rates, at), load(counts, cell), exposure, parameters)
    builder.store(derivative.value, vector_pointer(builder, rates, at, width), align=4)

    totals = list(running)
    for position, lanes in addends.items():
        # Sums are float64 at either precision, or rounding would drown the last iterations.
        part = builder.fpext(fold(builder, lanes.value, wide.count), wide)
        totals[position] = builder.fadd(running[position], part)
    following = builder.add(at, _INDEX(width))
    for phi, later in zip([at, *running], [following, *totals], strict=True):
        phi.add_incoming(ir.Constant(phi.type, None), entry)
        phi.add_incoming(later, loop)
    builder.cbranch(builder.icmp_signed("<", following, cells), loop, end)

    builder.position_at_end(end)
    for position in addends:
        target = builder.gep(sums, [_INDEX(position)])
        builder.store(
            builder.fadd(builder.load(target), lane_sum(builder, totals[position])), target
        )
    builder.ret_void()


def _terms(
    variant: Variant, model: Values, code: Values, exposure: Values, parameters: list[Lanes]
) -> tuple[Values, dict[int, Values]]:
    """The derivative by the model's rate, and what to add to each of the sums."""
    unused, count = code == UNUSED, np.maximum(code, 0)
    if variant.trusting:
        count = np.maximum(count, -2 - code)
    rate = model if exposure is None else model * exposure
    terms = variant.likelihood.terms(rate + RATE_SHIFT, count, code > UNUSED, *parameters)
    derivative = np.where(
        unused, 0, terms.by_rate if exposure is None else terms.by_rate * exposure
    )
    if variant.by_cell:
        return terms.value, {}
    addends = dict(enumerate(terms.by_parameters, BY_PARAMETERS))
    addends |= {VALUE: terms.value} if variant.valued else {}
    addends = {position: np.where(unused, 0, lanes) for position, lanes in addends.items()}
    if variant.less_rates:
        return derivative - 1, addends | {RATE_SUM: model}
    return derivative, addends


@intrinsic
def run_pass(
    typing: TypingContext,
    addresses: types.UniTuple,
    rates: types.Array,
    offset: types.Integer,
    first: types.Integer,
    cells: types.Integer,
    settings: types.Array,
    sums: types.Array,
) -> Intrinsic:
    """Call a pass on `cells` rates from `offset`, whose counts and exposures start at `first`.

    The `addresses` are those of the pass, the counts and the exposures.
    """

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        address, *stored = (builder.extract_value(args[0], k) for k in range(3))
        block, *rest = (data(context, builder, signature.args[k], args[k]) for k in (1, 5, 6))
        values = [builder.gep(block, [args[2]]), *stored, args[3], args[4], *rest]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(address, function.as_pointer()), values)

    return types.void(addresses, rates, *[types.intp] * 3, settings, sums), emit
