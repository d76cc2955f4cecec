# A GPU workstation with a CUDA 13 driver. For CUDA 12, write cuml12 below.
#   conda env create -f environment.yml
name: gpu-ensembles
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  # cuML is not on conda-forge, and its wheels pin CuPy, Numba and pandas, so pip installs them all.
  - pip:
      - --editable .[cuml13,test]
