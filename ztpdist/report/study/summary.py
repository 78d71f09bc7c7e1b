"""An experiment's dataset reduced over draws and replicates: what a report is made of."""

import itertools
import math
import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ztpdist.engine.stopping import Status
from ztpdist.report.study.uncertainty import mean_with_interval
from ztpdist.study.config.cells import Sweep, label
from ztpdist.study.store.database import FAILED, PENDING

ERROR = "relative_error"
RUNAWAY = 10
"""A fit whose error is this many times the median has run away, and may dominate the mean."""

_OPTION = "@"  # Marks the column of a swept option, which may have any name.


class Summary:
    """Its tables have a row for each point of the sweep, indexed by its place among them."""

    def __init__(self, sweep: Sweep, dataset: xr.Dataset) -> None:
        self.sweep, self._dataset = sweep, dataset
        self.axes = {
            _OPTION * (name in sweep.option_axes) + name: values
            for name, values in sweep.axes.items()
            if name != "draw"
        }
        self.swept = [n for n, values in self.axes.items() if len(values) > 1 and n != "estimator"]
        self.metrics = [ERROR, *sweep.metrics]

    def values(self, name: str) -> np.ndarray:
        """By point, draw and replicate."""
        sweep = self.sweep
        shape = (len(sweep.groups) // sweep.draws, sweep.draws, sweep.replicates)
        if name not in self._dataset:
            return np.full(shape, np.nan)
        return self._dataset[name].to_numpy().reshape(shape)

    @cached_property
    def points(self) -> pd.DataFrame:
        """Each point's axes, and the `group` of its first draw."""
        grid = itertools.product(*([*map(label, values)] for values in self.axes.values()))
        points = pd.DataFrame(grid, columns=list(self.axes))
        points["group"] = self.sweep.groups[:: self.sweep.draws]
        return points[points["group"].notna()]

    def of(self, metric: str) -> pd.DataFrame:
        """The points with a metric's statistics, and how many of their cells are in each state."""
        values, status = self.values(metric), self.values("status")
        table = mean_with_interval(values)
        band = ("low", "high") if self.sweep.draws > 1 else ("least", "greatest")
        table["lowest"], table["highest"] = (table[end].fillna(table["mean"]) for end in band)
        table["fits"] = _count(~np.isnan(values))
        table["failed"], table["pending"] = (_count(status == s) for s in (FAILED, PENDING))
        stopped = [str(s) for s in Status if s != Status.CONVERGED]
        table["unconverged"] = sum(_count(status == s) for s in stopped)
        return self.points.join(table)

    @cached_property
    def errors(self) -> pd.DataFrame:
        """`of` the relative error, with the time and with what the theorems ask of each fit."""
        values = self.values
        timed = "fit_seconds" if "fit_seconds" in self._dataset else "seconds"
        means = ("error_bound", "predicted_rate", "truth_norm", "total_ratio")
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            table = pd.DataFrame({name: np.nanmean(values(name), axis=(1, 2)) for name in means})
            table["median"] = median = np.nanmedian(values(ERROR), axis=(1, 2))
            table["runaway"] = _count(values(ERROR) > RUNAWAY * median[:, None, None])
            # A median, since a worker's first fit also loads or compiles code.
            table["median_seconds"] = np.nanmedian(values(timed), axis=(1, 2))

        box = self.points.reindex(table.index, columns=["beta", "alpha"]).to_numpy(float)
        beta, alpha = box.T[..., None, None]
        likelier = values("objective") <= values("true_objective")
        in_range = values("least_rate") >= beta * (1 - 1e-9)
        in_range &= values("greatest_rate") <= alpha * (1 + 1e-9)
        table["likelier"], table["in_range"] = _count(likelier), _count(in_range)
        table["premise"] = _count(likelier & in_range)

        feasible = values("noise_norm") <= values("delta")
        table["feasible"] = _count(feasible)
        table["bounded"] = _count(feasible & (values(ERROR) <= values("error_bound")))
        table = self.of(ERROR).join(table)
        table["plain"] = [group.method.plain for group in table["group"]]
        return table

    def differences(self, metric: str) -> pd.DataFrame:
        """For each setting and each pair of methods, `estimator` less `baseline`, cell by cell.

        Methods share M, X and Omega, so much of their noise cancels.
        """
        methods = self.axes["estimator"]
        values = np.split(self.values(metric), len(methods))  # It is the outermost axis.
        settings = self.points.drop(columns=["group", "estimator"])
        settings = settings.groupby(settings.index % len(values[0])).first()
        pairs = [
            settings.join(mean_with_interval(gaps := values[later] - values[earlier])).assign(
                estimator=methods[later],
                baseline=methods[earlier],
                lacking=np.isnan(gaps).reshape(len(gaps), -1).sum(axis=1),
            )
            for earlier, later in itertools.combinations(range(len(methods)), 2)
        ]
        return pd.concat(pairs) if pairs else pd.DataFrame()

    @cached_property
    def horizontal_axis(self) -> str:
        """The fraction, unless it is fixed and another number is swept."""
        numeric = [n for n in self.swept if isinstance(self.axes[n][0], int | float)]
        numeric = [name for name in numeric if np.isfinite(self.axes[name]).all()]
        if "fraction" in numeric or not numeric:
            return "fraction"
        return max(numeric, key=lambda name: len(self.axes[name]))

    def panels(self, table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
        """The rows for each combination of the swept settings not on the horizontal axis."""
        names = [name for name in self.swept if name != self.horizontal_axis]
        if not names:
            return [("", table)] if len(table) else []
        return [
            (describe(dict(zip(names, values, strict=True))), rows)
            for values, rows in table.groupby(names, sort=False)
        ]

    @cached_property
    def titles(self) -> dict[str, str]:
        """Each method's name as it is shown: a built-in's title, or the study's own word."""
        titles = {}
        for name, group in self.points.groupby("estimator", sort=False)["group"].first().items():
            title = group.estimator.title
            built_in = name == group.estimator.name and not group.method.plugins
            titles[str(name)] = title[0].upper() + title[1:] if built_in else str(name)
        return titles


def _count(flags: np.ndarray) -> np.ndarray:
    return flags.sum(axis=(1, 2))


def axis_name(column: str) -> str:
    return column.removeprefix(_OPTION)


def as_text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(label(value))


def describe(settings: dict[str, Any]) -> str:
    return ", ".join(f"{axis_name(name)} {as_text(value)}" for name, value in settings.items())


def log_slope(x: pd.Series, y: pd.Series) -> float:
    """The least-squares slope of log y on log x, or NaN if there is none."""
    usable = (x > 0) & (y > 0) & np.isfinite(y)
    if x[usable].nunique() < 2:
        return math.nan
    return float(np.polyfit(np.log(x[usable]), np.log(y[usable]), 1)[0])
