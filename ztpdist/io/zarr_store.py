"""The one way to open a Zarr folder. A store names its own codecs, and one of them unpickles."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore

if TYPE_CHECKING:
    import xarray as xr

_METADATA = (".zarray", ".zmetadata", "zarr.json")
_CODEC_KEYS = ("filters", "compressor", "codecs", "index_codecs")


class UnsafeStore(ValueError):
    """Reading this store would run code that came with it."""


class _CheckedStore(LocalStore):
    """Metadata is checked as Zarr reads it, so that no copy of it escapes the check."""

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        content = await super().get(key, prototype, byte_range)
        if content is not None and key.endswith(_METADATA):
            json.loads(content.to_bytes(), object_hook=self._refuse_pickle)
        return content

    def _refuse_pickle(self, entry: dict[str, object]) -> dict[str, object]:
        if any("pickle" in str(entry.get(key)).lower() for key in _CODEC_KEYS):
            raise UnsafeStore(
                f"{self.root} names the pickle codec, which would run code from it. "
                "ztpdist never writes that codec, and does not read it."
            )
        return entry


def checked_store(path: Path, write: bool = False) -> LocalStore:
    """What to give to `zarr.open` or `xarray.open_zarr` in place of a path."""
    return _CheckedStore(path, read_only=not write)


def open_dataset(path: Path) -> xr.Dataset:
    """One that `write_dataset` wrote. Its variables are read when they are used."""
    import xarray as xr

    dates = xr.coders.CFDatetimeCoder(time_unit="us")  # Nanoseconds reach back only to 1678.
    return xr.open_zarr(checked_store(path), chunks=None, decode_times=dates)
