"""A report of a study's finished cells, with no fitting."""

from ztpdist.report.study.page import write_report
from ztpdist.study.config.data import DataSetting
from ztpdist.study.config.study import Study
from ztpdist.study.store.gather import gather
from ztpdist.study.store.output import PUBLISH_SECONDS, Output
from ztpdist.study.store.replay import stored_study, write_replay
from ztpdist.study.store.salvage import repair
from ztpdist.study.store.tensors import ensure_tensors


def report_so_far(study: Study) -> list[str]:
    """Gather and report, during a run or after one. Returns what the reader should be told."""
    output = Output(study.output)
    if not (output.database.exists() or any(output.dataset(s.name).exists() for s in study.sweeps)):
        raise ValueError(f"{output.folder} has no results yet. Start the study with ztpdist run.")
    output.claim([sweep.name for sweep in study.sweeps])
    repaired = ""
    if idle := not output.is_in_use():
        with output.lock("write", PUBLISH_SECONDS):
            repaired = repair(output.database)
    with output.lock("publish", PUBLISH_SECONDS):
        notes = gather(study)
        if idle and not output.replay.exists():  # A run's has the code that made the results.
            data = [setting for setting in study.settings if isinstance(setting, DataSetting)]
            ensure_tensors(output.tensors, data, 1)
            write_replay(study)
        write_report(study)
    ran = stored_study(output.folder).loader.declarations if output.replay.exists() else {}
    for use, now in study.loader.declarations.items():
        if ran.get(use, now).version != now.version:
            notes.append(
                f"{use} was edited after the last run, so its cells are pending. "
                f"`ztpdist report {output.folder}` shows that run again."
            )
    return [note for note in (repaired, *notes, f"The report is {output.report}") if note]
