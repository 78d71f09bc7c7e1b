"""A study's report, from its gathered datasets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from ztpdist.data.files.writing import replacing
from ztpdist.model.simulation import Setting
from ztpdist.report.page import embedded, figure_style, png, write_page
from ztpdist.report.study.claims import TIE, judge
from ztpdist.report.study.figures import error_figures, truth_figure
from ztpdist.report.study.summary import describe, summarise
from ztpdist.report.study.tables import tables
from ztpdist.report.study.tally import Tally
from ztpdist.study.cells import Study
from ztpdist.study.output import Output
from ztpdist.study.progress import describe_failures
from ztpdist.study.stamp import Stamp


def write_report(study: Study, run: str = "") -> None:
    output, experiments, summaries = Output(study.output), [], []
    progress = Tally()
    with figure_style():
        for sweep in study.sweeps:
            dataset = xr.open_zarr(output.dataset(sweep.name), chunks=None)
            summaries.append(summary := summarise(sweep, dataset))
            progress.include(sweep, dataset)
            first, *more = error_figures(sweep, summary)
            images = [_publish(first, output.figures, sweep.name)]
            for page, figure in enumerate(more, 2):
                images.append(
                    _publish(figure, output.figures / "continued", f"{sweep.name}-{page}")
                )
            fixed = {n: v[0] for n, v in sweep.axes.items() if len(v) == 1 and n != "method"}
            if data := study.config.experiments[sweep.name].data:
                fixed = {"data": Path(data.file).name, **fixed}
            experiments.append(
                {
                    "name": sweep.name,
                    "fixed": describe(fixed | {"replicates": sweep.replicates}),
                    "images": images,
                    "note": dataset.attrs.get("note"),
                    "tables": tables(sweep, summary),
                    "counts": summary[["fits", "unconverged", "failed", "pending"]].sum().to_dict(),
                }
            )
        truths = list(_truths(study, output))
    write_page(
        output.report,
        "study.html",
        progress=progress,
        failures=list(describe_failures(progress.failures, progress.failed)),
        verdicts=judge(summaries),
        methods={group.method for group in study.replicates},
        tie=TIE - 1,
        truths=truths,
        experiments=experiments,
        config=study.config.model_dump_json(indent=1, exclude_unset=True),
        versions={k[:-8]: v for k, v in dataset.attrs.items() if k.endswith("_version")},
    )
    replace(Stamp.read(output), run=run).write(output, [output.report, output.figures])


def _truths(study: Study, output: Output) -> Iterator[dict[str, Any]]:
    """The histograms of each generator's first setting."""
    firsts: dict[str, Setting] = {}
    for setting in study.simulated:
        firsts.setdefault(setting.generator, setting)
    for generator, setting in firsts.items():
        figure = truth_figure(setting, setting.draw_rates())
        image = _publish(figure, output.figures / "true_rates", generator)
        yield {"image": image, "setting": describe(setting.described())}


def _publish(figure: Figure, folder: Path, name: str) -> str:
    """Save a figure as PNG and PDF, and return it for embedding."""
    image = png(figure)
    figure.set_layout_engine("none")  # It is laid out now; again would double the time.
    with replacing(folder / f"{name}.png") as draft:
        draft.write_bytes(image)
    with replacing(folder / f"{name}.pdf") as draft:
        figure.savefig(draft)
    return embedded(figure, image)
