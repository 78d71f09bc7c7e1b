"""A study's report, from its gathered datasets."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ztpdist.io.writing import replacing
from ztpdist.io.zarr_store import open_dataset
from ztpdist.model.generators import DEFAULTS
from ztpdist.model.simulation import Setting, file_name
from ztpdist.report.page import embedded, figure_style, png, write_page
from ztpdist.report.study.claims import TIE, judge
from ztpdist.report.study.exports import export
from ztpdist.report.study.figures import Styles, figures_of, plots, time_figure, truth_figure
from ztpdist.report.study.summary import ERROR, Summary, describe
from ztpdist.report.study.tables import ReportTable, describe_draws, result_tables
from ztpdist.report.study.tally import Tally
from ztpdist.report.study.theory import theory_tables
from ztpdist.report.study.uncertainty import LEVEL
from ztpdist.study.config.specs import Value
from ztpdist.study.config.study import Study
from ztpdist.study.config.sweep import Sweep
from ztpdist.study.run.progress import describe_failures
from ztpdist.study.store.manifest import Manifest
from ztpdist.study.store.output import Output
from ztpdist.study.store.tensors import DamagedTensor, StoredTensor

type Context = dict[str, Any]
"""What a part of the page's template is filled with."""


def write_report(study: Study, run: str = "") -> None:
    output, experiments, summaries = Output(study.output), [], []
    progress, styles = Tally(), Styles()
    with figure_style(), replacing(output.tables) as tables:
        for sweep in study.sweeps:
            dataset = open_dataset(output.dataset(sweep.name))
            summaries.append(summary := Summary(sweep, dataset))
            progress.include(summary.sweep, dataset)
            section = _section(study, summary, styles)
            section["note"] = dataset.attrs.get("note")
            export(section["tables"], tables / sweep.name)
            experiments.append(section)
        verdicts = judge([summary.errors for summary in summaries])
        header, rows = ["Claim", "Verdict", "Evidence"], [*map(list, verdicts)]
        claims = ReportTable("claims", "The claims of López, Dunlavy and Lehoucq", "", header, rows)
        if verdicts:
            export([claims], tables / "_paper")  # No experiment can have this name.
        truths = list(_truths(study, output))
    write_page(
        output.report,
        "study.html",
        title=study.config.title or ", ".join(study.experiments),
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
    published = [output.report, output.figures, output.tables, output.replay]
    replace(Manifest.read(output), run=run).write(output, published)


def _section(study: Study, summary: Summary, styles: Styles) -> Context:
    sweep, figures, shown = summary.sweep, Output(study.output).figures, []
    for plot in plots(summary):
        folder = figures if plot.name == ERROR else figures / "metrics" / plot.name
        images = [
            _publish(figure, folder, sweep.name)
            if page == 1
            else _publish(figure, folder / "continued", f"{sweep.name}-{page}")
            for page, figure in enumerate(figures_of(summary, plot, styles), 1)
        ]
        shown.append(
            {"title": plot.title, "images": images, "of_means": plot.name in summary.metrics}
        )
    timed = time_figure(summary, styles)
    return {
        "name": sweep.name,
        "fixed": describe(_fixed(sweep) | {"replicates": sweep.replicates}),
        "draws": describe_draws(summary) if sweep.draws > 1 else "",
        "simulated": not sweep.given.data,
        "plots": shown,
        "time": timed and _publish(timed, figures / "time", sweep.name),
        "tables": [t for t in (*result_tables(summary), *theory_tables(summary)) if t.rows],
        "counts": summary.errors[["fits", "unconverged", "failed", "pending"]].sum().to_dict(),
    }


def _fixed(sweep: Sweep) -> dict[str, Value]:
    """What the experiment does not vary, with the defaults that users' generators kept."""
    given, fixed = sweep.given, dict[str, Value]()
    if given.data:
        fixed["data"] = str(sweep.asked[0].setting)
    fixed |= {
        n: values[0] for n, values in sweep.grid.items() if len(values) == 1 and n != "estimator"
    }
    for spec in (*given.generator, *(given.noise or ()), *given.sampling):
        options = (option for option in spec.options.items() if option[0] not in spec.swept)
        fixed |= {f"{name} of {spec.name or spec.use}": value for name, value in options}
    for setting in (point.setting for point in sweep.points if point):
        if isinstance(setting, Setting):
            kept = (name for name in DEFAULTS if name not in setting.numbers)
            defaults, use = setting.generator.declaration.defaults, setting.generator.use
            fixed |= {f"{name} of {use}": defaults.get(name, "its default") for name in kept}
    return fixed


def _methods(summaries: list[Summary]) -> list[Context]:
    found: dict[tuple[str, str], Context] = {}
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


def _truths(study: Study, output: Output) -> Iterator[Context]:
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
