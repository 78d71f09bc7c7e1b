"""The report of one fit."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import xarray as xr

from ztpdist.data.groups import Grouping
from ztpdist.data.labels import Labels
from ztpdist.report.page import embedded, figure_style, png, write_page
from ztpdist.report.review import MOST_ROWS, Review
from ztpdist.report.verdict import Verdict
from ztpdist.results.fit import Fit
from ztpdist.results.imputation import Imputation
from ztpdist.results.timed import TimedFit
from ztpdist.results.timed_imputation import TimedImputation

_SUSPECTS = 25
_COUNTS = dict.fromkeys(("observed", "total", "low", "high", "lower", "upper"), "{:,.0f}")
_CHANGES = dict.fromkeys(("change", "low", "high"), "{:+.1%}")


class Table(NamedTuple):
    """Each column is a name, and whether it holds numbers."""

    columns: list[tuple[str, bool]]
    rows: list[tuple[str, ...]]
    left_out: int


def write_report(
    path: Path,
    fit: Fit,
    filled: Imputation | None,
    by: Sequence[str],
    tables: Mapping[str, pd.DataFrame],
    verdict: Verdict,
    title: str,
    command: str | None,
    intervals: xr.Dataset | None = None,
) -> None:
    """`tables` are those of the folder. Its totals are those of `filled`, grouped `by`."""
    labels = fit.labels or Labels.default(fit.shape)
    shown = dict[str, Table | None].fromkeys(("totals", "change", "suspects"))
    review, images = None, {}
    if (totals := tables.get("totals")) is not None:
        rows = (totals.high - totals.low).nlargest(MOST_ROWS).index.sort_values()
        shown["totals"] = _table(totals, rows, len(by), _COUNTS | {"measured": "{:.1%}"})
    if (change := tables.get("change")) is not None:
        named = change.columns.get_loc("change")
        shown["change"] = _table(change, change.index[:MOST_ROWS], named, _CHANGES)
    if (suspects := tables.get("suspects")) is not None and (
        not fit.time or "single cells" in fit.losses
    ):
        suspects = suspects.drop(columns=["count", "probability_positive"])
        shown["suspects"] = _table(suspects, suspects.index[:_SUSPECTS], len(fit.shape), _COUNTS)
    if isinstance(fit, TimedFit) and isinstance(filled, TimedImputation):
        review = Review(filled, fit.guidance.known, tables, Grouping(labels, by), rows.to_numpy())
    if not fit.time or intervals is not None:
        images = _model_figures(fit, labels, intervals)
    context = {"title": title, "fit": fit, "verdict": verdict, "modes": labels.modes}
    write_page(path, "fit.html", **context, **shown, images=images, review=review, command=command)


def _model_figures(fit: Fit, labels: Labels, intervals: xr.Dataset | None) -> dict[str, object]:
    from ztpdist.report import model_figures

    with figure_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The tables have every script.
        figures = {"components": model_figures.components(fit, labels, intervals)}
        if fit.trials and not fit.time:
            figures["ranks"] = model_figures.rank_choice(fit)
        if fit.counts and not fit.time:
            figures["observed"] = model_figures.observed(fit)
        images = {name: embedded(figure, png(figure)) for name, figure in figures.items()}
    return images | {
        "shown": min(fit.rank, model_figures.COMPONENTS_SHOWN),
        "intervals": intervals is not None and intervals.attrs,
    }


def _table(frame: pd.DataFrame, rows: pd.Index, labels: int, forms: Mapping[str, str]) -> Table:
    """Those `rows`. The first columns are `labels`, and empty there means all."""
    part, texts, columns = frame.loc[rows], [], []
    for at, (name, column) in enumerate(part.items()):
        if numeric := at >= labels and column.dtype.kind in "iuf":
            form = forms.get(str(name), "{:,.0f}" if column.max() >= 100 else "{:.2f}")
            texts.append(["–" if pd.isna(value) else form.format(value) for value in column])
        else:
            written = zip(Labels.text(column.to_numpy()), column.isna(), strict=True)
            texts.append(["(all)" if blank else text for text, blank in written])
        columns.append(
            (str(name) if at < labels else str(name).replace("_", " ").capitalize(), numeric)
        )
    return Table(columns, list(zip(*texts, strict=True)), len(frame) - len(part))
