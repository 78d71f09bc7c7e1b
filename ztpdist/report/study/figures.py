"""The figures of a study: a metric against a swept setting, error against time, the true rates."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ztpdist.model.cp import CPModel
from ztpdist.model.simulation import Truth
from ztpdist.report.study.summary import ERROR, Summary, axis_name
from ztpdist.report.study.theory import references

# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = [
    "#D55E00",
    "#009E73",
    "#0072B2",
    "#000000",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#999999",
    "#8C564B",
]
_MARKERS = "s^oDvP<X>*"
_PANELS_PER_FIGURE = 20
_MOST_FIGURES = 10
_RATES_SAMPLED = 10**6


class Styles(dict[str, dict[str, Any]]):
    """A colour and a marker for each method, the same in all of a study's figures."""

    def __missing__(self, method: str) -> dict[str, Any]:
        colour, marker = _COLOURS[len(self) % len(_COLOURS)], _MARKERS[len(self) % len(_MARKERS)]
        return self.setdefault(method, {"color": colour, "marker": marker})


def metric_figures(summary: Summary, metric: str, styles: Styles) -> list[Figure]:
    table = summary.errors if metric == ERROR else summary.of(metric)
    found = summary.panels(table)[: _PANELS_PER_FIGURE * _MOST_FIGURES]
    starts = range(0, len(found), _PANELS_PER_FIGURE)
    return [_figure(summary, metric, found[at : at + _PANELS_PER_FIGURE], styles) for at in starts]


def _figure(
    summary: Summary, metric: str, found: list[tuple[str, pd.DataFrame]], styles: Styles
) -> Figure:
    x = summary.horizontal_axis
    columns = min(len(found), 4 if len(found) % 4 == 0 else 3)
    rows = math.ceil(len(found) / columns)
    figure = Figure(figsize=(max(6.4, 2.8 * columns), 0.9 + (3.1 if columns < 3 else 2.6) * rows))
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, (title, table) in zip(grid.flat, found, strict=False):
        _panel(axes, summary, table := table.sort_values(x, kind="stable"), styles)
        for name, style, at, values in references(table) if metric == ERROR else ():
            axes.plot(at[x], values, style, color="#555555", lw=1, label=name, gid="reference")
        axes.set_title(title, wrap=True)
    for axes in grid.flat[len(found) :]:
        axes.set_visible(False)

    shown = pd.concat(table for _, table in found)
    if shown["mean"].min() > 0 or (metric == ERROR and shown["mean"].max() > 0):
        # Bounds may lie orders of magnitude higher. They are tabulated, and must not squash these.
        bounds, highest = _drawn_references(grid), shown.highest.max()
        top = max(highest, bounds.clip(max=60 * highest).max(initial=0))
        lowest = shown.lowest.clip(lower=shown["mean"] / 5)  # An interval may reach below 0.
        low = min(lowest[lowest > 0].min(), bounds.min(initial=np.inf))
        _log_axis(grid[0, 0], "y", low / 1.3, top * 1.3)
    for axes in grid[:, 0]:
        axes.set_ylabel("Relative error" if metric == ERROR else metric)
    _legend(figure, columns)
    return figure


def _panel(axes: Any, summary: Summary, table: pd.DataFrame, styles: Styles) -> None:
    x = summary.horizontal_axis
    for method, title in summary.titles.items():
        rows, style = table[table.estimator == method], styles[method]
        axes.plot(rows[x], rows["mean"], label=title, lw=1.3, ms=5, mfc="none", **style)
        band = (rows[x], rows.lowest, rows.highest)
        if len(rows) > 1:
            axes.fill_between(*band, color=style["color"], alpha=0.18, lw=0)
        else:
            axes.vlines(*band, color=style["color"], alpha=0.5)
    if len(short := table[(table.failed + table.pending > 0) & (table.fits > 0)]):
        axes.plot(short[x], short["mean"], "kx", ms=8, label="Mean lacks failed or pending fits")
    if table[x].min() > 0:
        _log_axis(axes, "x", table[x].min() / 1.2, table[x].max() * 1.2)
    axes.set_xlabel("Fraction of cells trusted" if x == "fraction" else axis_name(x))
    axes.grid()


def time_figure(summary: Summary, styles: Styles) -> Figure | None:
    """A mark for each method at each setting. A line joins those of one panel."""
    table = summary.errors[(summary.errors["mean"] > 0) & (summary.errors.median_seconds > 0)]
    if table.empty:
        return None
    figure = Figure(figsize=(6.4, 3.8))
    axes, panels = figure.subplots(), summary.panels(table.sort_values(summary.horizontal_axis))
    for method, title in summary.titles.items():
        rows = table[table.estimator == method]
        axes.plot(rows.median_seconds, rows["mean"], label=title, lw=0, ms=5, **styles[method])
        for _, panel in panels if len(panels) <= _PANELS_PER_FIGURE else ():
            rows = panel[panel.estimator == method]
            axes.plot(rows.median_seconds, rows["mean"], c=styles[method]["color"], lw=1, alpha=0.3)
    for which, values in (("x", table.median_seconds), ("y", table["mean"])):
        _log_axis(axes, which, values.min() / 1.3, values.max() * 1.3)
    axes.set(xlabel="Median seconds to fit", ylabel="Relative error")
    axes.grid()
    _legend(figure, 1)
    return figure


def _legend(figure: Figure, columns: int) -> None:
    named = {
        name: handle
        for axes in figure.axes
        for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if named:
        across = min(len(named), columns + (3 if max(map(len, named)) < 13 else 1))
        across = math.ceil(len(named) / math.ceil(len(named) / across))  # In even rows.
        figure.legend(named.values(), named, loc="outside upper center", ncols=across)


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


def truth_figure(truth: Truth) -> Figure:
    if math.prod(truth.shape) <= _RATES_SAMPLED:
        rates, title = truth.dense().ravel(), "Entries of M"
    else:
        rng = np.random.default_rng(0)
        cells = np.array([rng.integers(size, size=_RATES_SAMPLED) for size in truth.shape])
        rates, title = truth.at(cells), f"{_RATES_SAMPLED:,} random entries of M"
    shown = [(truth.stack(), "Entries of the factors")] if isinstance(truth, CPModel) else []
    shown.append((rates, title))
    figure = Figure(figsize=(3.75 * len(shown), 2.9))
    for axes, (values, name) in zip(
        figure.subplots(1, len(shown), squeeze=False).flat, shown, strict=True
    ):
        counts, edges = np.histogram(values, 40, (0.999 * values.min(), 1.001 * values.max()))
        axes.stairs(counts, edges, fill=True, color="#0072B2")
        axes.set(title=name, xlabel="Value", ylabel="Number")
    return figure
