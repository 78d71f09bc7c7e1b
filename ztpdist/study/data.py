"""A user's file in place of a generator."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.model.samplings import seed_for
from ztpdist.model.simulation import Sampled

MAX_CELLS = 2**26


@dataclass(frozen=True)
class DataSetting(Sampled):
    """Its identity follows the counts, so a file that is moved or saved anew is not refitted."""

    shape: tuple[int, ...]
    identity: int
    mean_rate: float
    exposed: bool
    source: dict[str, Any] = field(compare=False)
    counts: Counts | None = field(compare=False, default=None)
    slug: str = "data"

    @classmethod
    def of(cls, source: dict[str, Any], seed: int) -> DataSetting:
        from ztpdist.data.files.reading import read_counts

        options = dict(source)
        counts = read_counts(options.pop("file"), **options)
        if counts.size > MAX_CELLS:
            raise ValueError(
                f"{source['file']} has {counts.size:,} cells; a study takes {MAX_CELLS:,}."
            )
        exposure = counts.exposure
        if exposure is not None:
            exposure = np.where(np.isnan(counts.values), 1.0, exposure)
        digest = hashlib.blake2b(bytes([counts.rest_is_zero]))
        for array in (counts.coords, np.nan_to_num(counts.values, nan=-1), exposure):
            digest.update(b"" if array is None else array.tobytes())
        identity = seed_for(digest.hexdigest(), counts.shape, seed)
        mean = counts.total / counts.size
        return cls(counts.shape, identity, mean, exposure is not None, source, counts)

    def arrays(self) -> dict[str, np.ndarray]:
        """The counts as they were when the identity was taken, whatever the file holds now."""
        assert self.counts is not None
        arrays = {"counts": self.counts.to_numpy()}
        if self.exposed:
            unknown = np.isnan(arrays["counts"])
            arrays["exposure"] = np.where(unknown, 1.0, self.counts.dense_exposure())
        return arrays

    def described(self) -> dict[str, Any]:
        return self.source

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"counts": None}  # Workers read them from the output folder.

    def __str__(self) -> str:
        return Path(self.source["file"]).name
