"""What every estimator returns: rates, for all cells or for chosen ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ztpdist.checks import suggest
from ztpdist.data.labels import Labels, Tensor
from ztpdist.engine.stopping import Status
from ztpdist.model.cp import CPModel, DenseModel, relative_error
from ztpdist.tags import stored_as


@stored_as("estimate")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate:
    """Estimated rates, with the labels of the counts and the reason the solver stopped."""

    model: CPModel | DenseModel
    status: Status
    iterations: int
    cells_used: int
    labels: Labels | None = None

    @property
    def converged(self) -> bool:
        """Whether the solver reached its tolerance. `status` says why it stopped."""
        return self.status == Status.CONVERGED

    @property
    def shape(self) -> tuple[int, ...]:
        return self.model.shape

    @property
    def rank(self) -> int:
        """The number of components."""
        return self.model.rank

    def rates(self) -> Tensor:
        """The dense estimate of the rates: a DataArray if the counts had labels."""
        return self._labelled(self._dense_rates(), "rate")

    def predict(self, *cells: Any, **labels: Any) -> Any:
        """The rates at chosen cells, with no dense tensor.

        Args:
            cells: Indices, as one array with a row for each cell, or as one array for each mode,
                which may be in a tuple as for NumPy. Or a DataFrame or dict with a column of labels
                for each mode.
            labels: Or labels, as a keyword for each mode.

        Returns:
            An array with the rate of each cell.
        """
        coords, shape = self._cells(cells, labels)
        return self._rates_at(coords).reshape(shape)[()]

    def relative_error(self, truth: CPModel) -> float:
        """||rates - truth|| / ||truth|| in the Frobenius norm."""
        return relative_error(self.model, truth)

    def _dense_rates(self) -> np.ndarray:
        return self.model.dense()

    def _rates_at(self, coords: np.ndarray) -> np.ndarray:
        return self.model.at(coords)

    def _labelled(self, array: np.ndarray, name: str) -> Tensor:
        return array if self.labels is None else self.labels.attach(array, name)

    def _cells(self, cells: tuple[Any, ...], named: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        """The coordinates that `predict`'s arguments mean, and the shape of the answer."""
        order = len(self.shape)
        if len(cells) == 1 and isinstance(cells[0], tuple):
            cells = cells[0]
        if len(cells) == 1 and hasattr(cells[0], "keys"):
            cells = self._indices(cells[0])
        elif named and not cells:
            cells = self._indices(named)
        elif len(cells) == 1 and np.shape(cells[0])[-1:] == (order,):
            cells = tuple(np.moveaxis(np.asarray(cells[0]), -1, 0))
        elif len(cells) != order or named:
            raise ValueError(f"Each cell needs {order} indices, or a label for each mode.")
        columns = np.broadcast_arrays(*cells)
        coords = np.array([column.ravel() for column in columns])
        if coords.size and coords.dtype.kind not in "iu":
            raise ValueError(
                "Indices must be integers. Give labels as keywords, one for each mode."
            )
        outside = ((coords < 0) | (coords >= np.array(self.shape)[:, None])).any(axis=0)
        if outside.any():
            cell = tuple(coords[:, outside.argmax()].tolist())
            raise ValueError(f"The cell {cell} is outside the shape {self.shape}.")
        return coords.astype(np.intp), columns[0].shape

    def _indices(self, named: Mapping[str, Any]) -> tuple[np.ndarray, ...]:
        labels = self.labels or Labels.default(self.shape)
        for mode in labels.modes:
            if mode not in named:
                given = [str(name) for name in named]
                raise ValueError(f"No labels were given for {mode!r}. {suggest(mode, given)}")
        return tuple(labels.index(mode, named[mode]) for mode in labels.modes)
