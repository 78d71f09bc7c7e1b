"""A study's report, from its gathered datasets."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ztpdist.io.writing import replacing
from ztpdist.io.zarr_store import open_dataset
from ztpdist.model.simulation import Setting, file_name
from ztpdist.report.page import embedded, figure_style, png, write_page
from ztpdist.report.study.claims import TIE, judge
from ztpdist.report.study.exports import export
from ztpdist.report.study.figures import Styles, metric_figures, time_figure, truth_figure
from ztpdist.report.study.summary import ERROR, Summary, describe
from ztpdist.report.study.tables import ReportTable, metric_title, result_tables
from ztpdist.report.study.tally import Tally
from ztpdist.report.study.theory import theory_tables
from ztpdist.report.study.uncertainty import LEVEL
from ztpdist.study.config.cells import Study
from ztpdist.study.run.progress import describe_failures
from ztpdist.study.store.manifest import Manifest
from ztpdist.study.store.output import Output
from ztpdist.study.store.tensors import DamagedTensor, StoredTensor


def write_report(study: Study, run: str = "") -> None:
    output, experiments, summaries = Output(study.output), [], []
    progress, styles = Tally(), Styles()
    with figure_style(), replacing(output.tables) as tables:
        for sweep in study.sweeps:
            dataset = open_dataset(output.dataset(sweep.name))
            progress.include(sweep, dataset)
            summaries.append(summary := Summary(sweep, dataset))
            section = _section(study, summary, styles)
            section["note"] = dataset.attrs.get("note")
            export(section["tables"], tables / sweep.name)
            experiments.append(section)
        verdicts = judge([summary.errors for summary in summaries])
        header, rows = ["Claim", "Verdict", "Evidence"], [*map(list, verdicts)]
        claims = ReportTable("claims", "The claims of López, Dunlavy and Lehoucq", "", header, rows)
        export([claims], tables / "_paper")  # No experiment can have this name.
        truths = list(_truths(study, output))
    write_page(
        output.report,
        "study.html",
        progress=progress,
        failures=list(describe_failures(progress.failures, progress.failed)),
        verdicts=verdicts,
        methods=_methods(summaries),
        tie=TIE - 1,
        level=LEVEL,
        truths=truths,
        experiments=experiments,
        config=json.dumps(json.loads(study.config.to_json("code")), indent=1, ensure_ascii=False),
        versions={k[:-8]: v for k, v in dataset.attrs.items() if k.endswith("_version")},
        made_by=sorted(progress.versions),
    )
    published = [output.report, output.figures, output.tables, output.replay, output.code]
    replace(Manifest.read(output), run=run).write(output, published)


def _section(study: Study, summary: Summary, styles: Styles) -> dict[str, Any]:
    sweep, figures, plots = summary.sweep, Output(study.output).figures, []
    for metric in summary.metrics:
        folder, images = figures if metric == ERROR else figures / "metrics" / metric, []
        for page, figure in enumerate(metric_figures(summary, metric, styles), 1):
            at = (
                (folder, sweep.name)
                if page == 1
                else (folder / "continued", f"{sweep.name}-{page}")
            )
            images.append(_publish(figure, *at))
        plots.append({"title": metric_title(metric), "images": images})
    timed = time_figure(summary, styles)
    fixed = {n: v[0] for n, v in sweep.axes.items() if len(v) == 1 and n != "estimator"}
    given: Any = study.config.experiments[sweep.name]
    if given.data:
        fixed = {"data": str(sweep.asked[0].setting), **fixed}
    for entry in (*given.generator, *given.sampling):
        options = (option for option in entry.options.items() if option[0] not in entry.swept)
        fixed |= {f"{name} of {entry.name or entry.use}": value for name, value in options}
    return {
        "name": sweep.name,
        "fixed": describe(fixed | {"replicates": sweep.replicates}),
        "draws": sweep.draws,
        "simulated": not given.data,
        "plots": plots,
        "time": timed and _publish(timed, figures / "time", sweep.name),
        "tables": [t for t in (*result_tables(summary), *theory_tables(summary)) if t.rows],
        "counts": summary.errors[["fits", "unconverged", "failed", "pending"]].sum().to_dict(),
    }


def _methods(summaries: list[Summary]) -> list[dict[str, Any]]:
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for summary in summaries:
        for name, groups in summary.points.groupby("estimator", sort=False)["group"]:
            method, title = groups.iloc[0].method, summary.titles[str(name)]
            values = {
                option: dict.fromkeys(str(group.method.options[option]) for group in groups)
                for option in method.options
            }
            options = "; ".join(f"{option} {', '.join(seen)}" for option, seen in values.items())
            found[title, method.estimator.name + options] = {
                "title": title,
                "use": method.estimator.name,
                "options": options,
                "version": "".join(plugin.version for plugin in method.plugins),
                "told": method.estimator.needs_mask,
            }
    return list(found.values())


def _truths(study: Study, output: Output) -> Iterator[dict[str, Any]]:
    """The histograms of each generator's first setting."""
    firsts: dict[str, Setting] = {}
    for setting in study.simulated:
        firsts.setdefault(setting.generator.use, setting)
    for generator, setting in firsts.items():
        try:  # A report runs none of the user's code.
            own = setting.generator.version
            truth = StoredTensor(output.tensors, setting).truth() if own else setting.draw_rates()
        except DamagedTensor:
            continue
        image = _publish(truth_figure(truth), output.figures / "true_rates", file_name(generator))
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
