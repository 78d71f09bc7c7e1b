"""Pictures of a CP model: its components, how it was chosen, and how it meets the counts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ztpdist.data.labels import Labels
from ztpdist.model.cp import CPModel
from ztpdist.report.page import BLUE, ORANGE, shortened
from ztpdist.results.fit import Fit

COMPONENTS_SHOWN, _BARS = 10, 10
_PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")


def components(fit: Fit, labels: Labels) -> Figure:
    shown, order = min(fit.rank, COMPONENTS_SHOWN), len(fit.shape)
    figure = Figure(figsize=(min(3.4 * order + 0.6, 14), 0.3 + 1.65 * shown))
    grid = figure.subplots(shown, order, squeeze=False)
    # Over the known cells only: what a component would put in the others is extrapolation.
    scaled = [fit.factors[0] * fit.weights, *fit.factors[1:]]
    parts = (CPModel(tuple(factor[:, [r]] for factor in scaled)) for r in range(fit.rank))
    masses = [[m.clip(0) for m in replace(fit, model=part).slice_totals] for part in parts]
    totals = np.array([mass[0].sum() for mass in masses])
    for r, row in zip(np.argsort(-totals, kind="stable"), grid, strict=False):
        for axes, mass, values, empty in zip(
            row, masses[r], labels.values, fit.empty_slices, strict=True
        ):
            _profile(
                axes, np.delete(100 * mass / (totals[r] or 1), empty), np.delete(values, empty)
            )
        row[0].set_ylabel(f"{r + 1}: {totals[r] / totals.sum():.0%}", weight="bold")
    for axes, mode in zip(grid[0], labels.modes, strict=True):
        axes.set_title(mode, weight="bold")
    return figure


def _profile(axes: Any, shares: np.ndarray, values: np.ndarray) -> None:
    """Along the labels if they have an order, and otherwise the greatest few by name."""
    axes.tick_params(labelsize=7.5)
    if values.dtype.kind in "iufM":
        order = np.argsort(values)
        if len(values) <= 40 and values.dtype.kind != "M":
            axes.bar(values, shares, 0.8 * np.diff(values[order]).min(initial=1), color=BLUE)
        else:
            axes.plot(values[order], shares[order], color=BLUE, lw=1)
        if values.dtype.kind != "M":
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=values.dtype.kind != "f"))
        axes.set_ylim(0)
    else:
        top = np.argsort(-shares, kind="stable")[:_BARS][::-1]
        names = [shortened(text, 22) for text in Labels.text(values[top])]
        axes.barh(range(len(top)), shares[top], color=BLUE, tick_label=names)


def rank_choice(fit: Fit) -> Figure:
    scores = fit.scores
    scores["score"] -= scores.score[scores.chosen].iloc[0]
    figure = Figure(figsize=(9, 3.2))
    for axes, name in zip(figure.subplots(1, 2), ("rank", "method"), strict=True):
        at_rank = scores["rank"] == fit.rank
        rows = scores[scores.chosen | ~at_rank if name == "rank" else at_rank]
        best = rows.sort_values("score").groupby(name).head(1).sort_values(name)
        places = range(len(best))
        axes.errorbar(places, best.score, best.standard_error, fmt="o", color=BLUE, ms=4)
        axes.plot(
            best[name].tolist().index(scores[name][scores.chosen].iloc[0]),
            0,
            "o",
            color=ORANGE,
            ms=9,
            label="Chosen",
        )
        axes.set_xticks(places, best[name].astype(str))
        axes.set_xlabel("Rank" if name == "rank" else f"Likelihood, at rank {fit.rank}")
        if best.score.max() > 30 * max(best.standard_error.median(), 1):
            linear = 10 ** np.ceil(np.log10(max(-best.score.min(), 10)))
            axes.set_yscale("symlog", linthresh=1.001 * linear)  # Or a tick can fall inside it.
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
            axes.set_ylim(min(1.5 * best.score.min(), -3), 2 * best.score.max())
        axes.grid(axis="y")
    figure.axes[0].set_ylabel("Held-out loss above the chosen model's")
    figure.axes[0].legend()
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
    left.loglog(means.expected, means.expected, color="#777777", lw=1, label="Expected")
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
        means.expected, means["true"], "--", color="#777777", lw=1, label="If every zero were true"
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
