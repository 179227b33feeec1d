name: gpukern
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - ipython
  - jupyterlab
  - lark
  - llvmlite
  - llvmlite
  - numpy>=2
  - tqdm
  - pip
  - pip:
      - --editable .
