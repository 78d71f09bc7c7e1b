"""A user's file in place of a generator."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.model.samplings import seed_for
from ztpdist.model.simulation import Sampled
from ztpdist.study.config import Data

MAX_CELLS = 2**26


@dataclass(frozen=True)
class DataSetting(Sampled):
    """Its identity follows the counts, so a file that is moved or saved anew is not refitted."""

    source: Data
    shape: tuple[int, ...]
    identity: int
    mean_rate: float
    exposed: bool
    slug: str = "data"

    @classmethod
    def of(cls, source: Data, seed: int) -> DataSetting:
        counts = _read(source)
        if counts.size > MAX_CELLS:
            raise ValueError(
                f"{source.file} has {counts.size:,} cells; a study takes {MAX_CELLS:,}."
            )
        digest = hashlib.blake2b(bytes([counts.rest_is_zero]))
        for array in (counts.coords, np.nan_to_num(counts.values, nan=-1), counts.exposure):
            digest.update(b"" if array is None else array.tobytes())
        identity = seed_for(digest.hexdigest(), counts.shape, seed)
        mean = counts.total / math.prod(counts.shape)
        return cls(source, counts.shape, identity, mean, counts.exposure is not None)

    def arrays(self) -> dict[str, np.ndarray]:
        counts = _read(self.source)
        arrays = {"counts": counts.to_numpy()}
        if counts.exposure is not None:
            arrays["exposure"] = np.nan_to_num(counts.dense_exposure())
        return arrays

    def described(self) -> dict[str, Any]:
        return self.source.model_dump(exclude_none=True)

    def __str__(self) -> str:
        return Path(self.source.file).name


@cache
def _read(source: Data) -> Counts:
    from ztpdist.data.files.reading import read_counts

    return read_counts(source.file, **source.model_dump(exclude={"file"}))
