"""The middle pass over a block: rates in, derivatives out.

It is compiled apart from the layout kernels and called by address, so a new likelihood costs
one small compilation and the kernels none.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ztpdist.engine.kernel.simd import fold, lane_sum, splat, vector_pointer
from ztpdist.engine.kernel.tracing import Lanes
from ztpdist.model.likelihoods import RATE_SHIFT, Likelihood

UNUSED = np.nan
"""What stands for such a cell among a block's counts. A trusted count x stands as -1 - x."""

VALUE, RATE_SUM, BY_PARAMETERS = 0, 1, 2
"""Positions in its sums. The sum of the rates is only kept by a pass that is `less_rates`."""

VECTOR_BYTES = 256  # Eight AVX2 registers: independent chains hide the latency of the series.


@cache
def likelihood_pass(
    likelihood: Likelihood, dtype: type, exposed: bool, trusting: bool, less_rates: bool
) -> Any:
    """Compile `void(rates, counts, exposure, cells, settings, sums)`.

    `settings` are the likelihood's parameters. With `less_rates`, the derivatives are those of the
    likelihood less the sum of the rates, which the caller adds back for all cells at once.
    """
    real, double = types.CPointer(numba.from_dtype(np.dtype(dtype))), types.CPointer(types.float64)
    signature = types.void(real, real, real, types.intp, double, double)
    width = VECTOR_BYTES // np.dtype(dtype).itemsize

    @intrinsic
    def body(typing: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
            _emit(builder, args, likelihood, width, exposed, trusting, less_rates)

        return signature, emit

    return numba.cfunc(signature)(lambda a, b, c, d, e, f: body(a, b, c, d, e, f))


def _emit(
    builder: Any,
    args: Any,
    likelihood: Likelihood,
    width: int,
    exposed: bool,
    trusting: bool,
    less_rates: bool,
) -> None:
    rates, counts, exposures, cells, settings, sums = args
    index, wide = cells.type, ir.VectorType(ir.DoubleType(), 4)

    def setting(position: int) -> Lanes:
        number = builder.load(builder.gep(settings, [index(position)]))
        return Lanes(builder, splat(builder, builder.fptrunc(number, rates.type.pointee), width))

    parameters = [setting(k) for k in range(len(likelihood.parameters))]
    running = [
        cgutils.alloca_once_value(builder, ir.Constant(wide, None))
        for _ in range(BY_PARAMETERS + len(parameters))
    ]

    def accumulate(position: int, lanes: Any) -> None:
        # Sums are float64 at either precision, or rounding would drown the last iterations.
        part = builder.fpext(fold(builder, lanes.value, wide.count), wide)
        builder.store(builder.fadd(builder.load(running[position]), part), running[position])

    with cgutils.for_range_slice(builder, index(0), cells, index(width)) as (at, _):

        def load(data: Any) -> Any:
            return Lanes(builder, builder.load(vector_pointer(builder, data, at, width), align=4))

        model, code = load(rates), load(counts)
        used = code == code
        rate = model * load(exposures) if exposed else model
        count = np.maximum(np.maximum(code, -1 - code) if trusting else code, 0)
        terms = likelihood.terms(rate + RATE_SHIFT, count, code > -1, *parameters)
        by_model = terms.by_rate * load(exposures) if exposed else terms.by_rate
        derivative: Any = np.where(used, by_model, 0)
        value: Any = np.where(used, terms.value, 0)
        if less_rates:
            derivative = derivative - 1
            accumulate(RATE_SUM, model)
        accumulate(VALUE, value)
        for k, by_parameter in enumerate(terms.by_parameters):
            accumulate(BY_PARAMETERS + k, np.where(used, by_parameter, 0))
        builder.store(derivative.value, vector_pointer(builder, rates, at, width), align=4)

    for position, lanes in enumerate(running):
        target = builder.gep(sums, [index(position)])
        part = lane_sum(builder, builder.load(lanes))
        builder.store(builder.fadd(builder.load(target), part), target)


@intrinsic
def run_pass(
    typing: Any,
    address: Any,
    rates: Any,
    counts: Any,
    exposure: Any,
    first: Any,
    cells: Any,
    settings: Any,
    sums: Any,
) -> Any:
    """Call the pass at `address` on `cells` rates, whose counts and exposures start at `first`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def data(position: int) -> Any:
            array = context.make_array(signature.args[position])
            return array(context, builder, args[position]).data

        shifted = [builder.gep(data(position), [args[4]]) for position in (2, 3)]
        values = [data(1), *shifted, args[5], data(6), data(7)]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    index = types.intp
    return types.void(index, rates, counts, exposure, index, index, settings, sums), emit
