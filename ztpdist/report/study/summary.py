"""An experiment's dataset reduced over draws and replicates: what a report is made of."""

import itertools
import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ztpdist.engine.stopping import Status
from ztpdist.report.study.uncertainty import mean_with_interval
from ztpdist.study.config.axes import label
from ztpdist.study.config.sweep import Sweep
from ztpdist.study.performance import summarise
from ztpdist.study.store.database import FAILED, NOT_ASKED, PENDING

ERROR = "relative_error"
NONE = "–"
RUNAWAY = 10
"""A fit whose error is this many times the median has run away, and may dominate the mean."""

_OF_AN_ESTIMAND = ("", "_true", "_low", "_high", "_level")
_OPTION = "@"  # Marks the column of a swept option, which may have any name.


class Summary:
    """Its tables have a row for each point of the sweep, indexed by its place among them.

    Attributes:
        estimands: The variables whose true value is known, as `share` is by `share_true`.
        metrics: The relative error, and the other variables of the metrics that were asked for.
        returned: The other numbers that users' estimators returned.
    """

    def __init__(self, sweep: Sweep, dataset: xr.Dataset) -> None:
        if sweep.precision:  # The results say how many draws each point came to.
            asked = (dataset["status"].to_numpy() != NOT_ASKED).reshape(len(sweep.points), -1)
            sweep = replace(sweep, draws_at=(asked.sum(axis=1) // sweep.replicates).tolist())
        self.sweep, self._dataset = sweep, dataset
        self.axes = {_OPTION * (n in sweep.option_axes) + n: v for n, v in sweep.grid.items()}
        self.swept = [n for n, values in self.axes.items() if len(values) > 1 and n != "estimator"]

        names = dataset.attrs.get("variables", [name for name in sweep.metrics if name in dataset])
        self.estimands = [name for name in names if f"{name}_true" in names]
        parts = {name + end for name in self.estimands for end in _OF_AN_ESTIMAND}
        sources = {
            n: dataset[n].attrs.get("source", "metric" * (n in sweep.metrics)) for n in names
        }
        sources = {name: source for name, source in sources.items() if name not in {ERROR, *parts}}
        self.metrics = [ERROR, *(name for name, source in sources.items() if source == "metric")]
        self.returned = [name for name, source in sources.items() if source == "estimator"]

    def values(self, name: str) -> np.ndarray:
        """By point, draw and replicate."""
        sweep = self.sweep
        shape = (len(sweep.points), sweep.draws, sweep.replicates)
        if name not in self._dataset:
            return np.full(shape, np.nan)
        return self._dataset[name].to_numpy().reshape(shape)

    @cached_property
    def points(self) -> pd.DataFrame:
        """Each point's axes, and the `group` of its first draw."""
        grid = itertools.product(*([*map(label, values)] for values in self.axes.values()))
        points = pd.DataFrame(grid, columns=list(self.axes))
        points["group"] = self.sweep.points
        points["draws"] = self.sweep.draws_at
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

    def performance(self, estimand: str) -> pd.DataFrame:
        """The points with what `summarise` says of an estimate, and its intervals' `level`."""
        dimensions = ("point", "draw", "replicate")
        values = {end: (dimensions, self.values(estimand + end)) for end in _OF_AN_ESTIMAND}
        results = xr.Dataset(values)
        table = summarise(results, "", "_true", "_low", "_high").to_pandas()
        return self.points.join(table.assign(level=results["_level"].max().item()))

    def statuses(self) -> pd.DataFrame:
        """How many of each point's cells have each status."""
        status = self.values("status")
        seen = sorted({*status.flat} - {NOT_ASKED})
        return pd.DataFrame({word: _count(status == word) for word in seen}).loc[self.points.index]

    def distinct(self, table: pd.DataFrame, but: str = "") -> pd.DataFrame:
        """A function is repeated along an option that it lacks. This keeps one such row."""
        for name, (axis, specs) in self.sweep.option_axes.items():
            if axis != "estimator" and (column := _OPTION + name) != but:
                applies = table[axis].isin(specs)
                table = table.assign(**{column: table[column].astype(object).where(applies, NONE)})[
                    applies | (table[column] == self.axes[column][0])
                ]
        return table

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
            # A median, since other work on the machine slows some fits.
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
        lacks = np.split(np.isin(self.values("status"), (FAILED, PENDING)), len(methods))
        pairs = [
            settings.join(mean_with_interval(values[second] - values[first])).assign(
                estimator=methods[second],
                baseline=methods[first],
                lacking=pd.Series(_count(lacks[first] | lacks[second])),
            )
            for first, second in itertools.combinations(range(len(methods)), 2)
        ]
        return pd.concat(pairs) if pairs else pd.DataFrame()

    @cached_property
    def horizontal_axis(self) -> str:
        """The fraction if it is swept, or else the longest axis: of numbers, if there is one."""
        if "fraction" in self.swept or not self.swept:
            return "fraction"
        return max(self.swept, key=lambda name: (self.is_numeric(name), len(self.axes[name])))

    def is_numeric(self, axis: str) -> bool:
        return all(isinstance(v, int | float) and math.isfinite(v) for v in self.axes[axis])

    def panels(self, table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
        """The rows for each combination of the swept settings not on the horizontal axis."""
        names = [name for name in self.swept if name != self.horizontal_axis]
        if not names:
            return [("", table)] if len(table) else []
        return [
            (describe(dict(zip(names, values, strict=True))), rows)
            for values, rows in self.distinct(table, self.horizontal_axis).groupby(
                names, sort=False
            )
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


def words(variable: str) -> str:
    return variable.replace("_", " ")


def as_text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(label(value))


def describe(settings: Mapping[str, object]) -> str:
    shown = {axis_name(name): as_text(value) for name, value in settings.items()}
    return ", ".join(f"{name} {text}" for name, text in shown.items() if text != NONE)


def log_slope(x: pd.Series, y: pd.Series) -> float:
    """The least-squares slope of log y on log x, or NaN if there is none."""
    usable = (x > 0) & (y > 0) & np.isfinite(y)
    if x[usable].nunique() < 2:
        return math.nan
    return float(np.polyfit(np.log(x[usable]), np.log(y[usable]), 1)[0])
