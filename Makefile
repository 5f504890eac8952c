PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --python $(BIN)/python --editable

.PHONY: install demo test lint pytest

install: .venv/installed

# uv installs much faster than pip.
.venv/installer:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install uv
	touch $@

.venv/installed: pyproject.toml .venv/installer
	$(INSTALL) '.[argoverse2,py123d,onnx,cluster,benchmark]' --group dev
	touch $@

.venv/core: pyproject.toml .venv/installer
	$(INSTALL) .
	touch $@

demo: .venv/core
	$(BIN)/drivepolicy demo --out demo

test: lint pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal
