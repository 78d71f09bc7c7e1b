"""A user's file in place of a generator."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.io.writing import FORMAT_KEY
from ztpdist.model.samplings import seed_for
from ztpdist.model.simulation import Sampled
from ztpdist.study.config.study_file import Keys

MAX_ENTRIES = 2**26


@dataclass(frozen=True)
class DataSetting(Sampled):
    """Its identity follows the counts, so a file that is moved or saved anew is not refitted.

    `counts` are as they were read, or the path of a study's stored tensor that holds them.
    """

    shape: tuple[int, ...]
    digest: str
    mean_rate: float
    exposed: bool
    seed: int
    source: Keys = field(compare=False)
    counts: Counts | Path | None = field(compare=False)
    slug = "data"

    @classmethod
    def of(cls, source: Keys, seed: int) -> DataSetting:
        from ztpdist.io.reading import read_counts

        options = dict(source)
        files = options.pop("file")
        path = _first(files)
        if stored := _stored_attributes(path):
            shape, *rest = stored["counts"]
            return cls(tuple(shape), *rest, seed, stored["source"], path)  # type: ignore[call-arg,arg-type]
        counts = read_counts(files, **options)
        if counts.size > MAX_ENTRIES:
            raise ValueError(f"{path} has {counts.size:,} entries; a study takes {MAX_ENTRIES:,}.")
        exposure = counts.exposure
        if exposure is not None:
            exposure = np.where(np.isnan(counts.values), 1.0, exposure)
        digest = hashlib.blake2b(bytes([counts.rest_is_zero]))
        for array in (counts.coords, np.nan_to_num(counts.values, nan=-1), exposure):
            digest.update(b"" if array is None else array.tobytes())
        mean, exposed = counts.total / counts.size, exposure is not None
        return cls(counts.shape, digest.hexdigest(), mean, exposed, seed, source, counts)

    @cached_property
    def identity(self) -> int:
        return seed_for(self.digest, self.shape, self.seed)

    def described(self) -> dict[str, object]:
        counts = [self.shape, self.digest, self.mean_rate, self.exposed]
        return {"source": self.source, "counts": counts}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"counts": None}  # Workers read them from the output folder.

    def __str__(self) -> str:
        return _first(self.source["file"]).name


def _first(files: str | list[str]) -> Path:
    return Path(files[0] if isinstance(files, list) else files).expanduser()


def is_stored_tensor(files: str | list[str]) -> bool:
    return _stored_attributes(_first(files)) is not None


def _stored_attributes(path: Path) -> Keys | None:
    try:
        attributes = json.loads((path / "zarr.json").read_bytes())["attributes"]
    except OSError, ValueError, KeyError:
        return None
    return attributes if {FORMAT_KEY, "source", "counts"} <= attributes.keys() else None
