PYTHON ?= python3
BIN := .venv/bin
# uv finds the Python of .python-version, or downloads it. Where uv is missing, it goes into .uv/.
UV ?= $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := "$(UV)" pip install --python $(BIN)/python --editable ".[dev]"

.PHONY: demo test lint install

demo: install
	$(BIN)/python -m fibonet fit --config configs/demo.yaml

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/.installed

# PyTorch's own index has a build for each NVIDIA driver, and one without CUDA.
.venv/.installed: pyproject.toml .venv/pyvenv.cfg | $(filter .uv/%,$(UV))
	$(INSTALL) --torch-backend auto || { \
		echo "Trying the default index. On Linux, its PyTorch brings CUDA along."; $(INSTALL); }
	touch $@

.venv/pyvenv.cfg: .python-version | $(filter .uv/%,$(UV))
	"$(UV)" venv --quiet --clear --seed .venv

# From another folder, as a version manager would refuse to start where it lacks .python-version's release.
.uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv
