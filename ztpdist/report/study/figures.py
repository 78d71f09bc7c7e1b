"""The figures of a study: a metric against a swept setting, error against time, the true rates."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from scipy.special import ndtri

from ztpdist.model.cp import CPModel
from ztpdist.model.simulation import Truth
from ztpdist.report.study.summary import ERROR, Summary, as_text, axis_name, words
from ztpdist.report.study.theory import references
from ztpdist.report.study.uncertainty import LEVEL
from ztpdist.study.config.axes import label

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
_GREY = "#555555"
_SHORT = "Mean lacks failed or pending fits"
_LOG_TICKS = (
    (1.8, (1, 2, 5)),
    (2.6, (1, 3)),
    (math.inf, (1,)),
)  # By the decades that an axis spans.
_TICKS_AT_VALUES, _CHARACTERS_ACROSS = 8, 100
_PANELS_PER_FIGURE = 20
_MOST_FIGURES = 10
_RATES_SAMPLED = 10**6


class Styles(dict[str, dict[str, Any]]):
    """A colour and a marker for each method, the same in all of a study's figures."""

    def __missing__(self, method: str) -> dict[str, Any]:
        colour, marker = _COLOURS[len(self) % len(_COLOURS)], _MARKERS[len(self) % len(_MARKERS)]
        return self.setdefault(method, {"color": colour, "marker": marker})


class Plot(NamedTuple):
    """`table` has each point's `mean`, and the `lowest` and `highest` ends of its band.

    `target` is the value that a good method has, if there is one.
    """

    name: str
    title: str
    table: pd.DataFrame
    target: float = math.nan


def plots(summary: Summary) -> list[Plot]:
    found = [Plot(ERROR, words(ERROR), summary.errors)]
    found += [Plot(metric, words(metric), summary.of(metric)) for metric in summary.metrics[1:]]
    for estimand in summary.estimands:
        table = summary.performance(estimand).join(summary.errors[["failed", "pending"]])
        for measure, target in (("bias", 0), ("coverage", table["level"].max())):
            mean, reach = table[measure], ndtri((1 + LEVEL) / 2) * table[f"{measure}_mcse"]
            ends = (0, 1) if measure == "coverage" else (None, None)
            band = {"lowest": (mean - reach).clip(*ends), "highest": (mean + reach).clip(*ends)}
            title = f"{measure} of {words(estimand)}"
            found.append(
                Plot(f"{estimand}-{measure}", title, table.assign(mean=mean, **band), target)
            )
    return [plot for plot in found if plot.name == ERROR or plot.table["mean"].notna().any()]


def figures_of(summary: Summary, plot: Plot, styles: Styles) -> list[Figure]:
    panels = summary.panels(plot.table)[: _PANELS_PER_FIGURE * _MOST_FIGURES]
    pages = itertools.batched(panels, _PANELS_PER_FIGURE, strict=False)
    return [_figure(summary, plot, page, styles) for page in pages]


def _figure(
    summary: Summary, plot: Plot, panels: Sequence[tuple[str, pd.DataFrame]], styles: Styles
) -> Figure:
    columns = min(len(panels), 4 if len(panels) % 4 == 0 else 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(6.4, 2.8 * columns), 0.9 + (3.1 if columns < 3 else 2.6) * rows))
    grid, bounds = figure.subplots(rows, columns, sharey=True, squeeze=False), [np.zeros(0)]
    crowded = columns * max(len(title) for title, _ in panels) > _CHARACTERS_ACROSS
    for axes, (title, table) in zip(grid.flat, panels, strict=False):
        table = _horizontal_axis(axes, summary, table)
        _draw_methods(axes, summary, table, styles)
        for name, style, at, values in references(table) if plot.name == ERROR else ():
            axes.plot(at["@"], values, style, color=_GREY, lw=1, label=name)
            bounds.append(np.asarray(values, float))
        if not math.isnan(plot.target):
            axes.axhline(plot.target, color=_GREY, lw=1, ls="--")
        axes.set_title(title.replace(", ", "\n") if crowded else title, wrap=True)
        axes.set_axisbelow(True)
        axes.grid()
    for axes in grid.flat[len(panels) :]:
        axes.set_visible(False)
    if math.isnan(plot.target):
        _vertical_axis(grid[0, 0], pd.concat(table for _, table in panels), np.concatenate(bounds))
    for axes in grid[:, 0]:
        axes.set_ylabel(plot.title[0].upper() + plot.title[1:])
    _legend(figure, columns)
    return figure


def _horizontal_axis(axes: Axes, summary: Summary, table: pd.DataFrame) -> pd.DataFrame:
    """The rows from left to right, with their places in the column `@`."""
    name, title = summary.horizontal_axis, words(axis_name(summary.horizontal_axis))
    axes.set_xlabel("Fraction of entries trusted" if name == "fraction" else title.capitalize())
    if not summary.is_numeric(name):
        places = {label(value): at for at, value in enumerate(summary.axes[name])}
        axes.set_xticks([*places.values()], [*map(as_text, places)])
        axes.set_xlim(-0.5, len(places) - 0.5)
        return table.assign(**{"@": table[name].map(places)}).sort_values("@", kind="stable")
    values = np.sort(np.array(summary.axes[name], float))
    if _spans_decades(values) and _closest(np.log(values)) > _closest(values):
        _log_axis(axes, "x", values[0] / 1.2, values[-1] * 1.2)
    elif len(values) <= _TICKS_AT_VALUES and (len(values) == 1 or _closest(values) > 0.12):
        axes.set_xticks(values, [*map(as_text, values)])
    return table.assign(**{"@": table[name]}).sort_values("@", kind="stable")


def _vertical_axis(axes: Axes, shown: pd.DataFrame, bounds: np.ndarray) -> None:
    # Bounds may lie orders of magnitude higher. They are tabulated, and must not squash the means.
    bounds = bounds[bounds > 0].clip(max=60 * shown["highest"].max())
    if _spans_decades(np.concatenate([shown["mean"].dropna(), bounds])):
        lowest = shown["lowest"].clip(lower=shown["mean"] / 5)  # An interval may reach below 0.
        low, top = bounds.min(initial=lowest.min()), bounds.max(initial=shown["highest"].max())
        _log_axis(axes, "y", low / 1.3, top * 1.3)


def _spans_decades(values: np.ndarray) -> bool:
    """Whether they are positive, and differ by over a factor of ten."""
    return len(values) > 1 and 0 < 10 * values.min() < values.max()


def _closest(values: np.ndarray) -> float:
    """The least gap between rising values, as a share of their range."""
    return np.diff(values).min() / np.ptp(values)


def _draw_methods(axes: Axes, summary: Summary, table: pd.DataFrame, styles: Styles) -> None:
    joined = summary.is_numeric(summary.horizontal_axis)
    for order, (method, title) in enumerate(summary.titles.items()):
        rows, style = table[table.estimator == method], styles[method]
        if rows["mean"].isna().all():
            continue
        x = rows["@"] + (0 if joined else 0.5 * ((order + 0.5) / len(summary.titles) - 0.5))
        axes.plot(x, rows["mean"], label=title, lw=1.3 * joined, ms=5, mfc="none", **style)
        if joined and len(rows) > 1:
            axes.fill_between(x, rows.lowest, rows.highest, color=style["color"], alpha=0.18, lw=0)
        else:
            axes.vlines(x, rows.lowest, rows.highest, color=style["color"], alpha=0.5)
        if (short := (rows.failed + rows.pending > 0) & (rows.fits > 0)).any():
            axes.plot(x[short], rows["mean"][short], "kx", ms=8, label=_SHORT)


def time_figure(summary: Summary, styles: Styles) -> Figure | None:
    """A mark for each method at each setting. A line joins those of one panel."""
    table = summary.errors[(summary.errors["mean"] > 0) & (summary.errors.median_seconds > 0)]
    if len(table) < 2:  # There is nothing to compare.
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
        if _spans_decades(values.to_numpy()):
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
        named = dict(sorted(named.items(), key=lambda item: item[0] == _SHORT))
        across = min(len(named), columns + (3 if max(map(len, named)) < 13 else 1))
        across = math.ceil(len(named) / math.ceil(len(named) / across))  # In even rows.
        figure.legend(named.values(), named, loc="outside upper center", ncols=across)


def _log_axis(axes: Axes, which: str, low: float, high: float) -> None:
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    axis, decades = getattr(axes, f"{which}axis"), math.log10(high / low)
    steps = next(steps for most, steps in _LOG_TICKS if decades < most)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def truth_figure(truth: Truth) -> Figure:
    if math.prod(truth.shape) <= _RATES_SAMPLED:
        rates, title = truth.dense().ravel(), "Entries of M"
    else:
        rng = np.random.default_rng(0)
        picked = np.array([rng.integers(size, size=_RATES_SAMPLED) for size in truth.shape])
        rates, title = truth.at(picked), f"{_RATES_SAMPLED:,} random entries of M"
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
