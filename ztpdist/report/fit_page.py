"""The report of one fit."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ztpdist.data.labels import Labels
from ztpdist.report import model_figures, outage_figures
from ztpdist.report.page import embedded, figure_style, png, write_page
from ztpdist.report.verdict import describe_outage, judge
from ztpdist.results.fit import Fit
from ztpdist.results.timed import TimedFit

_PANELS, _ROWS = 4, 25
_COUNTS = ("observed", "total", "lost", "low", "high", "lower", "upper", "cells", "count")


class Table(NamedTuple):
    """Each column is a name, and whether it holds numbers."""

    columns: list[tuple[str, bool]]
    rows: list[tuple[str, ...]]
    left_out: int


def write_report(path: Path, fit: Fit, tables: Mapping[str, pd.DataFrame], title: str) -> None:
    labels, order = fit.labels or Labels.default(fit.shape), len(fit.shape)
    figures: dict[str, Any] = dict.fromkeys(("overview", "components", "ranks", "observed"))
    shown: dict[str, Any] = dict.fromkeys(("outages", "totals", "suspects", "overall"))
    panels = []
    with figure_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The tables have every script.
        if isinstance(fit, TimedFit):
            figures["overview"] = outage_figures.overview(fit.imputation)
            numbers, outages = fit.imputation.outage_order, tables["outages"]
            for row, number in enumerate(numbers[:_PANELS]):
                figure = outage_figures.outage(fit.imputation, number)
                panels.append((describe_outage(outages, row), embedded(figure, png(figure))))
            shown["outages"] = _table(outages, outages.index, order - len(fit.time))
        else:
            figures["components"] = model_figures.components(fit, labels)
            figures["ranks"] = model_figures.rank_choice(fit) if fit.trials else None
            figures["observed"] = fit.counts and model_figures.observed(fit)
        images = {
            name: figure and embedded(figure, png(figure)) for name, figure in figures.items()
        }
    if (totals := tables.get("totals")) is not None:
        largest = (totals.total - totals.observed).nlargest(_ROWS).index.sort_values()
        shown["totals"] = _table(totals, largest, totals.columns.get_loc("observed"))
        shown["overall"] = fit.totals().iloc[0].to_dict()
    if ((suspects := tables.get("suspects")) is not None and "single cells" in fit.losses) or (
        not fit.time and suspects is not None
    ):
        shown["suspects"] = _table(
            suspects.drop(columns=["count", "probability_positive"]), suspects.index, order
        )
    shown["any_open"] = "outages" in tables and tables["outages"].open.any()
    context = {"title": title, "fit": fit, "verdict": judge(fit), "modes": labels.modes}
    components = min(fit.rank, model_figures.COMPONENTS_SHOWN)
    write_page(path, "fit.html", **context, **shown, images=images, panels=panels, shown=components)


def _table(frame: pd.DataFrame, rows: pd.Index, labels: int) -> Table:
    """The first few of `rows`. The first columns are `labels`, and empty there means all."""
    part, texts, columns = frame.loc[rows[:_ROWS]], [], []
    for at, (name, column) in enumerate(part.items()):
        numeric = at >= labels and column.dtype.kind in "iuf" and name not in ("start", "end")
        if numeric:
            form = "{:,.0f}" if name in _COUNTS or column.max() >= 100 else "{:.2f}"
            texts.append(list(map(form.format, column)))
        elif column.dtype == bool and at >= labels:
            texts.append(["yes" if flag else "" for flag in column])
        else:
            written = zip(Labels.text(column.to_numpy()), column.isna(), strict=True)
            texts.append(["(all)" if blank else text for text, blank in written])
        columns.append(
            (str(name) if at < labels else str(name).replace("_", " ").capitalize(), numeric)
        )
    return Table(columns, list(zip(*texts, strict=True)), len(frame) - len(part))
