PYTHON ?= python3
CORES ?= all
BIN := .venv/bin

.PHONY: run test quick lint

run: .venv/installed-run
	$(BIN)/snakemake --cores $(CORES)

test: .venv/installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The quicker tests, which take under a minute together.
quick: .venv/installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/data tests/engine tests/model tests/results \
		tests/io/test_reading.py tests/estimators/test_regimes.py tests/estimators/test_fit.py

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakemake --lint

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
