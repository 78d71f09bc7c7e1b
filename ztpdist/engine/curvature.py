"""The solver's initial matrix: the Fisher information, as if the cells' weights had rank one.

    information = sum over the cells of  weight x (d rate)(d rate)',    weight = exposure / rate

That needs only Gram matrices. It has a block D for each row of the factors, plus U K U' for how
the modes act on one another, where U has R x R columns for each mode. So its inverse is
D^-1 - D^-1 U C U' D^-1, with a small matrix C: the coupling.
"""

import math

import numpy as np

from ztpdist.engine.coordinates import Coordinates
from ztpdist.engine.kernel.step import TILE, on_cache_line
from ztpdist.engine.margins import MarginStats
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import Likelihood

_DAMPING, _COUPLED = 0.01, 0.9
"""The information is singular, and blind to the residuals. These keep the steps in proportion."""

_WIDEST_BLOCK = 40  # Blocks take memory and time as the square of the rank.
_BALANCING = 4  # Rounds of Sinkhorn's scaling. A preconditioner need not be exact.


def block_width(rank: int, rows: int, work: float) -> int:
    """The rank, or 1 where blocks would cost more than the evaluations that they save."""
    return rank if rank <= _WIDEST_BLOCK and rank * rows <= work + 30_000 else 1


class Curvature:
    """At one point."""

    def __init__(
        self,
        coordinates: Coordinates,
        point: np.ndarray,
        gradient: np.ndarray,
        margins: MarginStats,
        likelihood: Likelihood,
    ) -> None:
        stack, parameters, _ = coordinates.unpack(point)
        shape, rank = margins.shape, stack.shape[1]
        starts, cells = np.cumsum(shape) - shape, float(math.prod(shape))

        def by_row(by_mode: np.ndarray) -> np.ndarray:
            return np.repeat(by_mode, shape, axis=0)

        # A cell's weight is its exposure over its rate, less what is lost or overdispersed.
        by_entry = by_row(_others(np.add.reduceat(stack, starts)))
        in_slice, exposure = by_row(cells / coordinates.sizes), np.concatenate(margins.exposure)
        exposure = np.maximum(exposure, 1e-3 * margins.mean_exposure)
        rate = np.einsum("ir,ir->i", stack, by_entry) / in_slice + 0.1 / exposure
        seen = exposure / in_slice
        if parameters:
            typical = rate * exposure / np.concatenate(margins.used).clip(1)
            seen *= 1 - likelihood.share_lost(parameters)
            seen /= 1 + likelihood.overdispersion(typical, parameters).clip(0)
        mean = float(np.sum(seen[: shape[0]] * rate[: shape[0]]) / np.sum(rate[: shape[0]]))
        overall = mean / rate[: shape[0]].mean()
        root = np.sqrt(seen / rate / overall)[:, None]
        leaning = stack * root
        self._grams = np.array([f.T @ f for f in CPModel.from_stack(leaning, shape).factors])
        self._overall, blocks = overall, overall * _others(self._grams)

        # Where rates are far from rank one, that is wrong for the small entries of a row. The true
        # information times the row's entries is `whole`.
        plain, whole = by_row(np.einsum("nrr->nr", blocks)), seen[:, None] * by_entry
        if coordinates.prior:
            spare = 0.1 * in_slice / (exposure * by_entry.sum(axis=1).clip(1e-300))
            scale = _balanced(blocks, stack + spare[:, None], whole, root, shape) * stack
            diagonal, floor = (
                plain * scale**2,
                coordinates.prior.curvature(stack, coordinates.sizes),
            )
        else:  # Entries may be 0, so `whole` serves only as a bound.
            guessed, complete = (
                plain * root**2,
                whole / np.maximum(stack, 1e-300 + 1e-200 * by_entry),
            )
            scale = root * np.sqrt(np.minimum(complete / np.maximum(guessed, 1e-300), 1))
            diagonal = np.minimum(guessed, complete)
            # No entry is less certain than a few times the size of its neighbours.
            squares = np.square(stack).mean(axis=1)
            means = by_row(np.add.reduceat(squares, starts) / shape)
            floor = 0.1 / np.maximum(squares, means + 1e-300)[:, None]
        # Near zero, the logarithm of a parameter has less and less effect.
        own = (1 + margins.positives * np.minimum(3 * np.array(parameters), 1)) / 4

        self.width = block_width(rank, len(stack), margins.work)
        self.ties = np.array([coordinates.pack(leaning), coordinates.pack(scale)])
        self.modes, self.coupling = coordinates.modes, np.zeros((0, 0))
        self.free = np.zeros(self.ties.shape[1])
        self.blocks = on_cache_line(
            (len(self.free) // TILE // self.width, self.width, self.width, TILE)
        )
        if self.width == rank:
            tiles = self._tiles(self.ties[1])
            np.multiply(
                tiles[:, :, None], tiles[:, None], out=(own_blocks := self.blocks[: len(tiles)])
            )
            own_blocks *= blocks[self.modes, :, :, None]
        added = coordinates.pack(diagonal * (_DAMPING + (self.width < rank)) + floor, own)
        if coordinates.prior:  # A slope is a curvature too, along a logarithm.
            added += np.abs(gradient)
        np.einsum("trrl->trl", self.blocks)[:] += (added + (added == 0)).reshape(
            -1, self.width, TILE
        )
        size = len(shape) * rank**2
        self.worth_coupling = self.width == rank and (
            size**3 + len(stack) * rank**4 < 10 * rank * margins.work + 2e6
        )

    @property
    def arguments(self) -> tuple[np.ndarray, ...]:
        """The first ones of the kernel's `step`."""
        return self.blocks, self.free, self.ties, self.modes, self.coupling

    def couple(self) -> None:
        """For the variables that are now free."""
        order, rank, _ = self._grams.shape
        leaning, scale = (self._tiles(tie) for tie in (self.ties[0], self.ties[1] * self.free))
        inverse = self.blocks[: len(scale)] * scale[:, :, None] * scale[:, None]
        left, right = (
            pairs.transpose(1, 2, 0, 3).reshape(rank**2, -1)
            for pairs in (inverse, leaning[:, :, None] * leaning[:, None])
        )
        inner, cross = np.zeros((2, order, rank, rank, order, rank, rank))
        edges, (r, a) = (
            np.searchsorted(self.modes, range(order + 1)) * TILE,
            np.indices((rank, rank)),
        )
        for n in range(order):
            rows = slice(edges[n], edges[n + 1])
            inner[n, :, :, n] = (
                (left[:, rows] @ right[:, rows].T).reshape((rank,) * 4).swapaxes(1, 2)
            )
            others = [m for m in range(order) if m != n]
            for m, rest in zip(others, _others(self._grams[others]), strict=True):
                cross[n, r, a, m, a, r] = _COUPLED * self._overall * rest
        size = order * rank**2
        inner, cross = inner.reshape(size, size), cross.reshape(size, size)
        self.coupling = np.zeros((size, -(-size // TILE) * TILE))
        self.coupling[:, :size] = np.linalg.solve(np.eye(size) + cross @ inner, cross)

    def _tiles(self, variables: np.ndarray) -> np.ndarray:
        return variables.reshape(-1, self.width, TILE)[: len(self.modes)]


def _balanced(
    blocks: np.ndarray,
    stack: np.ndarray,
    wanted: np.ndarray,
    scale: np.ndarray,
    shape: tuple[int, ...],
) -> np.ndarray:
    """Sinkhorn's scaling of each row's block, so that it takes that row of `stack` to `wanted`."""
    for _ in range(_BALANCING):
        scaled = zip(CPModel.from_stack(stack * scale, shape).factors, blocks, strict=True)
        found = np.concatenate([rows @ block for rows, block in scaled])
        scale = np.sqrt(scale * wanted / np.maximum(found, 1e-300))
    return scale


def _others(by_mode: np.ndarray) -> np.ndarray:
    """For each mode, the product over all the other modes."""
    products = np.ones_like(by_mode)
    products[1:] = np.cumprod(by_mode[:-1], axis=0)
    products[:-1] *= np.cumprod(by_mode[:0:-1], axis=0)[::-1]
    return products
