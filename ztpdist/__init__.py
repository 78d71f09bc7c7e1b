"""Low-rank Poisson rates from counts whose zeros cannot be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ztpdist.api import complete_matrix as complete_matrix
    from ztpdist.api import fit as fit
    from ztpdist.data.counts import Counts as Counts
    from ztpdist.engine.stopping import FitWarning as FitWarning
    from ztpdist.io.reading import read_counts as read_counts
    from ztpdist.model.simulation import Simulation as Simulation
    from ztpdist.model.simulation import simulate as simulate
    from ztpdist.report.fit_folder import save_fit as save_fit
    from ztpdist.results.fit import Fit as Fit
    from ztpdist.results.store import load_fit as load_fit
    from ztpdist.study.loading import load_cell as load_cell
    from ztpdist.study.performance import summarise as summarise
    from ztpdist.study.pipeline import run_study as run_study

__version__ = "0.3.0"

# Loaded on first use, so that `import ztpdist` and `ztpdist --help` are instant.
_HOMES = {
    "Counts": "data.counts",
    "Fit": "results.fit",
    "FitWarning": "engine.stopping",
    "Simulation": "model.simulation",
    "complete_matrix": "api",
    "fit": "api",
    "load_cell": "study.loading",
    "load_fit": "results.store",
    "read_counts": "io.reading",
    "run_study": "study.pipeline",
    "save_fit": "report.fit_folder",
    "simulate": "model.simulation",
    "summarise": "study.performance",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("ztpdist.theory")
    if name not in _HOMES:
        raise AttributeError(f"module 'ztpdist' has no attribute {name!r}")
    return getattr(import_module(f"ztpdist.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
