"""An experiment's dataset reduced over replicates: what figures and claims are made of."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd
import xarray as xr

from ztpdist.engine.stopping import Status
from ztpdist.study.cells import Sweep, label
from ztpdist.study.records import FAILED, PENDING


def summarise(sweep: Sweep, dataset: xr.Dataset) -> pd.DataFrame:
    """A row for each point of the sweep, with its axes, its `group` and its statistics."""

    def by_replicate(name: str) -> pd.DataFrame:
        shape = (len(sweep.groups), sweep.replicates)
        values = dataset[name].to_numpy() if name in dataset else np.full(shape, np.nan)
        return pd.DataFrame(values.reshape(shape))

    table = pd.DataFrame([{k: label(v) for k, v in point.items()} for point, _ in sweep.points()])
    table["group"] = sweep.groups
    errors, status = by_replicate("relative_error"), by_replicate("status")
    table["error"], table["deviation"] = errors.mean(axis=1), errors.std(axis=1)
    table["lowest"], table["highest"] = errors.min(axis=1), errors.max(axis=1)
    table["fits"] = errors.count(axis=1)
    table["failed"], table["pending"] = ((status == s).sum(axis=1) for s in (FAILED, PENDING))
    table["unconverged"] = table["fits"] - (status == str(Status.CONVERGED)).sum(axis=1)

    beta, alpha = (table.get(name, math.nan) for name in ("beta", "alpha"))
    likelier = by_replicate("objective") <= by_replicate("true_objective")
    in_range = by_replicate("least_rate").ge(beta * (1 - 1e-9), axis=0)
    in_range &= by_replicate("greatest_rate").le(alpha * (1 + 1e-9), axis=0)
    table["likelier"], table["in_range"] = likelier.sum(axis=1), in_range.sum(axis=1)
    table["premise"] = (likelier & in_range).sum(axis=1)

    for name in ("error_bound", "predicted_rate", "truth_norm", "total_ratio"):
        table[name] = by_replicate(name).mean(axis=1)
    feasible = by_replicate("noise_norm") <= by_replicate("delta")
    table["feasible"] = feasible.sum(axis=1)
    table["bounded"] = (feasible & (errors <= by_replicate("error_bound"))).sum(axis=1)
    return table


def swept(sweep: Sweep) -> list[str]:
    return [name for name, values in sweep.axes.items() if len(values) > 1 and name != "method"]


def horizontal_axis(sweep: Sweep) -> str:
    """The fraction, unless it is fixed and another number is swept."""
    numeric = [n for n in swept(sweep) if isinstance(sweep.axes[n][0], int | float)]
    if "fraction" in numeric or not numeric:
        return "fraction"
    return max(numeric, key=lambda name: len(sweep.axes[name]))


def panels(sweep: Sweep, table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The rows for each combination of the swept settings that are not on the horizontal axis."""
    names = [name for name in swept(sweep) if name != horizontal_axis(sweep)]
    if not names:
        return [("", table)]
    return [
        (describe(dict(zip(names, values, strict=True))), rows)
        for values, rows in table.groupby(names, sort=False)
    ]


def describe(settings: dict[str, object]) -> str:
    def text(value: object) -> str:
        return f"{value:g}" if isinstance(value, float) else str(label(value))

    return ", ".join(f"{name} {text(value)}" for name, value in settings.items())


def log_slope(x: pd.Series, y: pd.Series) -> float:
    """The least-squares slope of log y on log x, or NaN if there is none."""
    usable = (x > 0) & (y > 0) & np.isfinite(y)
    if x[usable].nunique() < 2:
        return math.nan
    return float(np.polyfit(np.log(x[usable]), np.log(y[usable]), 1)[0])
