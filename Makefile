PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# uv finds the Python that .python-version names, or downloads it. Without uv on PATH, install it.
ifeq ($(shell uv --version 2>/dev/null),)
UV := .uv/bin/uv
UV_INSTALLED := $(UV)
else
UV := uv
endif

.PHONY: install demo test lint

install: $(READY)

demo: $(READY)
	$(BIN)/python -m rationale_plugins.demo

# The GPU tests need their own process, because the others hide the GPU.
test: $(READY)
	if nvidia-smi >/dev/null 2>&1; then $(BIN)/python -m pytest -m gpu --quiet; fi
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# In this directory, pyenv's python3 fails unless pyenv has the version in .python-version.
.uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

.venv/pyvenv.cfg: .python-version | $(UV_INSTALLED)
	$(UV) venv --quiet --clear --seed .venv

$(READY): pyproject.toml setup.py constraints.txt .venv/pyvenv.cfg | $(UV_INSTALLED)
	$(UV) pip install --compile-bytecode --python $(BIN)/python --constraints constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q rationale_plugins
	$(BIN)/python -m rationale_plugins install
	touch $@
