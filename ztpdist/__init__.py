"""Low-rank Poisson rates from counts whose zeros cannot be trusted."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ztpdist.files.model_store import load_fit as load_fit
    from ztpdist.files.reading import read_counts as read_counts
    from ztpdist.model.counts import Counts as Counts
    from ztpdist.model.simulation import Simulation as Simulation
    from ztpdist.model.simulation import simulate as simulate
    from ztpdist.outputs import save_fit as save_fit
    from ztpdist.pipeline import run_study as run_study
    from ztpdist.solve.completion import complete_matrix as complete_matrix
    from ztpdist.solve.fitting import fit as fit
    from ztpdist.solve.result import Fit as Fit
    from ztpdist.solve.stopping import FitWarning as FitWarning

__version__ = "0.1.0"

# Loaded on first use, so that `import ztpdist` and `ztpdist --help` are instant.
_HOMES = {
    "Counts": "model.counts",
    "Fit": "solve.result",
    "FitWarning": "solve.stopping",
    "Simulation": "model.simulation",
    "complete_matrix": "solve.completion",
    "fit": "solve.fitting",
    "load_fit": "files.model_store",
    "read_counts": "files.reading",
    "save_fit": "outputs",
    "run_study": "pipeline",
    "simulate": "model.simulation",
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
