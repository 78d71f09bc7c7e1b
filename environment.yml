name: ztpdist
channels:
  - conda-forge
dependencies:
  - python>=3.14
  - babel
  - bokeh>=3.10,<4
  - cryptography
  - dask-core
  - dask-jobqueue<0.10
  - distributed<2027.2
  - matplotlib-base
  - netcdf4
  - numba<0.69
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
