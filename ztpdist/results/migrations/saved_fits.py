"""A `model.zarr` of format 1 or 2, which had a variable or an attribute for each field."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ztpdist.data.blanks import Blanks, Partial
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.labels import Labels
from ztpdist.engine.stopping import Status
from ztpdist.io.writing import FORMAT_KEY
from ztpdist.model.cp import CPModel
from ztpdist.model.dropouts import NEVER
from ztpdist.model.dropouts.truncated import Truncated
from ztpdist.model.likelihoods import LIKELIHOODS
from ztpdist.results.fit import Fit
from ztpdist.results.migrations.along_time import fit_along_time
from ztpdist.results.serializer import Arrays
from ztpdist.results.variable_names import safe_names


def migrate(dataset: xr.Dataset) -> Fit:
    arrays = {str(name): array.to_numpy() for name, array in dataset.variables.items()}
    if _checksum(arrays) != dataset.attrs["checksum"]:
        raise ValueError("its arrays do not match their checksum")
    details = json.loads(dataset.attrs["details"])
    if dataset.attrs[FORMAT_KEY] == 1:
        details |= _added_in_format_2(details)
    time = details.pop("time", None)
    fields = _fit_fields(details, arrays)
    if time is None:
        return Fit(**fields)
    return fit_along_time(
        fields,
        time_modes=tuple(time["modes"]),
        rates=arrays["listed_rates"],
        lost=arrays["listed_probability"],
        outages=arrays["listed_outages"],
        errors={name: np.array(values) for name, values in time["errors"].items()},
        uneven=time["uneven"],
        drift=time["drift"],
    )


def _fit_fields(details: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    likelihood = LIKELIHOODS[details["likelihood"]]
    if threshold := details.pop("threshold"):
        likelihood = replace(likelihood, dropout=Truncated(threshold))
    modes = tuple(details.pop("modes"))
    names, labels = safe_names(modes), None
    if details.pop("labelled"):
        values = (arrays[name] for name in names)
        labels = Labels(
            modes, tuple(v.astype(object) if v.dtype.kind in "TU" else v for v in values)
        )
    scale = arrays["weights"] ** (1 / len(modes))
    model = CPModel(tuple(arrays[f"factor_{name}"] * scale for name in names))
    if counts := details.pop("counts", None):
        counts |= {name: arrays.get(f"listed_{name}") for name in ("values", "exposure", "trusted")}
        counts["notes"] = tuple(counts["notes"])
        if "listed_part_coords" in arrays:
            blanks = Blanks(*arrays["listed_part_blanks"])
            counts["partial"] = Partial(arrays["listed_part_coords"], blanks)
        details["source"] = Counts(model.shape, arrays["listed_coords"], labels=labels, **counts)
    if "structural_coords" in arrays:
        details["structural"] = cell_set(model.shape, arrays["structural_coords"])
    return details | {
        "model": model,
        "labels": labels,
        "likelihood": likelihood,
        "status": Status(details["status"]),
        "empty_slices": tuple(np.flatnonzero(arrays[f"empty_{name}"]) for name in names),
    }


def _added_in_format_2(details: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew these likelihoods, and only by their parameters and their threshold."""
    kind = (set(details["parameters"]), details["threshold"] > 0)
    names = ("poisson", "nb", "bnb", "zip", "zinb", "zibnb", "ztp", "ztnb")
    name = next(n for n in names if (LIKELIHOODS[n].names, LIKELIHOODS[n].threshold > 0) == kind)
    tried = {name, *(trial["method"] for trial in details["trials"])}
    sought = any(LIKELIHOODS[n].dropout != NEVER for n in tried if n in names)
    return {"likelihood": name, "share_estimated": sought}


def _checksum(arrays: Arrays) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for _, array in sorted(arrays.items()):
        if array.dtype.kind == "M":
            array = array.astype("datetime64[us]").astype(np.int64)
        if array.dtype.kind in "biuf":
            digest.update(np.nan_to_num(array.astype("<f8"), nan=-1).tobytes())
        else:
            digest.update("\0".join(map(str, array)).encode())
    return digest.hexdigest()
