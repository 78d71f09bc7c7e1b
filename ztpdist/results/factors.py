"""A fit's factors as a labelled dataset, and what it takes to fit them again."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ztpdist.data.labels import Labels
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import Likelihood
from ztpdist.results.variable_names import safe_names

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class FittedModel(NamedTuple):
    """A CP model, with the likelihood, its parameters and the prior's strength that gave it."""

    model: CPModel
    labels: Labels
    likelihood: Likelihood
    parameters: tuple[float, ...]
    strength: float
    share_estimated: bool

    def dataset(self, pair_levels: np.ndarray | None) -> xr.Dataset:
        """See `Fit.to_xarray`."""
        dataset = factor_dataset(self.labels, *self.model.normalized())
        if pair_levels is None:
            return dataset
        own = np.compress(np.array(pair_levels.shape) > 1, dimensions(self.labels)).tolist()
        return dataset.assign(pair_level=(own, pair_levels.squeeze()))


def factor_dataset(
    labels: Labels, weights: np.ndarray, factors: Sequence[np.ndarray], suffix: str = ""
) -> xr.Dataset:
    """`weights` and a `factor_<mode>` for each mode, with `suffix` after each name."""
    import xarray as xr

    variables = {f"weights{suffix}": xr.Variable("component", weights)}
    coords = {"component": np.arange(1, len(weights) + 1)}
    for name, values, factor in zip(dimensions(labels), labels.values, factors, strict=True):
        variables[f"factor_{name}{suffix}"] = xr.Variable((name, "component"), factor)
        coords[name] = values
    return xr.Dataset(variables, coords)


def factor_tables(dataset: xr.Dataset, labels: Labels) -> dict[str, pd.DataFrame]:
    """The result of `Fit.to_xarray` or `Fit.bootstrap` as tables, by the names of their files."""
    import pandas as pd

    ends = [end for end in ("", "_low", "_high") if f"weights{end}" in dataset]
    weights = {f"weight{end}": dataset[f"weights{end}"] for end in ends}
    weights |= {"recurrence": dataset.recurrence} if "recurrence" in dataset else {}
    tables = {"weights": pd.DataFrame({"component": dataset.component} | weights)}
    for n, (name, file) in enumerate(
        zip(dimensions(labels), safe_names(labels.modes), strict=True)
    ):
        columns = {
            f"component_{r + 1}{end}": column
            for end in ends
            for r, column in enumerate(dataset[f"factor_{name}{end}"].values.T)
        }
        table = tables[f"factor_{file}"] = pd.DataFrame(columns)
        table.insert(0, labels.modes[n], labels.values[n], allow_duplicates=True)
    if "pair_level" in dataset:
        tables["pair_levels"] = dataset.pair_level.to_dataframe().reset_index()
    return tables


def dimensions(labels: Labels) -> list[str]:
    """The modes' names, with `mode_` before one that the dataset needs for itself."""
    taken = ("component", "weights", "pair_level", "recurrence")
    return [f"mode_{mode}" if mode in taken else mode for mode in labels.modes]
