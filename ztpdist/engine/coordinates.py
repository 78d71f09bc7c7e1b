"""The variables that the solver moves: factor entries or their logarithms, then the parameters."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from ztpdist.engine.kernel.step import TILE
from ztpdist.model.likelihoods import Likelihood
from ztpdist.model.priors import Prior, column_means

PullBack = Callable[[float, np.ndarray, np.ndarray], tuple[float, np.ndarray]]
"""From the objective and its derivatives by factors and parameters, to the same for variables."""

_LOG_REACH = 2.0  # A quadratic model of exp means little over a longer step.


class Coordinates:
    """Variables in the kernel's layout. Each mode, and then the parameters, start a new tile.

    Attributes:
        start: The variables at the given factors and parameters.
        box: Their lower and upper bounds. Those that only pad a tile are held at zero.
        modes: The mode of each tile of the factors.
        reach: How far a variable may move in one step.
    """

    def __init__(
        self,
        stack: np.ndarray,
        shape: tuple[int, ...],
        likelihood: Likelihood,
        parameters: Sequence[float],
        prior: Prior | None = None,
        fixed: Collection[str] = (),
        box: tuple[float, float] | None = None,
        frozen: Collection[int] = (),
    ) -> None:
        self.prior, self.sizes, self.rank = prior, np.array(shape), (rank := stack.shape[1])
        tiles = -(-self.sizes // TILE)
        self.modes = np.repeat(np.arange(len(shape), dtype=np.uint32), tiles)
        padding = tiles * TILE - self.sizes
        rows = np.arange(len(stack)) + np.repeat(np.cumsum(padding) - padding, shape)
        self._places = (rows // TILE * rank * TILE + rows % TILE)[:, None] + np.arange(rank) * TILE
        self._own = slice(first := len(self.modes) * rank * TILE, first + len(parameters))
        self._sources = np.full(
            first + rank * TILE * bool(parameters), stack.size + len(parameters)
        )
        self._sources[self._places] = np.arange(stack.size).reshape(stack.shape)
        self._sources[self._own] = stack.size + np.arange(len(parameters))

        specs = likelihood.parameters
        self._is_share = np.array([spec.is_share for spec in specs], bool)
        limits = [
            (value,) * 3 if spec.name in fixed else (value, spec.low, spec.high)
            for spec, value in zip(specs, parameters, strict=True)
        ]
        natural = np.reshape(limits, (-1, 3)).T
        start, low, high = np.log(natural) - np.log1p(-natural * self._is_share)
        self.reach, box = np.inf, box or (0, np.inf)
        if prior:
            means = np.repeat(column_means(stack, self.sizes), shape, axis=0)
            stack = np.log(np.maximum(stack, 1e-9 * means + 1e-30))
            self.reach, box = _LOG_REACH, (-np.inf, np.inf)
        self.start = self.pack(stack, start)
        self.box = np.array([self.pack(box[0], low), self.pack(box[1], high)])
        if frozen:
            held = self.pack(np.repeat([n in frozen for n in range(len(shape))], shape)[:, None])
            self.box = np.where(held, self.start, self.box)

    def pack(self, entries: np.ndarray | float, parameters: np.ndarray | float = 0.0) -> np.ndarray:
        listed = np.zeros((size := self._places.size) + len(self._is_share) + 1)
        listed[:size].reshape(self._places.shape)[:], listed[size:-1] = entries, parameters
        return listed.take(self._sources, mode="clip")

    def unpack(self, variables: np.ndarray) -> tuple[np.ndarray, tuple[float, ...], PullBack]:
        """The stacked factors and the parameters at these variables, and the way back."""
        own = variables.take(self._places, mode="clip")
        stack, values = np.exp(own) if self.prior else own, variables[self._own]
        if len(values):
            values = 1 / (np.exp(-values) + self._is_share)

        def pull_back(
            value: float, gradient: np.ndarray, by: np.ndarray
        ) -> tuple[float, np.ndarray]:
            if len(values):
                by = by * values * (1 - values * self._is_share)
            if self.prior:
                penalty = self.prior.penalty(stack, own, self.sizes)
                gradient = (gradient + penalty.by_stack) * stack + penalty.by_logs
                value += penalty.value
            return value, self.pack(gradient, by)

        return stack, tuple(values.tolist()), pull_back
