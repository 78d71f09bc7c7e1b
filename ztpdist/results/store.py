"""A fit as a labelled, versioned Zarr store that plain xarray opens."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ztpdist import __version__
from ztpdist.data.blanks import Blanks, Partial
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.labels import Labels
from ztpdist.data.time import Timeline
from ztpdist.engine.stopping import Status
from ztpdist.io.writing import FORMAT_KEY, check_format, write_dataset
from ztpdist.model.cp import CPModel
from ztpdist.model.dropouts import NEVER
from ztpdist.model.dropouts.truncated import Truncated
from ztpdist.model.likelihoods import LIKELIHOODS
from ztpdist.results.errors import GapErrors
from ztpdist.results.fit import Fit
from ztpdist.results.timed import TimedFit

FORMAT = 2
STORE = "model.zarr"

_FIELDS = (
    *("method", "status", "iterations", "evaluations", "cells_used", "objective", "parameters"),
    *("prior", "threshold", "reference_objective", "trials", "stability", "exact"),
    "share_estimated",
)
_COUNT_FIELDS = ("rest_is_zero", "notes", "rows_left_out")
_CELL_ARRAYS = ("values", "exposure", "trusted")
_RESERVED = re.compile(r"(?i)component|weights|(factor|listed|structural|empty)_.*")


def safe_names(modes: tuple[str, ...]) -> list[str]:
    """The modes' names, changed only where one could not be a file or a variable of its own."""
    names: list[str] = []
    for mode in modes:
        name = re.sub(r"[^\w -]", "_", mode)[:60] or "mode"
        name = f"mode_{name}" if _RESERVED.fullmatch(name) else name
        while name.casefold() in map(str.casefold, names):
            name += "_"
        names.append(name)
    return names


def write_model(path: Path, fit: Fit, reading: Mapping[str, Any] | None = None) -> None:
    """`reading` is how the counts were read, for newer files to be read alike."""
    labels = fit.labels or Labels.default(fit.shape)
    names = safe_names(labels.modes)
    variables: dict[str, Any] = {"weights": ("component", fit.weights)}
    for name, factor, empty in zip(names, fit.factors, fit.empty_slices, strict=True):
        variables[f"factor_{name}"] = ((name, "component"), factor)
        variables[f"empty_{name}"] = (name, np.isin(np.arange(len(factor)), empty))
    details = {field: getattr(fit, field) for field in _FIELDS}
    details |= {
        "likelihood": fit.likelihood.name,
        "modes": labels.modes,
        "labelled": fit.labels is not None,
    }
    if fit.counts is not None:
        details["counts"] = {field: getattr(fit.counts, field) for field in _COUNT_FIELDS}
        variables["listed_coords"] = (("listed_mode", "listed_cell"), fit.counts.coords)
        for field in _CELL_ARRAYS:
            if (array := getattr(fit.counts, field)) is not None:
                variables[f"listed_{field}"] = ("listed_cell", array)
        if (part := fit.counts.partial) is not None:
            variables["listed_part_coords"] = (("listed_mode", "listed_part"), part.coords)
            variables["listed_part_blanks"] = (
                ("listed_fact", "listed_part"),
                np.array(part.blanks),
            )
    if fit.structural is not None:
        variables["structural_coords"] = (("listed_mode", "structural_cell"), fit.structural.coords)
    if isinstance(fit, TimedFit):
        variables["listed_rates"], variables["listed_probability"] = (
            (names, fit.levelled),
            (names, fit.lost),
        )
        variables["listed_outages"] = (("listed_outage", "listed_place"), fit.events)
        errors = {name: array.tolist() for name, array in asdict(fit.errors).items()}
        details["time"] = {
            "modes": fit.timeline.modes,
            "errors": errors,
            "uneven": fit.uneven,
            "drift": fit.drift,
        }

    coords = {name: _storable(values) for name, values in zip(names, labels.values, strict=True)}
    dataset = xr.Dataset(variables, {**coords, "component": np.arange(1, fit.rank + 1)})
    dataset.attrs = {
        FORMAT_KEY: FORMAT,
        "ztpdist_version": __version__,
        "method": fit.method,
        **fit.parameters,
        "details": json.dumps(details, default=lambda number: number.item()),
        "reading": json.dumps(reading or {}, default=list),
        "checksum": _checksum(dataset),
    }
    write_dataset(path, dataset)


def is_model(path: Path) -> bool:
    attributes = path / ".zattrs"
    return attributes.is_file() and {FORMAT_KEY, "details"} <= set(
        json.loads(attributes.read_bytes())
    )


class Stored(NamedTuple):
    path: Path
    format: int
    reading: dict[str, Any]


def stored(folder: str | Path) -> Stored:
    folder = Path(folder).expanduser()
    path = folder if is_model(folder) else folder / STORE
    if not is_model(path):
        raise ValueError(f"{folder} holds no fit: there is no {STORE} from ztpdist in it.")
    attributes = json.loads((path / ".zattrs").read_bytes())
    return Stored(path, attributes[FORMAT_KEY], json.loads(attributes.get("reading", "{}")))


def load_fit(folder: str | Path) -> Fit:
    """The fit that `save_fit` or `ztpdist fit` wrote into a folder."""
    path, version, _ = stored(folder)
    check_format(path, version, FORMAT)
    try:
        dataset = xr.open_zarr(path, chunks=None).load()
    except (OSError, ValueError, RuntimeError, KeyError) as error:
        raise ValueError(f"{path} is damaged: {error}.") from None
    if _checksum(dataset) != dataset.attrs["checksum"]:  # Zarr reads a lost chunk as its fill.
        raise ValueError(f"{path} is damaged: its arrays do not match their checksum.")

    details = json.loads(dataset.attrs["details"])
    if version == 1:
        details |= _added_in_format_2(details)
    likelihood = LIKELIHOODS[details["likelihood"]]
    if threshold := details.pop("threshold"):
        likelihood = replace(likelihood, dropout=Truncated(threshold))
    details["likelihood"] = likelihood
    modes = tuple(details.pop("modes"))
    names, arrays = safe_names(modes), {str(k): v.to_numpy() for k, v in dataset.variables.items()}
    labels = (
        Labels(modes, tuple(_storable(arrays[n]) for n in names))
        if details.pop("labelled")
        else None
    )
    scale = arrays["weights"] ** (1 / len(modes))
    model = CPModel(tuple(arrays[f"factor_{name}"] * scale for name in names))
    if fields := details.pop("counts", None):
        fields |= {field: arrays.get(f"listed_{field}") for field in _CELL_ARRAYS}
        fields["notes"] = tuple(fields["notes"])
        if "listed_part_coords" in arrays:
            blanks = Blanks(*arrays["listed_part_blanks"])
            fields["partial"] = Partial(arrays["listed_part_coords"], blanks)
        details["source"] = Counts(model.shape, arrays["listed_coords"], labels=labels, **fields)
    if "structural_coords" in arrays:
        details["structural"] = cell_set(model.shape, arrays["structural_coords"])
    details["status"] = Status(details["status"])
    empty = tuple(np.flatnonzero(arrays[f"empty_{name}"]) for name in names)
    details |= {"model": model, "labels": labels, "empty_slices": empty}
    if (time := details.pop("time", None)) is None:
        return Fit(**details)
    return TimedFit(
        **details,
        timeline=Timeline(labels or Labels.default(model.shape), tuple(time["modes"])),
        levelled=arrays["listed_rates"],
        lost=arrays["listed_probability"],
        events=arrays["listed_outages"],
        errors=GapErrors(**{name: np.array(values) for name, values in time["errors"].items()}),
        uneven=time["uneven"],
        drift=time["drift"],
    )


def _added_in_format_2(details: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew these likelihoods, and only by their parameters and their threshold."""
    kind = (set(details["parameters"]), details["threshold"] > 0)
    names = ("poisson", "nb", "bnb", "zip", "zinb", "zibnb", "ztp", "ztnb")
    name = next(n for n in names if (LIKELIHOODS[n].names, LIKELIHOODS[n].threshold > 0) == kind)
    tried = {name, *(trial["method"] for trial in details["trials"])}
    sought = any(LIKELIHOODS[n].dropout != NEVER for n in tried if n in names)
    return {"likelihood": name, "share_estimated": sought}


def _storable(values: np.ndarray) -> np.ndarray:
    return values if values.dtype.kind in "biufMm" else np.array([*map(str, values)], object)


def _checksum(dataset: xr.Dataset) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for name in sorted(map(str, dataset.variables)):
        array = dataset[name].to_numpy()
        if array.dtype.kind == "M":
            array = array.astype("datetime64[us]").astype(np.int64)
        if array.dtype.kind in "biuf":
            digest.update(np.nan_to_num(array.astype("<f8"), nan=-1).tobytes())
        else:
            digest.update("\0".join(map(str, array)).encode())
    return digest.hexdigest()
