# For `snakemake --sdm conda`. The steps get ztpdist itself from the copy that Snakemake runs.
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - charset-normalizer>=3.3
  - cryptography>=42
  - dask-core>=2025.5
  - dask-jobqueue>=0.9
  - distributed>=2025.5
  - filelock>=3.12
  - jinja2>=3.1
  - matplotlib-base>=3.8.4
  - netcdf4>=1.7.1
  - numba>=0.61
  - numpy>=2.0
  - pandas>=2.2.2
  - psutil>=6
  - pyarrow>=16
  - pydantic>=2.7
  - pygments>=2.15
  - ruamel.yaml>=0.18
  - scipy>=1.15
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - xarray>=2025.7.1
  - zarr>=3.1
  - pip
  - pip:
      - python-calamine>=0.12
