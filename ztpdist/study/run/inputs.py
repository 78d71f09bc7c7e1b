"""What a cell's estimator is given, and what its metrics are offered."""

import math
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from ztpdist.data.chunked import ChunkedCounts
from ztpdist.data.counts import Counts
from ztpdist.data.inputs import from_dense
from ztpdist.data.states import with_states
from ztpdist.model.samplings import Omega
from ztpdist.model.simulation import Setting, Truth, observe
from ztpdist.plugins import PluginFailed
from ztpdist.results.estimate import Estimate
from ztpdist.study.config.cells import Cell
from ztpdist.study.config.data import DataSetting
from ztpdist.study.config.study import Study
from ztpdist.study.metrics.accuracy import LostCounts
from ztpdist.study.store.database import StoredMask, open_database
from ztpdist.study.store.masks import cells_without_masks, pack_mask
from ztpdist.study.store.output import Output
from ztpdist.study.store.tensors import StoredTensor

_IN_MEMORY_UP_TO = 2**24


class CachedTensor:
    """A setting's stored arrays, each read when it is first needed."""

    def __init__(self, folder: Path, setting: Setting | DataSetting) -> None:
        self.setting, self.stored = setting, StoredTensor(folder, setting)
        self.stored.check_drawn()

    @cached_property
    def truth(self) -> Truth | None:
        return self.stored.truth() if isinstance(self.setting, Setting) else None

    @cached_property
    def counts(self) -> np.ndarray:
        counts = self.stored.read("counts")
        # They are stored in as few bytes as will do, in which a user's sums would overflow.
        return counts if counts.dtype.kind == "f" else counts.astype(np.int64)

    @cached_property
    def exposure(self) -> np.ndarray | None:
        return self.stored.read("exposure") if getattr(self.setting, "exposed", False) else None


class SampledCounts:
    """One replicate's counts, which all its methods share. They depend on its values alone."""

    def __init__(self, tensor: CachedTensor, cell: Cell, omega: Omega | None = None) -> None:
        """The sampling is called only if `omega` is not given."""
        self.tensor, self._cell, self._omega = tensor, cell, omega
        self._given: dict[bool, Counts] = {}

    @cached_property
    def omega(self) -> Omega:
        group, replicate = self._cell
        tensors = {"true_counts": lambda: self.tensor.counts}
        tensors |= {"true_rates": self.tensor.truth.dense} if self.tensor.truth else {}
        return self._omega or group.setting.omega(
            group.fraction, group.sampling, replicate, tensors
        )

    @cached_property
    def mask_to_store(self) -> StoredMask | None:
        """None for a built-in sampling, which anyone may draw again."""
        if not self._cell.group.sampling.version:
            return None
        return pack_mask(self._cell, self.tensor.setting.grid.assemble(self.omega.within, bool))

    @cached_property
    def mask(self) -> np.ndarray:
        """True where a count is known and kept."""
        kept = self.tensor.setting.grid.assemble(self.omega.within, bool)
        return kept if self.tensor.truth is not None else kept & ~np.isnan(self.tensor.counts)

    @cached_property
    def lost(self) -> np.ndarray:
        return ~self.mask & ~np.isnan(self.tensor.counts)

    def given(self, told_mask: bool, in_chunks: bool = False) -> Counts | ChunkedCounts:
        """The counts, with the lost ones unknown if the method is told of them, or else zero."""
        setting = self.tensor.setting
        large = in_chunks or math.prod(setting.shape) > _IN_MEMORY_UP_TO
        if large and isinstance(setting, Setting):
            read = partial(self.tensor.stored.read, "counts")
            return ChunkedCounts(setting.grid.edges, partial(observe, read, self.omega, told_mask))
        if told_mask not in self._given:
            self._given[told_mask] = self._in_memory(told_mask)
        return self._given[told_mask]

    def _in_memory(self, told_mask: bool) -> Counts:
        real, exposure = self.tensor.counts, self.tensor.exposure
        if self.tensor.truth is not None:
            return from_dense(real, self.mask) if told_mask else from_dense(real * self.mask)
        if not real[self.lost].any():
            raise ValueError("No positive count was set to zero, so there is nothing to score.")
        counts = from_dense(np.where(self.lost, np.nan if told_mask else 0, real))
        return counts if exposure is None else with_states(counts, exposure, None, None)


def store_missing_masks(study: Study) -> None:
    """This calls the user's samplings, so it is for a run alone."""
    output = Output(study.output)
    with open_database(output.database) as records:
        cells = cells_without_masks(study, records)
    for cell in cells:
        with suppress(PluginFailed), open_database(output.database, write=True) as records:
            counts = SampledCounts(CachedTensor(output.tensors, cell.group.setting), cell)
            records.save_masks(filter(None, [counts.mask_to_store]))


class MetricArguments:
    """What a metric may ask for. Nothing dense is made unless one does."""

    def __init__(self, problem: SampledCounts, cell: Cell, fit: Estimate) -> None:
        self._problem, self._tensor, self.fit = problem, problem.tensor, fit
        self.fraction, self.told_mask = cell.group.fraction, cell.group.estimator.needs_mask
        self.truth = problem.tensor.truth

    @cached_property
    def rates(self) -> np.ndarray:
        return np.asarray(self.fit.rates())

    @cached_property
    def rate_range(self) -> tuple[float, float]:
        return self.fit.model.rate_range()

    @cached_property
    def true_rates(self) -> np.ndarray | None:
        return None if self.truth is None else self.truth.dense()

    @cached_property
    def counts(self) -> np.ndarray:
        return np.where(self._problem.lost, 0.0, self.true_counts)

    @property
    def true_counts(self) -> np.ndarray:
        return self._tensor.counts

    @property
    def mask(self) -> np.ndarray:
        return self._problem.mask

    @property
    def exposure(self) -> np.ndarray:
        exposure = self._tensor.exposure
        return np.broadcast_to(1.0, self.fit.shape) if exposure is None else exposure

    @cached_property
    def held_out(self) -> LostCounts | None:
        if self.truth is not None:
            return None
        return LostCounts(self.true_counts, self.rates * self.exposure, self._problem.lost)
