PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint pytest

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[nuscenes,argoverse2,onnx,cluster,benchmark,dev]'
	touch $@

demo: install
	$(BIN)/drivepolicy demo --out demo

test: lint pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal
