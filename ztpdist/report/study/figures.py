"""The figures of a study: errors against a swept setting, and the true rates."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ztpdist.model.cp import CPModel
from ztpdist.model.simulation import Setting
from ztpdist.model.theory.matrix import missing_lower_bound, variance_lower_bound
from ztpdist.model.theory.tensor import kappa
from ztpdist.report.study.summary import horizontal_axis, panels
from ztpdist.study.cells import Sweep
from ztpdist.study.config import METHODS

METHOD_STYLES = {
    "poisson": ("Poisson", "#D55E00", "s"),
    "oracle": ("Oracle", "#009E73", "^"),
    "ztp": ("ZTP", "#0072B2", "o"),
    "auto": ("Auto", "#000000", "D"),
    "nuclear": ("Nuclear norm", "#CC79A7", "v"),
    "rank_one": ("Rank one", "#E69F00", "."),
    "constant": ("Constant", "#999999", "."),
}
METHOD_STYLES |= {
    name: (name.upper(), colour, "P")
    for name, colour in zip(
        (name for name in METHODS if name not in METHOD_STYLES),
        itertools.cycle(("#56B4E9", "#8C564B", "#7B3294", "#B8A000", "#1B7837", "#E7298A")),
    )
}
_PANELS_PER_FIGURE = 20
_MOST_FIGURES = 10
_RATES_SAMPLED = 10**6


def error_figures(sweep: Sweep, table: pd.DataFrame) -> list[Figure]:
    found = panels(sweep, table)[: _PANELS_PER_FIGURE * _MOST_FIGURES]
    starts = range(0, len(found), _PANELS_PER_FIGURE)
    return [_error_figure(sweep, found[at : at + _PANELS_PER_FIGURE]) for at in starts]


def _error_figure(sweep: Sweep, found: list[tuple[str, pd.DataFrame]]) -> Figure:
    x = horizontal_axis(sweep)
    columns = min(len(found), 4 if len(found) % 4 == 0 else 3)
    rows = math.ceil(len(found) / columns)
    figure = Figure(figsize=(max(6.4, 2.8 * columns), 0.9 + (3.1 if columns < 3 else 2.6) * rows))
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, (title, table) in zip(grid.flat, found, strict=False):
        _error_panel(axes, table.sort_values(x), x)
        axes.set_title(title, wrap=True)
    for axes in grid.flat[len(found) :]:
        axes.set_visible(False)

    shown = pd.concat(table for _, table in found)
    if shown.lowest.max() > 0:
        # Bounds may lie orders of magnitude higher. They are tabulated, and must not squash these.
        top = max(
            shown.highest.max(),
            _drawn_references(grid).clip(max=60 * shown.highest.max()).max(initial=0),
        )
        low = min(shown.lowest[shown.lowest > 0].min(), _drawn_references(grid).min(initial=np.inf))
        _log_axis(grid[0, 0], "y", low / 1.3, top * 1.3)
    for axes in grid[:, 0]:
        axes.set_ylabel("Relative error")
    labelled = {
        n: h for axes in grid.flat for h, n in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if labelled:
        figure.legend(
            labelled.values(),
            labelled,
            loc="outside upper center",
            ncols=min(len(labelled), columns + (3 if max(map(len, labelled)) < 13 else 1)),
        )
    return figure


def _error_panel(axes: Any, table: pd.DataFrame, x: str) -> None:
    for method, rows in table.groupby("method", sort=False):
        name, colour, marker = METHOD_STYLES[str(method)]
        axes.plot(rows[x], rows.error, marker=marker, color=colour, label=name, ms=3.5, lw=1.3)
        if len(rows) > 1:
            axes.fill_between(rows[x], rows.lowest, rows.highest, color=colour, alpha=0.18, lw=0)
        else:
            axes.vlines(rows[x], rows.lowest, rows.highest, color=colour, alpha=0.5)
        if len(short := rows[(rows.failed + rows.pending > 0) & (rows.fits > 0)]):
            axes.plot(short[x], short.error, "kx", ms=8, label="Mean lacks failed or pending fits")
    for name, style, rows, values in _references(table):
        axes.plot(rows[x], values, style, color="#555555", lw=1, label=name, gid="reference")
    if table[x].min() > 0:
        _log_axis(axes, "x", table[x].min() / 1.2, table[x].max() * 1.2)
    axes.set_xlabel("Fraction of cells trusted" if x == "fraction" else x)
    axes.grid()


def _references(table: pd.DataFrame) -> list[tuple[str, str, pd.DataFrame, pd.Series]]:
    """What theory says, as (label, line style, rows, values)."""
    found = []
    oracle = table[table.method == "oracle"]
    if (
        "generator" in table
        and (table.generator == "uniform").all()
        and {"oracle", "ztp"} <= set(table.method)
    ):
        values = oracle.error * np.sqrt([kappa(beta) for beta in oracle.beta])
        found.append(("√κ × Oracle", "--", oracle, values))
    if "generator" in table and len(nuclear := table[table.method == "nuclear"]):
        found.append(("Upper bound (5)", "-.", nuclear, nuclear.error_bound))
        found.append(("Rate (3), with constant 1", "--", nuclear, nuclear.predicted_rate))
        if (lower := pd.Series([_minimax(row) for row in nuclear.itertuples()])).notna().any():
            found.append(("Minimax bound, for the worst M of the class", ":", nuclear, lower))
    return found


def _minimax(row: Any) -> float:
    """Theorem 2 or 3 on the scale of the relative error, for the family that it is about."""
    truth = row.group.setting
    arguments = (truth.shape, truth.rank, truth.alpha, row.fraction)
    if truth.generator == "block_variance" and (bound := variance_lower_bound(*arguments)).applies:
        return bound.value / row.truth_norm
    if truth.generator == "block_missing" and (bound := missing_lower_bound(*arguments)).applies:
        return math.sqrt(bound.value) / row.truth_norm or math.nan
    return math.nan


def _drawn_references(grid: Any) -> np.ndarray:
    lines = [line for axes in grid.flat for line in axes.lines if line.get_gid() == "reference"]
    values = np.concatenate([np.zeros(0), *(np.asarray(line.get_ydata(), float) for line in lines)])
    return values[np.isfinite(values) & (values > 0)]


def _log_axis(axes: Any, which: str, low: float, high: float) -> None:
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    axis, decades = getattr(axes, f"{which}axis"), math.log10(high / low)
    steps = (
        (1, 1.5, 2, 3, 5, 7)
        if decades < 0.7
        else (1, 2, 5)
        if decades < 1.8
        else (1, 3)
        if decades < 2.6
        else (1,)
    )
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def truth_figure(setting: Setting, truth: CPModel) -> Figure:
    if math.prod(setting.shape) <= _RATES_SAMPLED:
        rates, title = truth.dense().ravel(), "Entries of M"
    else:
        rng = np.random.default_rng(0)
        cells = np.array([rng.integers(size, size=_RATES_SAMPLED) for size in setting.shape])
        rates, title = truth.at(cells), f"{_RATES_SAMPLED:,} random entries of M"
    figure = Figure(figsize=(7.5, 2.9))
    left, right = figure.subplots(1, 2)
    for axes, values, name in (
        (left, truth.stack(), "Entries of the factors"),
        (right, rates, title),
    ):
        counts, edges = np.histogram(values, 40, (0.999 * values.min(), 1.001 * values.max()))
        axes.stairs(counts, edges, fill=True, color="#0072B2")
        axes.set(title=name, xlabel="Value", ylabel="Number")
    return figure
