PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark evidence

demo: .venv/ready
	$(BIN)/python examples/demo.py output

test: .venv/ready
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/ready
	$(BIN)/python -m pip install -q -e ".[benchmark]"
	$(BIN)/python benchmarks/run.py

evidence: .venv/ready
	$(BIN)/python benchmarks/evidence/run.py

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@
