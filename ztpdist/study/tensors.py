"""The stored M and X of each setting. No damage to them can be read as data."""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from ztpdist.data.chunked import Region, regions
from ztpdist.data.files.writing import FORMAT_KEY, check_format, replacing
from ztpdist.model.cp import CPModel
from ztpdist.model.simulation import Setting
from ztpdist.study.cost import DENSE_RATES_UP_TO
from ztpdist.study.data import DataSetting

FORMAT = 1

MISSING = -1
"""The fill value. Zarr reads a lost chunk as its fill, so that must be no count and no rate."""

_UNREADABLE = (OSError, ValueError, KeyError, RuntimeError, TypeError)


class DamagedTensor(OSError):
    pass


class StoredTensor:
    """Reads one setting's arrays: `counts`, `factor_0`, ... and, if small enough, `rates`."""

    def __init__(self, folder: Path, setting: Setting | DataSetting) -> None:
        self.path, self.setting = folder / setting.store, setting
        self._arrays: dict[str, Any] = {}

    def read(self, name: str, region: Region = ()) -> np.ndarray:
        try:
            if name not in self._arrays:
                self._arrays[name] = zarr.open_array(self.path / name, mode="r")
            values = self._arrays[name][region]
        except _UNREADABLE as error:
            raise self._damaged(name, error) from None
        if np.any(values < 0):
            raise self._damaged(name, "a chunk is missing")
        return values

    def truth(self) -> CPModel:
        return CPModel(tuple(self.read(f"factor_{n}") for n in range(len(self.setting.shape))))

    def _damaged(self, name: str, cause: object) -> DamagedTensor:
        return DamagedTensor(f"{self.path / name} is damaged ({cause}). A rerun regenerates it.")


def ensure_tensors(folder: Path, settings: Sequence[Setting | DataSetting], threads: int) -> int:
    """Draw every chunk that is not stored and sound, and return how many that was."""
    with ThreadPoolExecutor(threads) as pool:
        return sum(sum(pool.map(lambda task: task(), _chunk_tasks(folder, s))) for s in settings)


def _chunk_tasks(folder: Path, setting: Setting | DataSetting) -> Iterator[Callable[[], bool]]:
    stored = StoredTensor(folder, setting)
    chunks = list(regions(setting.grid.edges))
    modes = [f"mode_{n}" for n in range(len(setting.shape))]
    _ensure_group(stored.path, setting)

    def tasks(name: str, draw: Any, where: list[Region], **layout: Any) -> list[Any]:
        array = _ensure_array(stored.path / name, **layout)
        return [partial(_ensure_chunk, stored, name, array, draw, region) for region in where]

    grid = {"shape": setting.shape, "chunks": setting.grid.chunk, "dimension_names": modes}
    if isinstance(setting, DataSetting):
        for name, array in setting.arrays().items():
            yield from tasks(name, array.__getitem__, chunks, dtype="float64", **grid)
        return
    truth = setting.draw_rates()
    for n, factor in enumerate(truth.factors):
        whole = {"shape": factor.shape, "chunks": factor.shape, "dtype": "float64"}
        names = [modes[n], "component"]
        yield from tasks(f"factor_{n}", factor.__getitem__, [()], dimension_names=names, **whole)
    greatest = np.prod([factor.max(axis=0) for factor in truth.factors], axis=0).sum()
    dtype = np.min_scalar_type(-int(greatest + 12 * math.sqrt(greatest) + 50))
    yield from tasks("counts", partial(setting.draw_counts, truth), chunks, dtype=dtype, **grid)
    if math.prod(setting.shape) <= DENSE_RATES_UP_TO:
        yield from tasks(
            "rates", lambda at: truth.part(at).dense(), chunks, dtype="float64", **grid
        )


def _ensure_group(path: Path, setting: Setting | DataSetting) -> None:
    try:
        found = zarr.open_group(path, mode="r").attrs[FORMAT_KEY]
    except _UNREADABLE:
        with replacing(path) as draft:
            zarr.create_group(draft, attributes={FORMAT_KEY: FORMAT, **setting.described()})
    else:
        check_format(path, int(found), FORMAT)  # type: ignore[arg-type]


def _ensure_array(path: Path, **layout: Any) -> Any:
    try:
        array = zarr.open_array(path, mode="r+")
        if (array.shape, array.chunks, array.fill_value) == (
            layout["shape"],
            layout["chunks"],
            MISSING,
        ):
            return array
    except _UNREADABLE:
        pass
    shutil.rmtree(path, ignore_errors=True)
    codecs = [BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle"), Crc32cCodec()]
    return zarr.create_array(path, fill_value=MISSING, compressors=codecs, **layout)


def _ensure_chunk(stored: StoredTensor, name: str, array: Any, draw: Any, region: Region) -> bool:
    try:
        stored.read(name, region)
    except DamagedTensor:
        array[region] = draw(region)
        return True
    return False
