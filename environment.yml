name: gpukern
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - anywidget
  - cloudpickle
  - ipython
  - ipywidgets
  - jupyterlab
  - lark
  - llvmlite
  - msgpack-python
  - numpy>=2
  - pyelftools
  - pygments
  - tqdm
  - pip
  - pip:
      - --editable .
