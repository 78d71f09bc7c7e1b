"""Pictures of what was lost: every series against time, and single outages."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ztpdist.data.labels import Labels
from ztpdist.report.page import BLUE, ORANGE, shortened
from ztpdist.results.timed_imputation import TimedImputation

_UNKNOWN = "#c9c9c9"
_NAMED_ROWS, _MOST_ROWS, _MOST_COLUMNS, _MOST_POINTS = 48, 300, 900, 260


def site_axis(imputation: TimedImputation) -> int | None:
    """The series mode that outages most often name: its position among those modes."""
    if not (sizes := imputation.timeline.series_shape):
        return None
    named = (imputation.found.events.where >= 0).sum(axis=0)
    return max(range(len(sizes)), key=lambda n: (sizes[n] > 1, named[n], -n))


def overview(imputation: TimedImputation) -> Figure:
    timeline, axis = imputation.timeline, site_axis(imputation)

    def by_site(tensor: np.ndarray) -> np.ndarray:
        matrix = timeline.fold(tensor, 0).reshape(*timeline.series_shape or (1,), -1)
        return matrix.sum(tuple(set(range(matrix.ndim - 1)) - {axis or 0}), np.float32)

    losses = by_site(imputation.added * (imputation.lost > 0.5))
    planes = np.array(
        [
            by_site(imputation.blanks.counted),
            losses,
            *map(by_site, (blank := imputation.blanks.share, 1 - blank)),
        ]
    )
    named = len(losses) <= _NAMED_ROWS
    if not named:
        planes = planes[:, np.argsort(-losses.sum(axis=1), kind="stable")]
    width = -(-timeline.steps // _MOST_COLUMNS)
    if width > 1 and timeline.cycle > 1:  # Whole cycles, or nights would draw stripes.
        width = timeline.cycle * -(-width // timeline.cycle)
    for along, step in ((2, width), (1, -(-len(losses) // _MOST_ROWS))):
        planes = np.add.reduceat(planes, np.arange(0, planes.shape[along], step), along)
    counts, lost, blank, known = planes
    usual = np.quantile(counts, 0.98, axis=1, keepdims=True) + 1e-9
    image = np.ones((*counts.shape, 3))
    for share, colour in (
        (0.75 * (counts / usual).clip(0, 1), BLUE),
        (np.where(known > 0, blank / (blank + known).clip(1), 1), _UNKNOWN),
        (np.sqrt(lost / (lost + counts + 1e-9)), ORANGE),
    ):
        image += share[:, :, None] * (to_rgb(colour) - image)

    height = 0.85 + (max(0.19 * len(losses), 0.9) if named else 4.5)
    figure = _figure(10, height)
    labels = (
        [] if axis is None else Labels.text(imputation.labels.values[timeline.series_modes[axis]])
    )
    names = [shortened(name, 28) for name in labels] if named else [" " * 8]
    margin = 0.02 + 0.0065 * max(map(len, names), default=0)
    axes = figure.add_axes((margin, 0.45 / height, 0.975 - margin, 1 - 0.85 / height))
    edges = _time_axis(axes, imputation, np.array([0, min(image.shape[1] * width, timeline.steps)]))
    axes.imshow(
        image, aspect="auto", interpolation="nearest", extent=(edges[0], edges[1], len(losses), 0)
    )
    if axis is None:
        axes.set_yticks([])
    elif named:
        axes.set_yticks(np.arange(len(names)) + 0.5, names, size=8)
        axes.hlines(range(1, len(names)), *edges, color="white", lw=1)
    else:
        axes.set_ylabel(
            f"{imputation.labels.modes[timeline.series_modes[axis]]}, the largest loss first"
        )
    kinds = {
        "Counted (darker is more)": BLUE,
        "Not in the data": _UNKNOWN,
        "Zeros found false": ORANGE,
    }
    handles = [Patch(color=colour, label=text) for text, colour in kinds.items()]
    figure.legend(handles=handles, ncols=3, loc="upper right")
    return figure


def outage(imputation: TimedImputation, number: int) -> Figure:
    """The series around one outage, summed over all that it hit, with the fill and its band."""
    timeline = imputation.timeline
    where, start, stop = (a[number].tolist() for a in imputation.found.events[:3])
    margin = max(stop - start, 2 * timeline.cycle, 8)
    first, last = max(start - margin, 0), min(stop + margin, timeline.steps)
    width = 1
    if last - first > _MOST_POINTS:  # In whole cycles.
        width = timeline.cycle * -(-(last - first) // (timeline.cycle * _MOST_POINTS * 2))
        first, last = first // width * width, last // width * width
    bins = np.full((*timeline.series_shape, timeline.steps), -1)
    bins[*(slice(None) if at < 0 else at for at in where), first:last] = (
        np.arange(last - first) // width
    )
    bins[~timeline.fold(imputation.counts > 0, False).any(axis=1).reshape(bins.shape[:-1])] = -1
    observed, total, low, high = imputation.sums(
        timeline.unfold(bins.reshape(-1, timeline.steps) + 1) - 1, (last - first) // width
    )

    figure = _figure(4.9, 2.1)
    axes = figure.add_axes((0.13, 0.2, 0.82, 0.76))
    times = _time_axis(axes, imputation, np.arange(first, last + 1, width))
    filled = total - observed > 0.02 * total
    total, low, high = np.where(filled, [total, low, high], np.nan)
    axes.stairs(high, times, baseline=low, color=ORANGE, alpha=0.25, fill=True, lw=0)
    axes.stairs(total, times, baseline=None, color=ORANGE)
    axes.stairs(observed, times, baseline=None, color=BLUE)
    axes.set(xlim=times[[0, -1]], ylim=(0, 1.05 * max(observed.max(), high[filled].max(initial=1))))
    axes.set_ylabel(f"Count in {_duration(imputation, width)}", size=8)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda v, _: f"{v / 1e3:g}k" if v >= 1e4 else f"{v:g}")
    )
    axes.tick_params(labelsize=7.5)
    axes.xaxis.get_offset_text().set_fontsize(7.5)
    return figure


def _duration(imputation: TimedImputation, steps: int) -> str:
    timeline = imputation.timeline
    unit = "step"
    if timeline.stamps is not None and timeline.cycle > 12 and steps % timeline.cycle == 0:
        steps, unit = steps // timeline.cycle, "day"
    elif timeline.stamps is not None and timeline.cycle in (12, 24):
        unit = "month" if timeline.cycle == 12 else "hour"
    return f"each {unit}" if steps == 1 else f"{steps:,} {unit}s"


def _figure(width: float, height: float) -> Figure:
    """With fixed margins, as finding them would double the time to draw it."""
    figure = Figure(figsize=(width, height))
    figure.set_layout_engine("none")
    return figure


def _time_axis(axes: Any, imputation: TimedImputation, columns: np.ndarray) -> np.ndarray:
    """Where the starts of these columns lie along an axis that is labelled as time."""
    timeline = imputation.timeline
    real = np.flatnonzero(timeline.columns >= 0)
    real = real[np.argsort(timeline.columns[real])]
    places = timeline.columns[real]
    if timeline.stamps is not None:
        axes.xaxis_date()
        times = date2num(timeline.stamps[real])
        pace = np.ptp(times) / max(np.ptp(places), 1)
        return np.interp(columns, places, times) + pace * (
            columns - columns.clip(places[0], places[-1])
        )

    def name(column: float, _: Any) -> str:
        moment = timeline.moments[real[np.searchsorted(places, column).clip(max=len(real) - 1)]]
        return shortened(
            ", ".join(map(str, moment)) if isinstance(moment, tuple) else str(moment), 14
        )

    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(name))
    axes.set_xlabel(
        ", ".join(imputation.labels.modes[mode] for mode in timeline.modes), size=8, labelpad=1
    )
    return columns.astype(float)
