# Keep in step with pyproject.toml; a test compares the two.
name: narith
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - cxx-compiler # without it, compiled training is silently 2 to 3 times slower
  - editables=0.6
  - filelock=4.2.0
  - hatchling=1.32.4
  - ipykernel=7.4.0
  - jupyterlab=4.6.4
  - jupytext=1.19.1
  - loky=3.5.6
  - matplotlib-base=3.11.2
  - mypy=2.3.0
  - nbval=0.11.0
  - numpy=2.4.6
  - pandas=3.0.6
  - papermill=2.7.0
  - pytest=9.1.1
  - pytorch-cpu=2.13.0
  - ruff=0.16.9
  - safetensors=0.8.0
  - scipy=1.17.1
  - tqdm=4.70.1
