"""Partial singular value decompositions of tall matrices, through their Gram matrices."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import svds

_SPARE_VECTORS = 8  # Beyond those above the threshold, so that new ones can be found.
_LANCZOS_ABOVE = 400  # Columns. With fewer, a whole decomposition takes only milliseconds.


class Excess(NamedTuple):
    """A matrix with a threshold taken off its singular values, and those that are left."""

    matrix: np.ndarray
    values: np.ndarray


class Shrinker:
    """Soft-thresholds the singular values of a matrix that changes little from call to call.

    It keeps the leading right singular vectors, and refreshes them with one power step.
    """

    def __init__(self) -> None:
        self._basis: np.ndarray | None = None

    def __call__(self, matrix: np.ndarray, threshold: float, exact: bool = False) -> Excess:
        if self._basis is not None and not exact and 2 * self._basis.shape[1] < matrix.shape[1]:
            basis = np.linalg.qr(matrix.T @ (matrix @ self._basis))[0]
            image = matrix @ basis
            squares, rotation = np.linalg.eigh(image.T @ image)
            if squares[0] < threshold**2:  # Otherwise the basis may be missing some.
                return self._shrink(matrix, threshold, squares, basis @ rotation)
        squares, vectors = scipy.linalg.eigh(matrix.T @ matrix, driver="evd", check_finite=False)
        return self._shrink(matrix, threshold, squares, vectors)

    def _shrink(
        self, matrix: np.ndarray, threshold: float, squares: np.ndarray, vectors: np.ndarray
    ) -> Excess:
        above = squares > threshold**2
        self._basis = vectors[:, -(int(above.sum()) + _SPARE_VECTORS) :]
        kept, values = vectors[:, above], np.sqrt(squares[above])
        return Excess((matrix @ kept * (1 - threshold / values)) @ kept.T, values - threshold)


def operator_norm(matrix: np.ndarray) -> float:
    if not matrix.any():
        return 0.0
    if min(matrix.shape) > _LANCZOS_ABOVE:
        return float(svds(matrix, 1, tol=1e-4, ncv=40, rng=0, return_singular_vectors=False)[0])
    gram = matrix.T @ matrix if matrix.shape[0] >= matrix.shape[1] else matrix @ matrix.T
    return float(np.sqrt(np.linalg.eigvalsh(gram)[-1]))
