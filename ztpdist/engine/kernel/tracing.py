"""A stand-in for a NumPy array that records arithmetic as LLVM vector instructions.

Passing `Lanes` to a likelihood turns its NumPy formula into SIMD code of either precision.
Logarithms and exponentials are inlined as series, since calls into libm are not vectorised.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numpy.lib.mixins import NDArrayOperatorsMixin

from ztpdist.engine.kernel.simd import CONTRACT
from ztpdist.model.special import Values

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "equal": "=="}
_LN2_HIGH = 355 / 512  # Short enough that its product with any exponent is exact.
_LN2_LOW = -2.1219444005469058e-4


class Lanes(NDArrayOperatorsMixin):
    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Values) -> Lanes:
        name, builder = ufunc.__name__, self.builder
        if name in _COMPOSITES:
            return _COMPOSITES[name](*inputs)
        values = [self.like(operand).value for operand in inputs]
        if name in _ARITHMETIC:
            return self._wrap(getattr(builder, _ARITHMETIC[name])(*values, flags=CONTRACT))
        if name in _COMPARISONS:
            return self._wrap(builder.fcmp_ordered(_COMPARISONS[name], *values))
        if name == "negative":
            return self._wrap(builder.fneg(*values, flags=CONTRACT))
        raise TypeError(f"A likelihood cannot use {name}: the kernels have no SIMD form of it.")

    def __array_function__(
        self, function: object, types: object, args: Sequence[Values], kwargs: object
    ) -> Lanes:
        if function is not np.where:
            return NotImplemented
        condition, *branches = args
        model = next(branch for branch in branches if isinstance(branch, Lanes))
        yes, no = (model.like(branch).value for branch in branches)
        return self._wrap(self.builder.select(condition.value, yes, no))

    def like(self, operand: Values) -> Lanes:
        """`operand` as lanes of this type."""
        if isinstance(operand, Lanes):
            return operand
        vector = self.value.type
        return self._wrap(ir.Constant(vector, [vector.element(float(operand))] * vector.count))

    @property
    def single(self) -> bool:
        return isinstance(self.value.type.element, ir.FloatType)

    def split(self) -> tuple[Lanes, Lanes]:
        """(k, f) such that self = 2^k f, with f between sqrt(1/2) and sqrt(2)."""
        builder, bits = self.builder, self._bits()
        shift = self._integer(self._mantissa_bits)
        power = builder.ashr(builder.sub(bits, self.like(math.sqrt(0.5))._bits()), shift)
        fraction = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), self.value.type)
        narrow = builder.trunc(power, ir.VectorType(ir.IntType(32), self.value.type.count))
        return self._wrap(builder.sitofp(narrow, self.value.type)), self._wrap(fraction)

    def round_and_raise(self) -> tuple[Lanes, Lanes]:
        """(k, 2^k) for the whole number k nearest to self."""
        builder, magic = self.builder, 1.5 * 2.0**self._mantissa_bits
        shifted = self + magic  # Pushes the fraction out, and leaves k in the lowest bits.
        exponent = builder.shl(shifted._bits(), self._integer(self._mantissa_bits))
        raised = builder.add(exponent, self.like(1)._bits())
        return shifted - magic, self._wrap(builder.bitcast(raised, self.value.type))

    @property
    def _mantissa_bits(self) -> int:
        return 23 if self.single else 52

    def _integer(self, number: int) -> ir.Value:
        element, count = ir.IntType(32 if self.single else 64), self.value.type.count
        return ir.Constant(ir.VectorType(element, count), [element(number)] * count)

    def _bits(self) -> ir.Value:
        return self.builder.bitcast(self.value, self._integer(0).type)

    def _wrap(self, value: ir.Value) -> Lanes:
        return Lanes(self.builder, value)


def _polynomial(x: Values, coefficients: Sequence[float]) -> Values:
    result: Values = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        result = result * x + coefficient
    return result


def _log1p(x: Values) -> Values:
    """Finite at -1, so that xlog1py(0, -1) is 0 with no test."""
    power, fraction = (1 + x).split()
    small = np.where(power == 0, x, fraction - 1)
    ratio = small / (small + 2)  # log(1 + small) = 2 atanh(ratio), and |ratio| < 0.172
    series = _polynomial(ratio * ratio, [2 / k for k in range(1, 10 if x.single else 22, 2)])
    return ratio * series + power * math.log(2)


def _exp_parts(x: Values) -> tuple[Values, Values]:
    """(s, t) such that e^x = s + s t, with s a power of two. `x` is at most 0."""
    x = np.maximum(x, -60 if x.single else -600)  # Subnormal numbers are very slow.
    power, scale = (x * (1 / math.log(2))).round_and_raise()
    rest = x - power * _LN2_HIGH - power * _LN2_LOW
    series = [1 / math.factorial(k) for k in range(1, 8 if x.single else 14)]
    return scale, rest * _polynomial(rest, series)


def _exp(x: Values) -> Values:
    scale, tail = _exp_parts(x)
    return scale * tail + scale


def _expm1(x: Values) -> Values:
    scale, tail = _exp_parts(x)
    return scale * tail + (scale - 1)


_COMPOSITES: dict[str, Callable[..., Values]] = {
    "maximum": lambda a, b: np.where(a > b, a, b),
    "minimum": lambda a, b: np.where(a < b, a, b),
    "log1p": _log1p,
    "xlog1py": lambda x, y: x * _log1p(y),
    "exp": _exp,
    "expm1": _expm1,
}
