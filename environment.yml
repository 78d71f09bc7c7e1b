name: ztpdist
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - babel
  - cryptography
  - dask-core
  - dask-jobqueue
  - distributed
  - matplotlib-base
  - netcdf4
  - numba
  - numpy
  - pandas
  - psutil
  - pyarrow
  - scipy
  - xarray
  - zarr>=3.1
  - pip
  - pip:
      # This package, and with it Snakemake, which conda-forge does not have.
      - --editable .
