"""The stored M and X of each setting. No damage to them can be read as data."""

import json
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from ztpdist.data.chunked import Region, regions
from ztpdist.io.writing import FORMAT_KEY, check_format, replacing, write_text
from ztpdist.io.zarr_store import checked_store
from ztpdist.model.cp import CPModel, DenseModel
from ztpdist.model.returned import UNKNOWN_RANK
from ztpdist.model.simulation import Setting, Truth, rates_within
from ztpdist.plugins import PluginFailed
from ztpdist.study.config.data import DataSetting
from ztpdist.study.store.output import keeps_dense_rates

FORMAT = 2
"""Format 2 added rates with no factors, and the attributes from which data can be replayed."""

MISSING = -1
"""The fill value. Zarr reads a lost chunk as its fill, so that must be no count and no rate."""

type Chunks = Callable[[Region], np.ndarray]

_UNREADABLE = (OSError, ValueError, KeyError, RuntimeError, TypeError)


class DamagedTensor(OSError):
    pass


class StoredTensor:
    """Reads one setting's arrays: `counts`, `factor_0`, ... and, if small enough, `rates`."""

    def __init__(self, folder: Path, setting: Setting | DataSetting) -> None:
        self.path, self.setting = folder / setting.store, setting
        self.failure = self.path.with_suffix(".failed")
        self._arrays: dict[str, zarr.Array] = {}

    def read(self, name: str, region: Region = ()) -> np.ndarray:
        try:
            if name not in self._arrays:
                self._arrays[name] = zarr.open_array(checked_store(self.path / name), mode="r")
            values = np.asarray(self._arrays[name][region])
        except _UNREADABLE as error:
            raise self._damaged(name, error) from None
        if np.any(values < 0):
            raise self._damaged(name, "a chunk is missing")
        return values

    def truth(self) -> Truth:
        if isinstance(self.setting, Setting) and self.setting.generator.version:
            with suppress(*_UNREADABLE):
                if zarr.open_group(checked_store(self.path), mode="r").attrs["dense"]:
                    return DenseModel(self.read("rates"), UNKNOWN_RANK)
        return CPModel(tuple(self.read(f"factor_{n}") for n in range(len(self.setting.shape))))

    def check_drawn(self) -> None:
        if self.failure.exists():
            raise PluginFailed(self.failure.read_text("utf-8"))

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

    def tasks(
        name: str, draw: Chunks, where: list[Region], **layout: object
    ) -> list[Callable[[], bool]]:
        array = _ensure_array(stored.path / name, **layout)
        return [partial(_ensure_chunk, stored, name, array, draw, region) for region in where]

    grid = {"shape": setting.shape, "chunks": setting.grid.chunk, "dimension_names": modes}
    if isinstance(setting, DataSetting):
        _ensure_group(stored.path, setting.described())
        for name in ("counts", "exposure")[: 1 + setting.exposed]:
            yield from tasks(name, _data(setting, name).__getitem__, chunks, dtype=float, **grid)
        return
    if (truth := _truth(stored, setting)) is None:
        return
    _ensure_group(stored.path, setting.described() | {"dense": isinstance(truth, DenseModel)})
    factors = truth.factors if isinstance(truth, CPModel) else ()
    for n, factor in enumerate(factors):
        whole = {"shape": factor.shape, "chunks": factor.shape, "dtype": "float64"}
        names = [modes[n], "component"]
        yield from tasks(f"factor_{n}", factor.__getitem__, [()], dimension_names=names, **whole)
    try:
        counts = _counts(stored, setting, truth)
    except PluginFailed as error:
        write_text(stored.failure, str(error))
        return
    yield from tasks("counts", counts, chunks, dtype=_count_type(setting, truth), **grid)
    if keeps_dense_rates(setting) or not factors:
        yield from tasks("rates", partial(rates_within, truth), chunks, dtype="float64", **grid)


def _counts(stored: StoredTensor, setting: Setting, truth: Truth) -> Chunks:
    if setting.noise.version:  # It may be slow, or may not draw the same again.
        with suppress(DamagedTensor):
            return stored.read("counts").__getitem__
        shutil.rmtree(stored.path / "counts", ignore_errors=True)
    return setting.counts_from(truth)


def _count_type(setting: Setting, truth: Truth) -> np.dtype:
    """As few bytes as will do. A Poisson count is never 12 standard deviations above its rate."""
    if not setting.noise.is_poisson:
        return np.dtype(np.int64)
    if isinstance(truth, CPModel):
        greatest = np.prod([factor.max(axis=0) for factor in truth.factors], axis=0).sum()
    else:
        greatest = truth.rates.max()
    return np.min_scalar_type(-int(greatest + 12 * math.sqrt(greatest) + 50))


def _truth(stored: StoredTensor, setting: Setting) -> Truth | None:
    """None if the generator fails, whose reason is then left for the setting's cells."""
    stored.failure.unlink(missing_ok=True)
    if setting.generator.version:  # It may be slow, or may not draw the same again.
        with suppress(DamagedTensor):
            return stored.truth()
        shutil.rmtree(stored.path, ignore_errors=True)
    try:
        return setting.draw_rates()
    except PluginFailed as error:
        write_text(stored.failure, str(error))
        return None


def _data(setting: DataSetting, name: str) -> np.ndarray:
    """The counts as they were when the identity was taken, whatever the file holds now."""
    counts = setting.counts
    assert counts is not None  # Only a worker's copy lacks them.
    if isinstance(counts, Path):
        original = StoredTensor(counts.parent, setting)
        original.path = counts
        return original.read(name)
    dense = counts.to_numpy()
    return dense if name == "counts" else np.where(np.isnan(dense), 1.0, counts.dense_exposure())


def _ensure_group(path: Path, described: dict[str, object]) -> None:
    attributes = json.loads(json.dumps({FORMAT_KEY: FORMAT, **described}))
    try:
        group = zarr.open_group(checked_store(path, write=True), mode="r+")
        found = int(group.attrs[FORMAT_KEY])  # type: ignore[arg-type]
    except _UNREADABLE:
        with replacing(path) as draft:
            zarr.create_group(draft, attributes=attributes)
    else:
        check_format(path, found, FORMAT)
        if found < FORMAT:
            group.update_attributes(attributes)


def _ensure_array(path: Path, **layout: Any) -> zarr.Array:
    try:
        array = zarr.open_array(checked_store(path, write=True), mode="r+")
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


def _ensure_chunk(
    stored: StoredTensor, name: str, array: zarr.Array, draw: Chunks, region: Region
) -> bool:
    try:
        stored.read(name, region)
    except DamagedTensor:
        array[region] = draw(region)
        return True
    return False
