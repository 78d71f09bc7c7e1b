"""The entries that a user's sampling kept. They are stored, so that only a run has to call it."""

import math
import zlib

import numpy as np

from ztpdist.model.samplings import Mask
from ztpdist.study.config.cells import Cell
from ztpdist.study.config.study import Study
from ztpdist.study.store.database import CellDatabase, StoredMask


def pack_mask(cell: Cell, kept: np.ndarray) -> StoredMask:
    bits = zlib.compress(np.packbits(kept).tobytes(), level=1)
    return StoredMask(cell.group.problem_key, cell.replicate, bits)


def stored_mask(records: CellDatabase, cell: Cell) -> Mask | None:
    """None if it was never stored, or is damaged."""
    shape = cell.group.setting.shape
    try:
        bits = zlib.decompress(records.mask(cell.group.problem_key, cell.replicate) or b"")
    except zlib.error:
        return None
    kept = np.unpackbits(np.frombuffer(bits, np.uint8), count=math.prod(shape))
    return Mask(kept.view(bool).reshape(shape))


def cells_without_masks(study: Study, records: CellDatabase) -> list[Cell]:
    """A fitted cell for each mask that is missing, as all are from a store of format 2."""
    missing = {
        (group.problem_key, replicate): Cell(group, replicate)
        for group, replicates in study.replicates.items()
        if group.sampling.version
        for replicate in range(replicates)
        if records.has_fit(group.key, replicate)
        and not records.has_mask(group.problem_key, replicate)
    }
    return list(missing.values())
