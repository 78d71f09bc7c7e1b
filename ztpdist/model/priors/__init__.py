"""Penalties on the factors. A fit under one moves their logarithms."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ztpdist.registry import Registry


class Penalty(NamedTuple):
    """A value, and its derivatives through the entries and through their logarithms."""

    value: float
    by_stack: np.ndarray | float = 0.0
    by_logs: np.ndarray | float = 0.0


@dataclass(frozen=True)
class Prior(ABC):
    """`stack` is all the factors, one above the next, and `sizes` their numbers of rows."""

    strength: float

    @abstractmethod
    def penalty(self, stack: np.ndarray, logs: np.ndarray, sizes: np.ndarray) -> Penalty:
        """It must not change with a column's scale, which is arbitrary in a CP model."""

    def curvature(self, stack: np.ndarray, sizes: np.ndarray) -> np.ndarray | float:
        """Roughly the second derivative by each logarithm. It only speeds the solver."""
        return self.strength


def column_means(stack: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A row for each mode."""
    return np.add.reduceat(stack, sizes.cumsum() - sizes) / sizes[:, None]


PRIORS: Registry[type[Prior]] = Registry("prior", __name__)
