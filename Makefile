# Every target sets the environment up first: in .conda if micromamba, mamba or conda is found,
# and otherwise in .venv with pip. `make CONDA= ...` forces pip.
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
PYTHON ?= python3

ifeq ($(CONDA),)
ENV := .venv
RUN := PATH="$(CURDIR)/$(ENV)/bin:$$PATH"
else
ENV := .conda
# Activated, because that is how torch finds the environment's compiler.
RUN := "$(CONDA)" run $(if $(filter conda,$(notdir $(CONDA))),--no-capture-output) -p "$(CURDIR)/$(ENV)"
endif
READY := $(ENV)/.ready

.PHONY: figures test lab retrain quick lint setup

figures: $(READY)
	$(RUN) narith reproduce $(NOTEBOOKS)

test: $(READY)
	$(RUN) pytest -n auto --maxprocesses 4 --dist worksteal
	$(RUN) narith verify $(NOTEBOOKS)

lab: $(READY)
	$(RUN) jupyter lab notebooks/00_start_here.ipynb --ServerApp.root_dir=.

retrain: $(READY)
	$(RUN) narith reproduce --retrain $(NOTEBOOKS)

quick: $(READY)
	$(RUN) narith reproduce --budget quick $(NOTEBOOKS)

lint: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

setup: $(READY)

.conda/.ready: environment.yml pyproject.toml
	"$(CONDA)" env $(if $(wildcard .conda/conda-meta),update,create --yes) -p "$(CURDIR)/.conda" -f environment.yml
	$(RUN) python -c "import matplotlib.pyplot"
	touch $@

# Importing pyplot builds the font cache, whose message would otherwise land in a notebook.
.venv/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(RUN) python -m pip install -e ".[dev]"
	$(RUN) python -c "import matplotlib.pyplot"
	touch $@
