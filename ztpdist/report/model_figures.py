"""Pictures of a CP model: its components, how it was chosen, and how it meets the counts."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ztpdist.data.labels import Labels
from ztpdist.model.cp import CPModel
from ztpdist.report.page import BLUE, ORANGE, shortened
from ztpdist.results.factors import dimensions
from ztpdist.results.fit import Fit

COMPONENTS_SHOWN, _BARS = 10, 10
_GREY = "#777777"
_PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")


def components(fit: Fit, labels: Labels, intervals: xr.Dataset | None = None) -> Figure:
    """A row for each component and a column for each mode. `intervals` are `Fit.bootstrap`'s."""
    shown, order = min(fit.rank, COMPONENTS_SHOWN), len(fit.shape)
    figure = Figure(figsize=(min(3.4 * order + 0.6, 14), 0.3 + 1.65 * shown))
    grid = figure.subplots(shown, order, squeeze=False)
    # Over the known cells only: what a component would put in the others is extrapolation.
    scaled = [fit.factors[0] * fit.weights, *fit.factors[1:]]
    parts = (CPModel(tuple(factor[:, [r]] for factor in scaled)) for r in range(fit.rank))
    masses = [[m.clip(0) for m in fit.slice_totals_of(part)] for part in parts]
    totals = np.array([mass[0].sum() for mass in masses])
    for r, row in zip(np.argsort(-totals, kind="stable"), grid, strict=False):
        for n, (axes, name) in enumerate(zip(row, dimensions(labels), strict=True)):
            shares = 100 * masses[r][n][None] / (totals[r] or 1)
            if intervals is not None:
                ends = [intervals[f"factor_{name}{end}"][:, r] for end in ("", "_low", "_high")]
                shares = shares * np.array(ends) / fit.factors[n][:, r].clip(1e-300)
            used = np.delete(np.arange(fit.shape[n]), fit.empty_slices[n])
            _profile(axes, labels.values[n][used], *shares[:, used])
        title = f"{r + 1}: {totals[r] / totals.sum():.0%}"
        if intervals is not None:
            title += f"\nrecurs in {float(intervals.recurrence[r]):.0%}"
        row[0].set_ylabel(title, weight="bold")
    for axes, mode in zip(grid[0], labels.modes, strict=True):
        axes.set_title(mode, weight="bold")
    return figure


def _profile(axes: Axes, values: np.ndarray, shares: np.ndarray, *ends: np.ndarray) -> None:
    """Along the labels if they have an order, and otherwise the greatest few by name."""
    axes.tick_params(labelsize=7.5)
    if values.dtype.kind not in "iufM":
        top = np.argsort(-shares, kind="stable")[:_BARS][::-1]
        names = [shortened(text, 22) for text in Labels.text(values[top])]
        axes.barh(range(len(top)), shares[top], color=BLUE, tick_label=names)
        if ends:
            axes.hlines(range(len(top)), ends[0][top], ends[1][top], color=ORANGE, lw=1.5)
        return
    order = np.argsort(values)
    if len(values) <= 40 and values.dtype.kind != "M":
        axes.bar(values, shares, 0.8 * np.diff(values[order]).min(initial=1), color=BLUE)
        if ends:
            axes.vlines(values, ends[0], ends[1], color=ORANGE, lw=1.5)
    else:
        axes.plot(values[order], shares[order], color=BLUE, lw=1)
        if ends:
            axes.fill_between(
                values[order], ends[0][order], ends[1][order], color=ORANGE, alpha=0.5, lw=0
            )
    if values.dtype.kind != "M":
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=values.dtype.kind != "f"))
    axes.set_ylim(0)


def rank_choice(fit: Fit) -> Figure:
    """The best held-out score at each rank, and that of each likelihood at the chosen rank."""
    scores = fit.scores.sort_values("score")
    scores["pair_levels"] = scores.get("pair_levels", False)
    chosen = scores[scores.chosen].iloc[0]
    scores["score"] -= chosen.score
    rivals = (scores["rank"] == fit.rank) & (scores.pair_levels == chosen.pair_levels)
    figure = Figure(figsize=(9, 3.2))
    left, right = figure.subplots(1, 2)

    by_rank = scores[scores.chosen | ~rivals].drop_duplicates(["pair_levels", "rank"])
    for levelled, rows in by_rank.sort_values("rank").groupby("pair_levels"):
        name, color = ("With pair levels", _GREY) if levelled else ("Factors alone", BLUE)
        left.errorbar(
            rows["rank"],
            rows.score,
            rows.standard_error,
            fmt="o-",
            color=color,
            ms=4,
            lw=1,
            label=name if by_rank.pair_levels.any() else None,
        )
    left.xaxis.set_major_locator(MaxNLocator(integer=True))
    left.set(xlabel="Rank", ylabel="Held-out loss above the chosen model's")

    by_method = scores[rivals].drop_duplicates("method").sort_values("method")
    right.errorbar(
        by_method.method, by_method.score, by_method.standard_error, fmt="o", color=BLUE, ms=4
    )
    right.set_xlabel(f"Likelihood, at rank {fit.rank}")

    for axes, rows, place in ((left, by_rank, fit.rank), (right, by_method, chosen.method)):
        axes.plot([place], [0], "o", color=ORANGE, ms=9, label="Chosen")
        if rows.score.max() > 30 * max(rows.standard_error.median(), 1):
            linear = 10 ** np.ceil(np.log10(max(-rows.score.min(), 10)))
            axes.set_yscale("symlog", linthresh=1.001 * linear)  # Or a tick can fall inside it.
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
            axes.set_ylim(min(1.5 * rows.score.min(), -3), 2 * rows.score.max())
        axes.grid(axis="y")
    left.legend()
    return figure


def observed(fit: Fit) -> Figure:
    assert fit.counts is not None
    cells = fit.cells_to_inspect(100_000)
    cells = cells.without(fit.structural).with_rest_listed()
    expected = np.maximum(fit.expected(cells), 1e-3)
    table = pd.DataFrame(
        {
            "expected": expected,
            "mean": cells.values / (1 - fit.false_share),
            "zero": cells.values == 0,
            "true": fit.chance_of_zero(expected),
        }
    )
    bins = table.groupby(np.floor(3 * np.log10(expected)))
    means = bins.mean()[bins.size() >= min(10, bins.size().max())]

    figure = Figure(figsize=(9, 3.4))
    left, right = figure.subplots(1, 2)
    left.loglog(means.expected, means.expected, color=_GREY, lw=1, label="Expected")
    left.plot(
        means.expected,
        means["mean"].where(means["mean"] > 0),
        "o",
        color=BLUE,
        ms=4,
        label="Observed, corrected for losses",
    )
    left.set_ylabel("Mean count")
    left.yaxis.set_major_formatter(_PLAIN_NUMBERS)
    right.semilogx(
        means.expected, means["true"], "--", color=_GREY, lw=1, label="If every zero were true"
    )
    if fit.false_share:
        with_losses = fit.false_share + (1 - fit.false_share) * means["true"]
        right.plot(means.expected, with_losses, color=ORANGE, label="With the estimated losses")
    right.plot(means.expected, means.zero, "o", color=BLUE, ms=4, label="Observed")
    right.set(ylabel="Share of cells that are zero", ylim=(-0.03, 1.03))
    for axes in (left, right):
        axes.set_xlabel("Expected count")
        axes.xaxis.set_major_formatter(_PLAIN_NUMBERS)
        axes.xaxis.set_minor_formatter("")
        axes.legend()
    return figure
