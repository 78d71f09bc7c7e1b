"""Non-negative CP models, and the measures that compare two of them without a dense tensor.

M[i, j, k] = sum_r A[i, r] B[j, r] C[k, r]
<M, M'> = the sum of all entries of (A^T A') * (B^T B') * (C^T C')
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np

from ztpdist.checks import require_memory
from ztpdist.data.counts import Counts, cell_set
from ztpdist.tags import stored_as

_CELLS_AT_ONCE, _RATES_AT_ONCE = 2**15, 2**20  # So that temporaries take a few megabytes.


@stored_as("cp_model")
@dataclass(frozen=True, eq=False)
class CPModel:
    """The tensor sum_r a_r o b_r o ..., with one matrix of columns a_r for each mode."""

    factors: tuple[np.ndarray, ...]

    @classmethod
    def from_stack(cls, stack: np.ndarray, shape: Sequence[int]) -> CPModel:
        return cls(tuple(stack[a:b] for a, b in pairwise(accumulate(shape, initial=0))))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.factors)

    @property
    def rank(self) -> int:
        return self.factors[0].shape[1]

    def stack(self) -> np.ndarray:
        """All the factors, one above the next: the form that the solver works on."""
        return np.concatenate(self.factors)

    def weights(self) -> np.ndarray:
        """The sum of each component over all cells."""
        return np.prod([factor.sum(axis=0) for factor in self.factors], axis=0)

    def normalized(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Weights, heaviest first, and factors whose columns sum to 1 (0 for an empty one)."""
        weights = self.weights()
        order = np.argsort(-weights, kind="stable")
        return weights[order], [_unit_columns(factor, 1)[:, order] for factor in self.factors]

    def part(self, region: Sequence[slice]) -> CPModel:
        return CPModel(tuple(f[span] for f, span in zip(self.factors, region, strict=True)))

    def dense(self) -> np.ndarray:
        require_memory(8 * math.prod(self.shape), f"A dense tensor of shape {self.shape}")
        rows, columns = self._as_matrix()
        # einsum, not BLAS: its rounding does not depend on the number of threads.
        return np.einsum("ri,rj->ij", rows.T.copy(), columns.T.copy()).reshape(self.shape)

    def at(self, coords: np.ndarray) -> np.ndarray:
        """The rates at the cells whose indices are the columns of `coords`."""
        rates = np.empty(coords.shape[1])
        for start in range(0, len(rates), _CELLS_AT_ONCE):
            span = slice(start, start + _CELLS_AT_ONCE)
            rows = [f.take(i[span], 0) for f, i in zip(self.factors, coords, strict=True)]
            rates[span] = np.einsum("ir,ir->i", reduce(np.multiply, rows[:-1]), rows[-1])
        return rates

    def rate_range(self) -> tuple[float, float]:
        """The least and the greatest rate, from a scan that holds one block at a time."""
        rows, columns = self._as_matrix()
        step = max(1, _RATES_AT_ONCE // len(columns))
        blocks = (rows[start : start + step] @ columns.T for start in range(0, len(rows), step))
        least, greatest = zip(*((block.min(), block.max()) for block in blocks), strict=True)
        return float(min(least)), float(max(greatest))

    def greatest_cells(self, count: int) -> np.ndarray:
        """The coordinates of `count` cells with high rates, from among each component's highest."""
        each = min(count, max(-(-2 * count // self.rank), 1000))
        parts = [
            _greatest_products([f[:, r] for f in self.factors], each) for r in range(self.rank)
        ]
        coords = cell_set(self.shape, np.concatenate(parts, axis=1)).coords
        return coords[:, np.argsort(-self.at(coords), kind="stable")[:count]]

    def slice_totals(self, cells: Counts | None) -> list[np.ndarray]:
        """For each mode, the expected count in each slice: over the known `cells`, or over all."""
        weights, factors = self.normalized()
        whole = [factor @ weights for factor in factors]
        if cells is None:
            return whole
        if cells.rest_is_zero:  # Only the cells that differ from an ordinary zero need a visit.
            cells = cells.take(np.isnan(cells.values) | (cells.exposure is not None))
        known = np.where(np.isnan(cells.values), 0, cells.expected(self))
        change = known - cells.rest_is_zero * self.at(cells.coords)
        return [
            cells.rest_is_zero * total + np.bincount(index, change, len(total))
            for total, index in zip(whole, cells.coords, strict=True)
        ]

    def inner(self, other: CPModel) -> float:
        return float(np.prod(_cross_grams(self.factors, other.factors), axis=0).sum())

    def _as_matrix(self) -> tuple[np.ndarray, np.ndarray]:
        split = squarest_split(self.shape)
        return _khatri_rao(self.factors[:split]), _khatri_rao(self.factors[split:])


@stored_as("dense_model")
@dataclass(frozen=True, eq=False)
class DenseModel:
    """Rates held entry by entry, for an estimator that gives no non-negative factors."""

    rates: np.ndarray
    rank: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rates.shape

    def dense(self) -> np.ndarray:
        return self.rates.copy()

    def at(self, coords: np.ndarray) -> np.ndarray:
        return self.rates[tuple(coords)]

    def rate_range(self) -> tuple[float, float]:
        return float(self.rates.min()), float(self.rates.max())


def squarest_split(shape: Sequence[int], most: float = math.inf) -> int:
    """How many leading modes to call rows, for the fewest rows and columns (`most` of each)."""

    def sides(split: int) -> float:
        return min(math.prod(shape[:split]), most) + min(math.prod(shape[split:]), most)

    return min(range(len(shape) - 1, 0, -1), key=sides)


def relative_error(estimate: CPModel | DenseModel, truth: CPModel) -> float:
    """||estimate - truth|| / ||truth|| in the Frobenius norm."""
    scale = truth.inner(truth)
    if isinstance(estimate, DenseModel):
        return math.sqrt(np.square(estimate.rates - truth.dense()).sum() / scale)
    squared = estimate.inner(estimate) - 2 * estimate.inner(truth) + scale
    return math.sqrt(max(squared, 0.0) / scale)


def factor_match_score(first: CPModel, second: CPModel, weights: bool = False) -> float:
    """The mean product of cosines between components, best paired: 1 for the same components.

    With `weights`, each product is multiplied by the smaller of the two components' norms over
    the larger. Where the ranks differ, a component with no partner scores 0.
    """
    congruence = matched_components(first, second, weights)[1]
    return float(congruence.sum() / max(first.rank, second.rank))


def matched_components(
    first: CPModel, second: CPModel, weights: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The partner in `second` of each component of `first`, and their product of cosines."""
    from scipy.optimize import linear_sum_assignment

    units = ([_unit_columns(factor, 2) for factor in m.factors] for m in (first, second))
    cosines = np.prod(_cross_grams(*units), axis=0)
    if weights:
        a, b = (np.prod([np.linalg.norm(f, axis=0) for f in m.factors], 0) for m in (first, second))
        cosines *= np.minimum.outer(a, b) / np.maximum.outer(a, b).clip(min=np.finfo(float).tiny)
    own, partners = linear_sum_assignment(cosines, maximize=True)
    return partners, cosines[own, partners]


def _greatest_products(columns: Sequence[np.ndarray], count: int) -> np.ndarray:
    """The cells with the `count` greatest entries of an outer product."""
    coords, products = np.zeros((0, 1), np.int32), np.ones(1)
    for column in columns:
        order = np.argsort(-column, kind="stable")[:count].astype(np.int32)
        # The pair of the i-th and the j-th greatest has at least i * j - 1 pairs above it.
        partners = np.minimum(count // np.arange(1, len(products) + 1), len(order))
        left = np.repeat(np.arange(len(products)), partners)
        right = order[np.arange(len(left)) - np.repeat(np.cumsum(partners) - partners, partners)]
        pairs = products[left] * column[right]
        best = np.argpartition(-pairs, min(count, len(pairs)) - 1)[:count]
        best = best[np.argsort(-pairs[best], kind="stable")]
        coords, products = np.vstack([coords[:, left[best]], right[best]]), pairs[best]
    return coords


def _cross_grams(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.einsum("ir,is->rs", a, b) for a, b in zip(first, second, strict=True)]


def _unit_columns(factor: np.ndarray, norm: int) -> np.ndarray:
    lengths = np.linalg.norm(factor, norm, axis=0)
    return factor / np.where(lengths > 0, lengths, 1)


def _khatri_rao(factors: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), factors)
