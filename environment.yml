name: gpukern
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.15
  - anywidget
  - charset-normalizer
  - cloudpickle
  - ipython
  - ipywidgets
  - jupyterlab
  - lark>=1.2,<1.4
  - llvmlite
  - msgpack-python
  - numpy>=2
  - platformdirs
  - pyelftools
  - pygments
  - pyyaml
  - tqdm
  - pip
  - pip:
      - --editable .[cuda]
