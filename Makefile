PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2
CUDA_VENV ?= .venv-cuda
BIN := $(VENV)/bin

.PHONY: install demo test test-live lint compile-for-gpus

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@

demo: install
	$(BIN)/latent-jax validate demo --workdir=runs/logic
	$(BIN)/latent-jax audit --config=demo --workdir=runs/demo

test: install
	$(BIN)/python -m pytest -n $(JOBS) --dist loadfile

# Against transformers and, if they are on PATH, llama.cpp and Chromium.
# PyTorch stays out of the environment of `make test`.
test-live: install
	test -d $(VENV)/torch/torch || $(BIN)/python -m pip install --quiet --target $(VENV)/torch torch
	PYTHONPATH=$(VENV)/torch $(BIN)/python -m pytest -m live

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs no GPU, but JAX's CUDA plug-in, whose 4 GB get an environment of their own.
compile-for-gpus: $(CUDA_VENV)/.installed
	$(CUDA_VENV)/bin/python experiments/compile_for_gpus $(FLAGS)

$(CUDA_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(CUDA_VENV)
	$(CUDA_VENV)/bin/python -m pip install --quiet --editable . 'jax[cuda13]'
	touch $@
