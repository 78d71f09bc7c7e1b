"""NetCDF files."""

from pathlib import Path

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.io.formats import FORMATS, Format
from ztpdist.io.formats.arrays import choose, coordinates, counts_of, decoded
from ztpdist.io.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Counts:
    import dask.array
    import netCDF4
    import xarray as xr

    with xr.open_dataset(path, engine="netcdf4", decode_times=False, decode_coords="all") as data:
        array = choose(
            {str(key): one for key, one in data.items() if one.ndim > 1}, options.variable
        )
        coords = coordinates(data, array)
    with netCDF4.Dataset(path) as data:  # It knows what an unwritten part holds. xarray does not.
        stored = dask.array.from_array(
            data[str(array.name)], lock=True, meta=np.empty(0), asarray=False
        )
        values = stored.map_blocks(lambda x: np.ma.filled(x.astype(float), np.nan), dtype=float)
        whole = xr.DataArray(values, coords, array.dims)
        return counts_of(decoded(whole, "scale_factor" in array.encoding), options)


FORMATS.add("netcdf", Format(read, (".nc", ".nc4", ".netcdf", ".cdf")))
