"""The folder that a fit is saved into."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from ztpdist.data.files.tensor_text import ktensor_text
from ztpdist.data.files.writing import spreadsheet_text, write_text
from ztpdist.data.labels import Labels
from ztpdist.estimators.results.fit import Fit
from ztpdist.estimators.results.store import STORE, is_model, safe_names, write_model

SUSPECTS = 1000

_FILES = (STORE, "model.ktensor", "weights.csv", "suspects.csv", "scores.csv", "report.html")


def check_folder(folder: Path, overwrite: bool) -> None:
    """Raise unless saving there loses nothing, or only an earlier fit that was given up."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder.")
    taken = [folder / name for name in _FILES if (folder / name).exists()]
    taken += sorted(folder.glob("factor_*.csv"))
    if taken and not is_model(folder / STORE):
        raise ValueError(f"{taken[0]} exists, and is not from an earlier fit. Name another folder.")
    if taken and not overwrite:
        raise ValueError(
            f"{folder} holds an earlier fit. Name another folder, or give --overwrite."
        )


def save_fit(
    fit: Fit, folder: str | Path, overwrite: bool = False, top: int = SUSPECTS, title: str = ""
) -> None:
    """Write the model, its factors, the `top` suspect zeros and a report. `load_fit` reads it."""
    from ztpdist.report.fit_page import write_report

    if not isinstance(fit, Fit):
        raise ValueError("save_fit takes the result of fit. For a matrix, save its rates().")
    folder = Path(folder).expanduser()
    check_folder(folder, overwrite)
    stale = [folder / name for name in _FILES[1:]]
    if is_model(folder / STORE):
        stale += [folder / f"{path.name}.csv" for path in (folder / STORE).glob("factor_*")]
    write_model(folder / STORE, fit)
    for path in stale:
        path.unlink(missing_ok=True)
    write_text(folder / "model.ktensor", ktensor_text(fit.weights, fit.factors))

    components = np.arange(1, fit.rank + 1)
    tables = {"weights": pd.DataFrame({"component": components, "weight": fit.weights})}
    labels = fit.labels or Labels.default(fit.shape)
    for n, name in enumerate(safe_names(labels.modes)):
        table = pd.DataFrame(fit.factors[n], columns=[f"component_{r}" for r in components])
        table.insert(0, labels.modes[n], labels.values[n], allow_duplicates=True)
        tables[f"factor_{name}"] = table
    if fit.trials:
        tables["scores"] = fit.scores
    if fit.counts is not None:
        tables["suspects"] = fit.suspects(top)
    for name, table in tables.items():
        write_text(folder / f"{name}.csv", spreadsheet_text(table))
    write_report(folder / "report.html", fit, tables.get("suspects"), title)
